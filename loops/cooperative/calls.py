"""An agent asks before a call and reports after it. It names each call with an id, so saying either twice is safe."""

import re
from typing import Any

from loops.cooperative import lifetime
from loops.cooperative.messages import Answer, CallReport, ModelRequest, ToolRequest
from loops.engine import store, transitions
from loops.engine.admission import apply_decision, start_call
from loops.engine.calls import ExternalTool, ModelCall, ToolCall, advice_for, as_instructions, charge_for
from loops.engine.exceptions import Blocked, Halt
from loops.engine.journal import record_late_result
from loops.engine.models import Entry, Pause, Reason, Run
from loops.engine.values import LARGEST_RESULT, as_result, as_text, digest, plain, same
from loops.providers.messages import Usage
from loops.providers.spec import ModelSpec
from rulings.base.errors import Refused
from rulings.law import book
from rulings.law.models import Citation
from rulings.law.rules import Effect
from rulings.people.models import User

Kind, State = Entry.Kind, Entry.State
CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,100}")


def ask_for_tool(by: User, run: Run, call_id: str, request: ToolRequest) -> Answer:
    """Answer whether the agent may make this tool call, and commit its start if so."""
    with lifetime.agent_request(by, run) as (run, journal):
        if not run.is_live:
            return _answer_that_it_ended(run)
        asked = _arguments(request.args)
        entry = _find(run, call_id) or journal.draft(_path(call_id), Kind.TOOL, request.tool, asked)
        first = entry.pauses.first() if entry.pk else None  # An edit replaces the entry's own arguments.
        original = first.args if first else entry.body.arguments
        if (entry.kind, entry.name, digest(original)) != (Kind.TOOL, request.tool, digest(asked)):
            raise _id_is_taken(call_id)
        if entry.state != State.WAITING:
            return _answer_from(entry, edits=_edits(asked, entry.body.arguments))
        if entry.pk is None and run.entries.count() >= run.limits.nodes:
            why = f"It reached its limit of {run.limits.nodes:,} calls."
            return _halt_or_wait(run, Halt(Reason.NODE_CAP, why, cause=run.subject))

        decision = apply_decision(journal, entry)
        if entry.finished:
            return _answer_from(entry)
        # Once a person has been asked, asking again without `approval` does not get round them.
        waits = (
            request.approval
            or request.tool in lifetime.terms_of(run).approval
            or (first and not _paused_by_ruling(entry))
        )
        args, needs = decision.final_args if decision else asked, Pause.Kind.APPROVAL if waits else None
        try:
            if start_call(journal, entry, ToolCall(ExternalTool(entry.name, request.effect), args, decision, needs)):
                return Answer(answer="allowed", edits=_edits(asked, args))
        except (Blocked, Halt) as obstacle:
            return _halt_or_wait(run, obstacle)
        return _answer_from(entry)


def ask_for_model(by: User, run: Run, call_id: str, request: ModelRequest) -> Answer:
    """Answer whether the agent may make this model call, and reserve its worst case if so."""
    with lifetime.agent_request(by, run) as (run, journal):
        if not run.is_live:
            return _answer_that_it_ended(run)
        # The request has just checked the cache, so only an unknown name needs a query, which refuses it.
        model = store.last_cached().models.get(request.model) or store.named(ModelSpec, request.model)
        if entry := _find(run, call_id):
            if (entry.kind, entry.name) != (Kind.MODEL, model.name):
                raise _id_is_taken(call_id)
            instructions = as_instructions(advice_for(run, book.current()))
            return _answer_from(entry, instructions=instructions, max_output_tokens=entry.reserved_output)
        entry = journal.draft(_path(call_id), Kind.MODEL, model.name)
        try:
            quote = start_call(journal, entry, ModelCall(request.input_tokens, external=True))
        except (Blocked, Halt) as obstacle:
            return _halt_or_wait(run, obstacle)
        return Answer(answer="allowed", instructions=quote.instructions, max_output_tokens=quote.output_tokens)


