"""How loops have been doing: how their latest runs ended, and what a run of each takes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from django.db.models import BigIntegerField, OuterRef, Subquery
from django.db.models.functions import Coalesce

from loops.engine.models import Definition, Purpose, Reason, Run, State
from loops.engine.models.runs import KNOWN_COST
from rulings import formats

RECENT = 20


class Spread(NamedTuple):
    median: int
    p90: int
    p99: int


def spread(sample: Iterable[int]) -> Spread:
    """By nearest rank, so each figure is one that really occurred."""
    ordered = sorted(sample)
    return Spread(*(ordered[-(-percent * len(ordered) // 100) - 1] for percent in (50, 90, 99)))


@dataclass(frozen=True)
class PerRun:
    loop: str
    runs: int
    model_calls: Spread
    tool_calls: Spread
    cost: Spread | None
    """It is taken over the runs whose cost is known, if there are any."""


def per_run(since: datetime) -> list[PerRun]:
    """Over runs that ended, however they did: leaving out the halts would hide the dearest."""
    ended = Run.objects.real().filter(ended_at__gte=since).order_by()
    samples = defaultdict(list)
    for row in ended.values_list("loop", "model_calls", "tool_calls", KNOWN_COST).iterator():
        samples[row[0]].append(row[1:])
    loops = Definition.objects.filter(pk__in=samples, current__isnull=False).values_list("name", "pk")
    return [_per_run(name, *zip(*samples[pk], strict=True)) for name, pk in sorted(loops)]


def _per_run(loop: str, model_calls: Sequence[int], tool_calls: Sequence[int], costs: Sequence[int | None]) -> PerRun:
    known = [cost for cost in costs if cost is not None]
    return PerRun(loop, len(costs), spread(model_calls), spread(tool_calls), spread(known) if known else None)


@dataclass(frozen=True)
class Health:
    runs: Sequence[Run] = field(default_factory=list)
    """The latest first."""

    @property
    def judged(self) -> list[Run]:
        """A run that is still going, or that a person stopped, says nothing of the loop."""
        return [run for run in self.runs if not run.is_live and run.reason != Reason.STOPPED]

    @property
    def succeeded(self) -> int:
        return sum(run.state == State.SUCCEEDED for run in self.judged)

    @property
    def rate(self) -> str:
        return formats.rate(self.succeeded, len(self.judged))

    @property
    def gave_up_in_a_row(self) -> int:
        return len(list(takewhile(lambda run: run.gave_up, self.judged)))


def health(loops: Iterable[Definition]) -> dict[int, Health]:
    """By the loop's id, from its latest runs, in one query."""
    latest: dict[int, list[Run]] = {loop.pk: [] for loop in loops}
    # Found once for each loop, in an index. A window function would number every run there has been.
    oldest = Subquery(Run.objects.real().filter(loop=OuterRef("pk")).values("pk")[RECENT - 1 : RECENT])
    recent = Definition.objects.filter(
        pk__in=latest, runs__purpose=Purpose.REAL, runs__pk__gte=Coalesce(oldest, 0, output_field=BigIntegerField())
    )
    for run in Run.objects.filter(pk__in=recent.values("runs")).only(
        "loop_id", "state", "reason", "created_at", "cost"
    ):
        latest[run.loop_id].append(run)
    return {loop: Health(found) for loop, found in latest.items()}
