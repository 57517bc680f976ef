"""May this call start? The stop switch, case law, limits, budgets and approvals meet here and nowhere else.

The caller acts on the answer in the same transaction, so the answer is still true by then. `foresee` spares the
plainest calls that transaction: it gives the premises of a yes, which the statement that starts the call then checks.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from loops.budgets import ledger
from loops.budgets.caps import Amount, Cap, Room, caps
from loops.engine import transitions
from loops.engine.batches import Premises
from loops.engine.definitions import setting
from loops.engine.definitions.setting import Setting
from loops.engine.exits import Blocked, Halt, past_its_time
from loops.engine.models import Pause, Reason, Run, StopSwitch, WaitsFor
from loops.engine.rule_kinds import SpendCap
from rulings import formats
from rulings.law import book
from rulings.law.citations import cite
from rulings.law.judging import Finding
from rulings.law.rules import Attempt, Effect

LOOK_AGAIN_FOR_MONEY = timedelta(seconds=2)  # A fallback: a run that gives money back wakes the others itself.
ALSO = " Another reason: "  # In an approval's `why`, this parts a ruling's reason from the call's own.
ANYTHING = Amount(1, 1)  # A tool that spends has no worst case to reserve. It needs only that something is left.


@dataclass(frozen=True)
class ModelCall:
    path: str
    address: str
    worst: Amount
    last_answer: bool = False

    def twice(self) -> "ModelCall":
        return replace(self, worst=self.worst + self.worst)


@dataclass(frozen=True)
class ToolCall:
    path: str
    tool: str
    args: dict[str, Any]
    address: str = ""
    needs: Pause.Kind | None = None
    """What the tool or the step wants from a person first."""
    cleared: bool = False
    """A person has approved or answered this very call."""
    why: str = ""
    """The tool's own reason for needing approval."""
    spends: bool = False
    parameters: dict[str, Any] | None = None
    """The JSON Schema of the arguments, from which a ruling learns their types."""


@dataclass(frozen=True)
class Allow:
    pass


@dataclass(frozen=True)
class Ask:
    kind: Pause.Kind
    why: str


@dataclass(frozen=True)
class Refuse:
    """This call is not made, though the run may go on."""

    why: str
    ruling: int


Verdict = Allow | Ask | Blocked | Refuse | Halt
NamedCap = tuple[Cap, Reason, str, str]
"""With the reason for a halt, who holds it in words, and the cause."""


def admit(family: list[Run], call: ModelCall | ToolCall, now: datetime) -> Verdict:
    """`family` is the run that wants to make the call, after its ancestors. Rulings that stand in the way are cited."""
    verdict = _weigh(family, call, now)
    if isinstance(verdict, Halt) and isinstance(call, ModelCall):
        verdict.next_call = call.worst
    return verdict


def _weigh(family: list[Run], call: ModelCall | ToolCall, now: datetime) -> Verdict:
    run, law = family[-1], book.current()
    if halt := _may_not_work(run, StopSwitch.objects.first(), law, now):
        return halt
    attempt = _as_attempt(run, call, now)
    findings = law.in_force(now).findings(attempt)
    if spends := isinstance(call, ToolCall) and call.spends:
        as_a_model = law.in_force(now).findings(_as_attempt(run, ModelCall(call.path, "", ANYTHING), now))
        findings = [*findings, *(finding for finding in as_a_model if finding not in findings)]

    def citing(effect: Effect) -> Finding | None:
        found = [finding for finding in findings if finding.objection.effect == effect]
        if effect == Effect.DELAYED and found and found[0].objection.until is None:
            return found[0]  # A moment's wait for reserved money is not worth a citation.
        if run.is_real:
            cite(found, attempt, call.path, run.resumes)
        elif effect == Effect.DELAYED:
            return None  # A rehearsal is bound like any run, but it is no evidence, and it does not wait for the clock.
        return found[0] if found else None

    if refusal := citing(Effect.REFUSED):
        if isinstance(call, ModelCall):
            return Halt(Reason.RULING, str(refusal), cause=refusal.ruling.subject)
        return Refuse(str(refusal), refusal.ruling.number)
    if isinstance(call, ModelCall):
        if verdict := _out_of_calls(family, call) or _short_of_money(_caps(family, now), call.worst, now):
            return verdict
    elif spends and (verdict := _short_of_money(_caps(family, now), ANYTHING, now)):
        return verdict
    elif not call.cleared:
        if call.needs == Pause.Kind.QUESTION:
            return Ask(call.needs, "The loop has a question.")
        if (forced := citing(Effect.PAUSED)) or call.needs:
            why = ALSO.join(str(reason) for reason in (forced, call.why) if reason)
            return Ask(Pause.Kind.APPROVAL, why or f"Every call of {call.tool} here needs approval.")
    if delay := citing(Effect.DELAYED):
        until = delay.objection.until
        return Blocked(WaitsFor.TIME if until else WaitsFor.MONEY, str(delay), until or now + LOOK_AGAIN_FOR_MONEY)
    return Allow()


