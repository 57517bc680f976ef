"""The limits to resume a halted run with, so that the call it halted at can start."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from math import ceil

from loops.budgets.caps import Amount, round_up
from loops.engine.halts import advice
from loops.engine.models import Limits, Run, State
from rulings.formats import exact_usd, to_nano

Value = int | float | Decimal
Raises = dict[str, Value]
"""New values by the limit's name. The limit that halted the run comes first."""


def suggested(halted: Sequence[Run]) -> dict[int, Raises]:
    """By id, for those of these runs that a limit halted. However many they are, it takes one query."""
    limited = [(run, name) for run in halted if run.gave_up and (name := advice(run.reason).limit)]
    families = _halted_together(run for run, _ in limited)
    return {run.pk: _enough(families[run.cause] or [run], run.cause, name) for run, name in limited}


def suggested_for_all(halted: Sequence[Run]) -> Raises:
    """One set of limits that is enough for each of these runs, and lowers none of theirs."""
    each = suggested(halted).values()
    return {
        name: max(*(raises[name] for raises in each if name in raises), *(getattr(run.limits, name) for run in halted))
        for name in dict.fromkeys(name for raises in each for name in raises)
    }


def also_needed(run: Run, raised: Limits, names: Collection[str]) -> Iterator[tuple[Run, Raises]]:
    """A caller and the loop that it called often have the same limit, so that raising one alone would get nowhere."""
    family = _halted_together([run])[run.cause] if names and advice(run.reason).limit else []
    for other in family:
        short = too_low(other, other.limits, _next_call(family))
        values = {name: getattr(raised, name) for name in short if name in names}
        needed = {name: value for name, value in values.items() if value > getattr(other.limits, name)}
        if needed and other.subject != run.cause:
            yield other, needed


def too_low(run: Run, limits: Limits, next_call: Amount) -> list[str]:
    """Those of these limits that would halt the run again at once."""
    after = run.spent + next_call
    short = {
        "model_calls": next_call.tokens and run.counted_calls >= limits.model_calls,
        "usd": after.usd > to_nano(limits.usd),
        "tokens": after.tokens > limits.tokens,
        "minutes": run.worked() >= limits.minutes * 60,
    }
    return [name for name, is_short in short.items() if is_short]


def _halted_together(halted: Iterable[Run]) -> defaultdict[str, list[Run]]:
    """By cause. A limit's halt names the run that has the limit, and passes up from the halted call to the root."""
    families = defaultdict(list)
    for run in Run.objects.filter(state=State.HALTED, cause__in={run.cause for run in halted}).defer("input", "output"):
        families[run.cause].append(run)
    return families


def _next_call(family: Sequence[Run]) -> Amount:
    return Amount().at_least(*(run.next_call for run in family))


def _enough(family: Sequence[Run], cause: str, reached: str) -> Raises:
    next_call = _next_call(family)
    limited = next((run for run in family if run.subject == cause), family[0])
    raises = {reached: _raised(limited, reached, next_call)}
    for run in family:
        for name in too_low(run, run.limits, next_call):
            raises[name] = max(raises.get(name, getattr(limited.limits, name)), _raised(run, name, next_call))
    return raises


def _raised(run: Run, name: str, next_call: Amount) -> Value:
    """Twice the limit, or more if that would not leave as much again as the limit, and room for two such calls."""
    limit = getattr(run.limits, name) or getattr(Limits(), name)
    wanted: Value = getattr(run.limits, name) * 2 or limit
    if name == "usd" and (least := run.cost + max(to_nano(limit), 2 * next_call.usd)) > to_nano(Decimal(wanted)):
        wanted = Decimal(exact_usd(round_up(least)))
    elif name == "tokens" and (least := run.spent.tokens + max(limit, 2 * next_call.tokens)) > wanted:
        wanted = round_up(least)
    elif name == "minutes" and run.worked() / 60 > 1.5 * limit:
        # A call in flight is let finish, however long it takes.
        wanted = ceil(run.worked() / 60 + limit)
    elif name == "model_calls" and run.counted_calls > max(limit + 1, wanted - 1):  # A resume once lowered it.
        wanted = run.counted_calls + limit
    highest = next(bound.le for bound in Limits.model_fields[name].metadata if hasattr(bound, "le"))
    return min(wanted, highest)
