"""A call over MCP, as the web process sees it: find its run and its entry, and wait for a worker to finish that.

A web process holds the right to record rulings, so it never runs a tool. `mcp_worker.py` is the other half.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from loops.engine.journal import Journal
from loops.engine.leases import lease_length
from loops.engine.models import Entry, Pause, Reason, State
from loops.engine.models.journal import RELAYED
from loops.engine.models.runs import LIVE
from loops.engine.queue import announce
from loops.engine.values import as_text, digest, same
from loops.engine.walk import draining
from loops.gateway import sessions
from loops.gateway.callers import TokenHolder, refusal_for
from loops.gateway.models import McpCall, Session
from loops.gateway.protocols.base import Rejected
from loops.tools.base import Tool
from rulings.base.database import advisory_lock
from rulings.law.tool_names import is_name_of

JOINED_WITHIN = timedelta(days=1)
LONGEST_WAIT_FOR_A_WORKER = timedelta(minutes=2)


@dataclass(frozen=True)
class Asked:
    """One request to call a tool."""

    tool: Tool
    args: dict[str, Any]
    request: str
    """It tells this request from every other."""
    run_name: str
    """The Loopcourt-Run header, if there is one."""
    own_name: str
    """The name of the MCP session's own run, for a call that belongs to no other."""
    client: str

    @property
    def digest(self) -> str:
        return digest(self.tool.name, self.args)


@dataclass(frozen=True)
class Result:
    """What the client is told of a finished call."""

    text: str
    failed: bool
    notes: tuple[str, ...] = ()


@transaction.atomic
def begin(caller: TokenHolder, asked: Asked) -> McpCall:
    """Return the earlier call that this repeats, or else the relayed call that it carries out, or else a new one."""
    advisory_lock(f"mcp:{caller.user.pk}")  # Two requests must not both take the same call.
    named = caller.session_named(asked.run_name) if caller.session or asked.run_name else None
    ours = Session.objects.filter(pk=named.pk) if named else caller.open_to_it()
    relayed = _relayed_call(caller, ours, asked)
    if relayed:
        ours = ours.filter(run=relayed.run_id)
    earlier = _unanswered_call(ours, asked, relayed, any_run=bool(named or relayed))
    session = earlier.session if earlier else ours.get() if named or relayed else caller.session_named(asked.own_name)
    with sessions.locked(session) as journal:
        if refusal := caller.enter(journal.lease.run):
            raise refusal
        Session.objects.filter(pk=session.pk, client="").update(client=asked.client)
        relayed = relayed and _still_started(relayed)
        if relayed:  # The relay judged it with no schema and no address. It starts again, and so still counts once.
            journal.take_back(relayed)
        if relayed and earlier:
            journal.save(relayed, set_aside=True, remark="The agent was asking again for a call that it had made.")
        now = timezone.now()
        waiting = {"request": asked.request, "wanted_until": now + lease_length(), "due_at": now}
        announce()
        if earlier:
            McpCall.objects.filter(pk=earlier.pk).update(**waiting)
            earlier.refresh_from_db()
            return earlier
        entry = relayed or _new_entry(journal, session, asked)
        return session.mcp_calls.create(entry=entry, tool=asked.tool.name, digest=asked.digest, **waiting)


def _relayed_call(caller: TokenHolder, ours: QuerySet[Session], asked: Asked) -> Entry | None:
    """Return the latest such call that the relay has sent to the agent, and that nobody has made."""
    sent = Entry.objects.filter(
        run__in=ours.values("run"),
        kind=Entry.Kind.TOOL,
        state=Entry.State.STARTED,
        started_at__gt=timezone.now() - timedelta(minutes=caller.terms.quiet_minutes),
        path__contains=RELAYED,
        mcp_call=None,
    )
    alike = (entry for entry in sent.order_by("-pk") if is_name_of(asked.tool.name, entry.name))
    return next((entry for entry in alike if same(entry.body.arguments, asked.args)), None)