def report(by: User, run: Run, call_id: str, reported: CallReport) -> Entry:
    """Record how a call ended. The first report stands, and one that outlives its run is kept as a late result."""
    with lifetime.agent_request(by, run) as (run, journal):
        entry = _find(run, call_id)
        if entry is None or entry.started_at is None:
            fix = "Ask first, and report only what is allowed."
            raise Refused(f"Run {run.pk} was allowed no call {call_id!r}.", fix)
        ok, value = reported.error is None, as_result(reported.result if reported.error is None else reported.error)
        if entry.state == State.UNKNOWN and entry.body.late is None:
            record_late_result(entry.pk, entry.starts, ok, value)
        elif entry.state == State.STARTED and entry.kind == Kind.MODEL:
            usage = Usage(**reported.usage.model_dump()).sane() if reported.usage else None
            charge = charge_for(store.cached().models.get(entry.name), usage)
            result = {"text": "" if value is None else as_text(value)} if ok else {"error": value, "sort": "other"}
            journal.finish_model(entry, result, charge, State.DONE if ok else State.ERROR)
        elif entry.state == State.STARTED and ok:
            journal.finish(entry, State.DONE, value)
        elif entry.state == State.STARTED:
            journal.fail_tool(entry, value)
        return entry


def _path(call_id: str) -> str:
    if not CALL_ID.fullmatch(call_id):
        raise Refused(f"{call_id[:100]!r} cannot name a call.", "Use up to 100 ASCII letters, digits, '_' and '-'.")
    return f"agent/.call-{call_id}"


def _find(run: Run, call_id: str) -> Entry | None:
    entry = run.entries.filter(path=_path(call_id)).select_related("body").last()
    if entry and not hasattr(entry, "body"):
        raise Refused(f"Run {run.pk} ended long ago, and its calls have been pruned.", "Open another run.")
    return entry


def _id_is_taken(call_id: str) -> Refused:
    return Refused(f"The id {call_id!r} belongs to a different call.", "Give each call an id of its own.")


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    try:
        args = plain(given)
    except ValueError as error:
        raise Refused.wrapping(error, "The arguments cannot be judged.") from None
    if len(as_text(args)) > LARGEST_RESULT:
        raise Refused(f"The arguments are longer than {LARGEST_RESULT:,} characters.", "Pass a reference to the bulk.")
    return args


def _edits(asked: dict[str, Any], final: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in final.items() if not same(value, asked[name])}


def _paused_by_ruling(entry: Entry) -> bool:
    """Return whether a ruling asked for the call's approval, in which case the wait ends if that ruling does."""
    return Citation.objects.filter(run=entry.run_id, path=entry.path, effect=Effect.PAUSED).exists()


def _answer_from(entry: Entry, **if_allowed: Any) -> Answer:
    """Answer for a call that has been started, refused or finished already."""
    if entry.state == State.STARTED:
        return Answer(answer="allowed", again=True, **if_allowed)
    if entry.state == State.REFUSED:
        return Answer(answer="refused", why=entry.body.result, ruling=entry.ruling)
    return Answer(answer="over", why=entry.remark or "This call has been made and reported.", result=entry.body.result)


def _halt_or_wait(run: Run, why: Blocked | Halt) -> Answer:
    """Halt the run or have it wait, and tell the agent so."""
    if isinstance(why, Halt):
        lifetime.halt(run, why)
        return Answer(answer="wait", why=str(why)) if run.is_live else _answer_that_it_ended(run)
    if not run.entries.filter(state=State.STARTED).exists():  # With a call in flight it is still at work.
        run.nudged = False  # This answer has taken in whatever happened.
        transitions.wait(run, Blocked(why.on, str(why)))  # No time to wake at: that would call a worker.
    return Answer(answer="wait", why=str(why), pause=str(why.pause.pk) if why.pause else None)


def _answer_that_it_ended(run: Run) -> Answer:
    return Answer(answer="halted", why=run.detail or f"Run {run.pk} has {run.state}.", reason=run.reason or run.state)
