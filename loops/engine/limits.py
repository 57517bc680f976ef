"""Whether the limits of a run and its ancestors, and the budgets that cover it, leave room for a call."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from loops.budgets import ledger
from loops.budgets.caps import Amount, Cap, Room, caps
from loops.engine import store
from loops.engine.exceptions import Blocked, Halt
from loops.engine.gateway_terms import daily_caps
from loops.engine.models import Reason, Run, WaitsFor
from rulings.base import formats

LOOK_AGAIN_FOR_MONEY = timedelta(seconds=2)  # A fallback: a run that gives money back wakes the others itself.
ANYTHING = Amount(1, 1)  # A tool that spends has no worst case to reserve. It needs only that something is left.


class NamedCap(NamedTuple):
    """A cap, with what to say of a run that it halts."""

    cap: Cap
    reason: Reason
    holder: str
    cause: str


def run_caps(family: list[Run]) -> Iterator[NamedCap]:
    """Yield the dollar and token limits of the run and of each ancestor."""
    for run in family:
        for cap in caps(formats.to_nano(run.limits.usd), run.limits.tokens, run.spent, run.reserved):
            reason = Reason.COST_CAP if cap.unit == "usd" else Reason.TOKEN_CAP
            yield NamedCap(cap, reason, _whose(run, family), run.subject)


def all_caps(family: list[Run], now: datetime) -> Iterator[NamedCap]:
    """Yield the family's limits and then the caps of its budgets. The family must be locked."""
    yield from run_caps(family)
    meter = ledger.lock_meter()  # Until the reservation commits, so two calls cannot both take the last of a budget.
    known, lineage = store.cached(), family[-1].lineage
    budgets = [*known.budgets, *(daily_caps([family[-1].loop]) if family[-1].gateway else ())]
    statuses = [ledger.status_of(budget, now) for budget in budgets if ledger.covers(budget.loops, lineage)]
    # Adding budgets up is the slow part, so the next calls of this lineage go by the room that was found now.
    known.headroom[budgets_key(family[-1])] = ledger.headroom(meter, statuses)
    for status in statuses:
        for cap in status.caps:
            yield NamedCap(cap, Reason.BUDGET, status.budget.title, status.budget.cause)


def budgets_key(run: Run) -> str:
    """Return what the runs that the same budgets cover have in common. A gateway loop's version holds its daily cap."""
    return f"{run.lineage} {run.loop.current_id}" if run.gateway else run.lineage


def short_of_money(named_caps: Iterable[NamedCap], need: Amount, now: datetime) -> Halt | Blocked | None:
    """Return a halt if what is spent leaves too little, or a wait if only reservations are in the way."""
    blocked = None
    for cap, reason, holder, cause in named_caps:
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


def out_of_calls(family: list[Run], *, last_answer: bool = False) -> Halt | None:
    """Return a halt if the run or an ancestor has made all of its model calls."""
    for run in family:
        if run.counted_calls >= run.limits.model_calls + (1 if last_answer else 0):
            made = formats.count(run.limits.model_calls, "model call")
            return Halt(Reason.STEP_CAP, f"{_whose(run, family)} reached its limit of {made}.", cause=run.subject)
    return None


def out_of_time(run: Run, now: datetime) -> Halt | None:
    """Return a halt if the run has worked for as long as it may."""
    if run.worked(now) < (allowed := run.limits.minutes * 60):
        return None
    return Halt(Reason.TIME_CAP, f"It has worked for its limit of {formats.duration(allowed)}.", cause=run.subject)


def _whose(run: Run, family: list[Run]) -> str:
    return "It" if run is family[-1] else f"Run {run.pk}, which called it,"