def _still_started(entry: Entry) -> Entry | None:
    return Entry.objects.filter(pk=entry.pk, state=Entry.State.STARTED).select_related("body").first()


def _unanswered_call(ours: QuerySet[Session], asked: Asked, relayed: Entry | None, *, any_run: bool) -> McpCall | None:
    """Return the same call, if its client has had no answer. A client can give up without our seeing it go."""
    now = timezone.now()
    calls = McpCall.objects.filter(session__in=ours, digest=asked.digest, answered=False)
    calls = calls.filter(asked_at__gt=now - JOINED_WITHIN).select_related("session__run").order_by("pk")
    if relayed:  # Two alike in one reply are two calls.
        calls = calls.filter(asked_at__lt=relayed.created_at)
    if not any_run:  # A client that has started afresh is not held up by a run that somebody ended.
        goes_on = Q(session__run__state__in=[*LIVE, State.SUCCEEDED]) | Q(session__run__reason=Reason.SILENT)
        calls = calls.filter(goes_on)
    if asked.tool.effect != "once":  # It is safe to make again, so it is joined only to spare a person.
        calls = calls.filter(entry__state__in=[Entry.State.WAITING, Entry.State.UNKNOWN])
        calls = calls.filter(entry__in=Pause.objects.values("entry"))
    return calls.first()


def _new_entry(journal: Journal, session: Session, asked: Asked) -> Entry:
    path = f"{session.step}/mcp-{session.mcp_calls.count() + 1}"
    entry = journal.draft(path, Entry.Kind.TOOL, asked.tool.name, asked.args)
    journal.save(entry, state=Entry.State.WAITING)
    return entry


def look(caller: TokenHolder, ours: McpCall, *, joined: bool) -> Result | str:
    """Return the call's result, or else what it waits for. Raise `Rejected` if there is no use in waiting."""
    call, now = McpCall.objects.select_related("entry", "session__run").get(pk=ours.pk), timezone.now()
    entry, run = call.entry, call.session.run
    if call.request != ours.request:
        raise Rejected("The call was cancelled, or the same call came again and gets its result.")
    if entry.finished and _still_ours(ours).update(answered=True, wanted_until=None):
        return _result(entry, joined=joined)
    if call.wanted_until is None or call.wanted_until - now < lease_length() * 2 / 3:
        caller.renewed()
        _still_ours(ours).update(wanted_until=now + lease_length())
    if call.lease_until and call.lease_until > now:
        return "It is being made." if entry.state == Entry.State.STARTED else call.why
    doubt = "The call may have happened." if entry.in_doubt else ""
    if not run.is_live:
        raise Rejected(f"{doubt} {refusal_for(run)}".strip())
    if draining.is_set():
        raise Rejected(f"{doubt} The console is restarting.".strip(), "Make the same call again, which joins this one.")
    if (due := call.lease_until or call.due_at) and now - due > LONGEST_WAIT_FOR_A_WORKER:
        raise Rejected(f"{doubt} No worker is answering.".strip(), "Keep `loopcourt serve` or a worker running.")
    return call.why


def _result(entry: Entry, *, joined: bool) -> Result:
    notes = []
    if joined and entry.starts:
        notes.append("[Loopcourt] You had asked for this call before and had no answer. It was made only once.")
    if entry.edited:
        notes.append(f"[Loopcourt] A person changed the arguments to {as_text(entry.body.arguments)}.")
    return Result(as_text(entry.body.result), entry.state != Entry.State.DONE, tuple(notes))


def leave(ours: McpCall) -> None:
    """Note that the client has gone with no answer. A call that has begun is seen out, and no other begins."""
    _still_ours(ours).update(request="", wanted_until=None, answered=False)


def cancel(request: str) -> None:
    McpCall.objects.filter(request=request, wanted_until__isnull=False).update(request="", wanted_until=None)


def _still_ours(call: McpCall) -> QuerySet[McpCall]:
    return McpCall.objects.filter(pk=call.pk, request=call.request)
