"""An agent asks before a call and reports after it. It names each call with an id, so saying either twice is safe."""

import re
from typing import Any

from django.utils import timezone

from loops.budgets.caps import Amount
from loops.engine import law, transitions
from loops.engine.admission import Allow, Ask, ModelCall, Refuse, ToolCall, admit, choose_allowance
from loops.engine.definitions import store
from loops.engine.exits import Blocked, Halt
from loops.engine.journal import Journal, record_late_result
from loops.engine.models import Entry, Pause, Reason, Run
from loops.engine.tool_calls import last_decision, open_pause, waiting_on
from loops.engine.values import LARGEST_RESULT, as_result, as_text, digest, plain, safe_text, same
from loops.outside import lifetime
from loops.outside.messages import Answer, ModelRequest, Report, ToolRequest
from loops.providers import prices
from loops.providers.messages import Usage
from loops.providers.spec import NO_REASONING, ModelSpec
from rulings.errors import Refused
from rulings.law import book
from rulings.law.models import Citation
from rulings.law.rules import Effect
from rulings.people.models import User

Kind, State = Entry.Kind, Entry.State
CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,100}")


def ask_for_tool(by: User, run: Run, call_id: str, request: ToolRequest) -> Answer:
    with lifetime.hearing(by, run) as (run, journal):
        if not run.is_live:
            return _ended(run)
        asked = _arguments(request.args)
        entry = _find(run, call_id) or journal.draft(_path(call_id), Kind.TOOL, request.tool, asked)
        first = entry.pauses.first() if entry.pk else None  # An edit replaces the entry's own arguments.
        original = first.args if first else entry.body.arguments
        if (entry.kind, entry.name, digest(original)) != (Kind.TOOL, request.tool, digest(asked)):
            raise _taken(call_id)
        if entry.state != State.WAITING:
            return _as_it_stands(entry, edits=_edits(asked, entry.body.arguments))
        if held := _too_many(run, entry):
            return _hold(run, held)

        decision = last_decision(entry, Pause.Kind.APPROVAL)
        if decision and decision.outcome == Pause.Outcome.DENIED:
            why = f"A person denied this call, so it was not made. {decision.words}"
            journal.finish(entry, State.REFUSED, why.strip())
            return _as_it_stands(entry)
        args, edited = (decision.final_args, decision.edited_args is not None) if decision else (asked, False)
        # Once a person has been asked, asking again without `approval` does not get round them.
        waits = request.approval or request.tool in lifetime.terms(run).approval or (first and not _by_ruling(entry))
        needs = Pause.Kind.APPROVAL if waits else None
        verdict = admit(
            [run], ToolCall(entry.path, entry.name, args, needs=needs, cleared=bool(decision)), timezone.now()
        )
        if isinstance(verdict, Allow):
            journal.start_tool([run], entry, args, request.effect, edited=edited)
            return Answer(answer="allowed", edits=_edits(asked, args))
        if isinstance(verdict, Halt):
            return _hold(run, verdict)
        journal.save(entry, {"arguments": args}, state=State.WAITING, edited=edited)
        if isinstance(verdict, Refuse):
            journal.finish(entry, State.REFUSED, safe_text(verdict.why), ruling=verdict.ruling)
            return _as_it_stands(entry)
        if isinstance(verdict, Ask):
            pause = open_pause(run, entry, verdict)
            return _hold(run, waiting_on(pause, verdict), pause)
        return _hold(run, verdict)


def ask_for_model(by: User, run: Run, call_id: str, request: ModelRequest) -> Answer:
    with lifetime.hearing(by, run) as (run, journal):
        if not run.is_live:
            return _ended(run)
        model, advice = store.named(ModelSpec, request.model), law.advice_for(run, book.current())
        instructions = safe_text(law.as_instructions(advice))
        if entry := _find(run, call_id):
            if (entry.kind, entry.name) != (Kind.MODEL, model.name):
                raise _taken(call_id)
            return _as_it_stands(entry, instructions=instructions, max_output_tokens=entry.reserved_output)
        reading, address = request.input_tokens + len(instructions.encode()), law.address_of(model)
        entry, now = journal.draft(_path(call_id), Kind.MODEL, model.name), timezone.now()
        try:
            calls = {
                most: ModelCall(entry.path, address, Amount(prices.worst_case(model, reading, most), reading + most))
                for most in _output_allowances(model)
            }
        except prices.Unpriced as unpriced:
            return _hold(run, Halt(Reason.UNPRICED_MODEL, str(unpriced), cause=f"model:{model.name}"))
        allowance = choose_allowance([run], calls, now)
        verdict = admit([run], calls[allowance], now)
        if isinstance(verdict, Blocked | Halt):
            return _hold(run, verdict)
        assert isinstance(verdict, Allow)
        worst = Usage(input=reading, output=allowance)
        journal.start_model([run], entry, now, calls[allowance].worst.usd, worst, [ruling.number for ruling in advice])
        return Answer(answer="allowed", instructions=instructions, max_output_tokens=allowance)