def choose_allowance(family: list[Run], calls: Mapping[int, ModelCall], now: datetime) -> int:
    """Given a call at each output allowance, the largest that could be paid for twice, or else the smallest.

    Twice, because a call that is lost stays charged in full, and the run should be able to make it again.
    """
    *larger, smallest = sorted(calls, reverse=True)
    held_to = list(_caps(family, now)) if larger else []
    for allowance in larger:
        call = calls[allowance].twice()
        findings = book.current().in_force(now).findings(_as_attempt(family[-1], call, now))
        forbidden = any(finding.objection.effect == Effect.REFUSED for finding in findings)
        if not forbidden and not isinstance(_short_of_money(held_to, call.worst, now), Halt):
            return allowance
    return smallest


@transaction.atomic
def usd_left(run_id: int) -> int:
    """Under the tightest of the run's limits, budgets and rulings, in nano-dollars."""
    family, now = transitions.lock(Run.objects.get(pk=run_id).family), timezone.now()
    attempt = _as_attempt(family[-1], ModelCall("", "", ANYTHING), now)
    rules = book.current().in_force(now).bench(attempt.lineage, None).rules
    left = [rule.usd_left(attempt, ruling) for ruling, rule in rules if isinstance(rule, SpendCap)]
    left += [cap.left for cap, *_ in _caps(family, now) if cap.unit == "usd"]
    return min(each for each in left if each is not None)


def foresee(
    run: Run, call: ModelCall | ToolCall, now: datetime, law: tuple[book.Book, str], known: Setting
) -> Premises | None:
    """What must still be so for `admit` to allow this root run's call. None if there is any more to it. No query."""
    attempt, in_force = _as_attempt(run, call, now), law[0].in_force(now)
    if _may_not_work(run, None, law[0], now) or in_force.bench(attempt.lineage, attempt.tool).counts:
        return None
    if in_force.findings(attempt):
        return None
    if isinstance(call, ToolCall):
        return None if call.needs or call.spends else Premises(law[1])
    allowance = known.allowances.get(run.lineage)
    if not (allowance and allowance.since <= now < allowance.until):
        return None
    if _out_of_calls([run], call) or _short_of_money(_limits([run]), call.worst, now):
        return None
    return Premises(law[1], known.stamp, allowance)


def _as_attempt(run: Run, call: ModelCall | ToolCall, now: datetime) -> Attempt:
    where = now, run.loops, tuple(run.family)
    if isinstance(call, ModelCall):
        return Attempt(*where, address=call.address, usd=call.worst.usd, tokens=call.worst.tokens)
    return Attempt(*where, call.tool, call.args, call.address, rehearsal=not run.is_real, parameters=call.parameters)


def _may_not_work(run: Run, switch: StopSwitch | None, law: book.Book, now: datetime) -> Halt | None:
    if run.stop_asked_by:
        return transitions.stopped(run)
    if switch:
        return Halt(Reason.STOPPED, str(switch), cause=transitions.EVERYTHING)
    if law.fault:
        return Halt(Reason.LAW_UNVERIFIED, f"Case law fails verification. {law.fault}")
    return past_its_time(run, now)


def _whose(run: Run, family: list[Run]) -> str:
    return "It" if run is family[-1] else f"Run {run.pk}, which called it,"


def _out_of_calls(family: list[Run], call: ModelCall) -> Halt | None:
    for run in family:
        if run.counted_calls >= run.limits.model_calls + (1 if call.last_answer else 0):
            made = formats.count(run.limits.model_calls, "model call")
            return Halt(Reason.STEP_CAP, f"{_whose(run, family)} reached its limit of {made}.", cause=run.subject)
    return None


def _short_of_money(held_to: Iterable[NamedCap], need: Amount, now: datetime) -> Halt | Blocked | None:
    blocked = None
    for cap, reason, holder, cause in held_to:
        match cap.room_for(need):
            case Room.NONE:
                used = cap.in_words(0 if need is ANYTHING else need.of(cap.unit))
                more = "" if need is ANYTHING else f", and the next call could take {used.need}"
                return Halt(reason, f"{holder} has used {used}{more}.", cause=cause)
            case Room.RESERVED:
                (reserved,) = cap.rounded(cap.reserved)
                why = f"{holder} has {reserved} reserved by calls in flight, and too little left over."
                blocked = Blocked(WaitsFor.MONEY, why, now + LOOK_AGAIN_FOR_MONEY)
    return blocked


def _limits(family: list[Run]) -> Iterator[NamedCap]:
    for run in family:
        for cap in caps(formats.to_nano(run.limits.usd), run.limits.tokens, run.spent, run.reserved):
            yield cap, Reason.COST_CAP if cap.unit == "usd" else Reason.TOKEN_CAP, _whose(run, family), run.subject


def _caps(family: list[Run], now: datetime) -> Iterator[NamedCap]:
    yield from _limits(family)
    meter = ledger.lock_meter()  # Until the reservation commits, so two calls cannot both take the last of a budget.
    known, lineage = setting.current(), family[-1].lineage
    standings = [ledger.standing(budget, now) for budget in known.budgets if ledger.covers(budget.loops, lineage)]
    known.allowances[lineage] = ledger.allowance(meter, standings)
    for standing in standings:
        for cap in standing.caps:
            yield cap, Reason.BUDGET, f"The budget '{standing.budget.name}'", standing.budget.cause
