"""One tool call: validate it, admit it, commit its start, make it, and be honest about how it ended."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db import Error
from django.utils import timezone

from loops.engine import tool_threads
from loops.engine.admission import Allow, Ask, Refuse, ToolCall, admit, foresee
from loops.engine.composed_addresses import remark_on
from loops.engine.exits import Blocked, Exit, Halt, InDoubt
from loops.engine.journal import record_late_result
from loops.engine.leases import holding
from loops.engine.model_calls import LONGEST_OUTAGE, back_off
from loops.engine.models import Entry, Pause, Reason, Run, WaitsFor
from loops.engine.questions import ASK_USER
from loops.engine.values import digest, plain, safe_text
from loops.engine.walk import Place, Walk
from loops.tools.base import Call, Tool, ToolError
from rulings import formats
from rulings.connections import release_connection
from rulings.law import book

logger = logging.getLogger(__name__)

State, Outcome = Entry.State, Pause.Outcome
IDEMPOTENT_STARTS = 3
BEFORE_A_CALL = Pause.Kind.APPROVAL, Pause.Kind.QUESTION
Asks = Callable[[Tool, dict[str, Any]], str | None]
"""Given the tool and its validated arguments, it says why the step wants this call approved, if it does."""


def call_tool(
    place: Place, name: str, arguments: Callable[[], Any], *, approval: bool = False, asks: Asks | None = None
) -> Entry:
    """Gives the finished entry. `arguments` is called only the first time; after that the journal has them."""
    walk = place.walk
    entry = walk.journal.find(place.path) or walk.journal.draft(place.path, Entry.Kind.TOOL, name, arguments())
    while not entry.finished:
        if entry.in_doubt:
            _settle_doubt(walk, entry)
        elif entry.retry_at and entry.retry_at > timezone.now():
            raise Blocked(WaitsFor.TIME, entry.remark, entry.retry_at)
        else:
            _try(walk, entry, approval, asks)
    return entry


def reject_call(place: Place, name: str, arguments: Any, why: str) -> Entry:
    """Journal a call that is too wrong to try."""
    journal = place.walk.journal
    entry = journal.find(place.path) or journal.draft(place.path, Entry.Kind.TOOL, name, arguments)
    if not entry.finished:
        _error(place.walk, entry, why)
    return entry


def _error(walk: Walk, entry: Entry, why: str, **more: Any) -> None:
    totals = {"tool_errors": 1, "tool_calls": 0 if entry.starts else 1}
    walk.journal.finish(entry, State.ERROR, safe_text(why), totals, **more)


def last_decision(entry: Entry, *kinds: Pause.Kind) -> Pause | None:
    if entry.pk is None:
        return None
    return entry.pauses.filter(kind__in=kinds).exclude(outcome__in=["", Outcome.WITHDRAWN]).last()


def _try(walk: Walk, entry: Entry, approval: bool, asks: Asks | None) -> None:
    decision = last_decision(entry, *BEFORE_A_CALL)
    if decision and decision.outcome == Outcome.DENIED:
        did = "declined to answer" if decision.kind == Pause.Kind.QUESTION else "denied this call, so it was not made"
        return walk.journal.finish(entry, State.REFUSED, safe_text(f"A person {did}. {decision.words}".strip()))
    try:
        tool = walk.catalog.get(entry.name, before_a_wait=walk.journal.flush)
        args = plain(tool.validate(decision.final_args if decision else entry.body.arguments))
        # Nothing that a rehearsal calls is real, so there is nothing to ask about.
        reasons = [] if walk.script else [tool.asks and tool.asks(args, walk.run.pk), asks and asks(tool, args)]
        why = " ".join(filter(None, reasons))
    except (ToolError, ValueError) as error:
        return _error(walk, entry, str(error))

    needs = Pause.Kind.APPROVAL if approval or tool.approval or why else None
    needs = Pause.Kind.QUESTION if tool.name == ASK_USER else needs
    # If the tool's defaults have changed since the decision, this is no longer the call that was approved.
    cleared = decision is not None and digest(args) == digest(decision.final_args)
    edited = entry.edited or (decision is not None and decision.edited_args is not None)
    release_connection()
    with walk.tool_slots:
        walk.checkpoint()
        call = ToolCall(entry.path, tool.name, args, tool.address, needs, cleared, why, tool.spends, tool.parameters)
        if walk.journal.start_if(
            entry,
            lambda run: foresee(run, call, timezone.now(), book.last_read(), walk.setting),
            lambda family: walk.journal.start_tool(family, entry, args, tool.effect, edited=edited),
        ):
            return _make(walk, entry, tool, args)
        with holding(walk.lease) as family:
            if last_decision(entry, *BEFORE_A_CALL) != decision:
                return None  # Somebody decided just now, so start over.
            verdict = admit(family, call, timezone.now())
            if isinstance(verdict, Allow):
                tool = walk.script.stand_in(walk.run, entry, tool, args) if walk.script else tool
                walk.journal.start_tool(family, entry, args, tool.effect, edited=edited)
            elif not isinstance(verdict, Halt):
                walk.journal.save(entry, {"arguments": args}, state=State.WAITING, edited=edited)
            if isinstance(verdict, Refuse):
                return walk.journal.finish(entry, State.REFUSED, safe_text(verdict.why), ruling=verdict.ruling)
            exit = _pause(walk, entry, verdict, tool) if isinstance(verdict, Ask) else verdict
        if isinstance(exit, Exit):
            raise exit
        if isinstance(verdict, Allow):
            _make(walk, entry, tool, args)
    return None


def _make(walk: Walk, entry: Entry, tool: Tool, args: dict[str, Any]) -> None:
    # The time keeps the key apart from that of the same run number in another console.
    key = f"{walk.run.pk}-{int(walk.run.created_at.timestamp())}/{entry.path}"
    call = Call(walk.run.pk, walk.run.loop.name, key, charge=partial(walk.journal.charge_tool, entry))
    release_connection()
    running = tool_threads.start(tool, plain(args), call)  # A copy, so that the tool cannot change the journal's.
    journalled = False
    try:
        ending = tool_threads.wait(running, tool, call, walk.lease.interrupted)
        if ending is None or (not ending.ok and tool.effect != "once" and walk.lease.interrupted.is_set()):
            return  # Left as started, so that a resume makes the call again.
        if ending.ok:
            walk.journal.finish(entry, State.DONE, ending.value, remark=remark_on(tool, args, ending.value))
        elif ending.traceless and walk.lease.interrupted.is_set():
            with holding(walk.lease):
                walk.journal.save(entry, state=State.WAITING)
        elif ending.put_off:
            _put_off(walk, entry, ending.value, ending.put_off.at)
        elif ending.ruling:
            walk.journal.finish(entry, State.REFUSED, ending.value, ruling=ending.ruling)
        elif not ending.in_doubt or tool.effect == "read":
            _error(walk, entry, ending.value, remark=remark_on(tool, args))
        elif tool.effect == "once" or entry.starts - entry.outages >= IDEMPOTENT_STARTS:
            with holding(walk.lease):
                walk.journal.save(entry, state=State.UNKNOWN, remark=ending.value)
        # An idempotent call stays started, and is made again here. As an error, it would come back with a new key.
        journalled = entry.finished or ending.put_off is not None
    finally:
        # It timed out, or the lease went while it ran.
        if tool.effect != "read" and not journalled:
            running.add_done_callback(partial(_keep_late, entry.pk, entry.starts))


def _put_off(walk: Walk, entry: Entry, why: str, at: datetime | None) -> None:
    """Leave a call that was turned away waiting. Its next try passes admission like its first."""
    now = timezone.now()
    since, outages = entry.outage_since or now, entry.outages + 1
    if at is None and now - since >= LONGEST_OUTAGE:
        return _error(walk, entry, f"{why} It was tried for an hour.")
    retry_at = at or now + timedelta(seconds=back_off(outages, None))
    with holding(walk.lease):
        # It has no start time, so that a ruling which counts calls does not hold this try against the next.
        unmade = {"state": State.WAITING, "started_at": None}
        walk.journal.save(entry, None, outages=outages, outage_since=since, retry_at=retry_at, remark=why, **unmade)
    return None


def _keep_late(entry_id: int, start: int, ended: Future[tool_threads.Ending]) -> None:
    if not (ending := ended.result()).in_doubt:
        try:
            record_late_result(entry_id, start, ending.ok, ending.value)
        except Error as error:
            logger.error("Could not keep the late result of journal entry %s: %s", entry_id, error)


def _settle_doubt(walk: Walk, entry: Entry) -> None:
    """A call began and its end is not on record. Only a person can say whether it happened."""
    exit = None
    with holding(walk.lease):
        decision = last_decision(entry, Pause.Kind.UNCERTAIN)
        if decision is None or decision.start != entry.starts:  # A decision on an earlier try says nothing of this one.
            why = entry.remark or "The worker was lost while the call was running."
            walk.journal.save(entry, state=State.UNKNOWN, remark=why)
            exit = _pause(walk, entry, Ask(Pause.Kind.UNCERTAIN, why))
        elif decision.outcome == Outcome.RETRIED:
            walk.journal.save(entry, state=State.WAITING, remark="")
        elif decision.outcome == Outcome.DENIED:
            _error(walk, entry, f"{entry.remark} A person checked, and it did not happen. {decision.words}".strip())
        else:
            entry.body.refresh_from_db(fields=["late"])
            late = entry.body.late or {"ok": False}
            told = safe_text(decision.words) or "A person checked, and it happened. Its result was lost."
            walk.journal.finish(entry, State.DONE, late["value"] if late["ok"] else told)
    if exit:
        raise exit


def _pause(walk: Walk, entry: Entry, ask: Ask, tool: Tool | None = None) -> Blocked | Halt | None:
    """None if a script has answered at once."""
    pause = open_pause(walk.run, entry, ask)
    return walk.script.decide(walk.run, pause, tool) if walk.script and tool else waiting_on(pause, ask)


def open_pause(run: Run, entry: Entry, ask: Ask) -> Pause:
    """Ask, unless already asking. Called under the lease."""
    now, minutes, args = timezone.now(), run.limits.answer_minutes, entry.body.arguments
    pause = entry.pauses.open().first()
    if pause and digest(pause.args) != digest(args):
        entry.pauses.open().update(outcome=Outcome.WITHDRAWN, decided_at=now)
        pause = None
    return pause or entry.pauses.create(
        run_id=run.pk,
        kind=ask.kind,
        start=entry.starts,
        tool=entry.name,
        args=args,
        digest=digest(run.pk, entry.path, ask.kind, entry.name, args),
        why=safe_text(ask.why),
        deadline=now + timedelta(minutes=minutes) if minutes else None,
    )


def waiting_on(pause: Pause, ask: Ask) -> Blocked | Halt:
    if pause.deadline and pause.deadline <= timezone.now():
        waited = formats.duration((pause.deadline - pause.opened_at).total_seconds())
        return Halt(Reason.UNANSWERED, f"Nobody decided on {pause.tool} within {waited}.")
    return (InDoubt if ask.kind == Pause.Kind.UNCERTAIN else Blocked)(WaitsFor.PERSON, ask.why, pause.deadline)