def _output_allowances(model: ModelSpec) -> tuple[int, ...]:
    """The agent makes the call itself, and cannot ask again for less, so it is offered only what is sure to be taken.

    That leaves out the largest default, for which Anthropic's SDK insists on streaming.
    """
    reasons = model.reasoning_effort or not (model.base_url or model.model_name.startswith(NO_REASONING))
    return model.output_allowances[-3 if reasons else -1 :]


def report(by: User, run: Run, call_id: str, told: Report) -> Entry:
    """The first report stands. One that comes after the run has ended is kept as late, and changes no charge."""
    with lifetime.hearing(by, run) as (run, journal):
        entry = _find(run, call_id)
        if entry is None or entry.started_at is None:
            raise Refused(
                f"Run {run.pk} was allowed no call {call_id!r}.", "Ask first, and report only what is allowed."
            )
        ok, value = told.error is None, as_result(told.result if told.error is None else told.error)
        if entry.state == State.UNKNOWN and entry.body.late is None:
            record_late_result(entry.pk, entry.starts, ok, value)
        elif entry.state == State.STARTED and entry.kind == Kind.MODEL:
            _settle(journal, entry, told, value)
        elif entry.state == State.STARTED:
            journal.finish(entry, State.DONE if ok else State.ERROR, value, {"tool_errors": int(not ok)})
        return entry


def _settle(journal: Journal, entry: Entry, told: Report, value: Any) -> None:
    usage = Usage(**told.usage.model_dump()).sane() if told.usage else None
    try:
        cost = prices.cost(store.named(ModelSpec, entry.name), usage) if usage else 0
    except (Refused, prices.Unpriced):  # The model has been changed since, so its reservation is the only price.
        usage, cost = None, 0
    if told.error is None:
        journal.finish_model(entry, {"text": "" if value is None else as_text(value)}, usage, cost)
    else:
        journal.finish_model(entry, {"error": value, "sort": "other"}, usage, cost)
        journal.save(entry, state=State.ERROR)


def _path(call_id: str) -> str:
    if not CALL_ID.fullmatch(call_id):
        raise Refused(f"{call_id[:100]!r} cannot name a call.", "Use up to 100 ASCII letters, digits, '_' and '-'.")
    return f"agent/.call-{call_id}"


def _find(run: Run, call_id: str) -> Entry | None:
    entry = run.entries.filter(path=_path(call_id)).select_related("body").last()
    if entry and not hasattr(entry, "body"):
        raise Refused(f"Run {run.pk} ended long ago, and its calls have been pruned.", "Open another run.")
    return entry


def _taken(call_id: str) -> Refused:
    return Refused(f"The id {call_id!r} belongs to a different call.", "Give each call an id of its own.")


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    try:
        args = plain(given)
    except ValueError as error:
        raise Refused(f"The arguments cannot be judged. {error}") from None
    if len(as_text(args)) > LARGEST_RESULT:
        raise Refused(f"The arguments are longer than {LARGEST_RESULT:,} characters.", "Pass a reference to the bulk.")
    return args


def _edits(asked: dict[str, Any], final: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in final.items() if not same(value, asked[name])}


def _by_ruling(entry: Entry) -> bool:
    """Then the wait ends by itself if that ruling does."""
    return Citation.objects.filter(run=entry.run_id, path=entry.path, effect=Effect.PAUSED).exists()


def _too_many(run: Run, entry: Entry) -> Halt | None:
    if entry.pk is None and run.entries.count() >= run.limits.nodes:
        return Halt(Reason.NODE_CAP, f"It reached its limit of {run.limits.nodes:,} calls.", cause=run.subject)
    return None


def _as_it_stands(entry: Entry, **if_allowed: Any) -> Answer:
    if entry.state == State.STARTED:
        return Answer(answer="allowed", again=True, **if_allowed)
    if entry.state == State.REFUSED:
        return Answer(answer="refused", why=entry.body.result, ruling=entry.ruling)
    return Answer(answer="over", why=entry.remark or "This call has been made and reported.", result=entry.body.result)


def _hold(run: Run, why: Blocked | Halt, pause: Pause | None = None) -> Answer:
    if isinstance(why, Halt):
        lifetime.halt(run, why)
        return Answer(answer="wait", why=str(why)) if run.is_live else _ended(run)
    if not run.entries.filter(state=State.STARTED).exists():  # With a call in flight it is still at work.
        run.nudged = False  # This answer has taken in whatever happened.
        transitions.wait(run, Blocked(why.on, str(why)))  # No time to wake at: that would call a worker.
    return Answer(answer="wait", why=str(why), pause=str(pause.pk) if pause else None)


def _ended(run: Run) -> Answer:
    return Answer(answer="halted", why=run.detail or f"Run {run.pk} has {run.state}.", reason=run.reason or run.state)
