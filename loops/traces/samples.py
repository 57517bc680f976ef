"""Reading a loop's runs as traces, in two queries however many there are."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import Count, QuerySet

from loops.engine.models import Definition, Entry, Purpose, Run, State
from loops.engine.models.runs import GAVE_UP, KNOWN_COST
from loops.engine.values import digest
from loops.traces.figures import Call, Trace
from rulings.errors import Refused, suggest

LATEST = 1000
"""The runs that a page or a draft reads."""
AGENT_CALL = re.compile(r"(?P<turn>(?P<step>.+)/turn-\d+)/call-(?P<number>\d+)")


def loop_named(name: str) -> Definition:
    """A loop that has only imported runs is not a current definition, and counts here all the same."""
    loops = Definition.objects.filter(kind="loop")
    if name.isprintable() and (loop := loops.filter(name=name).first()):
        return loop
    raise Refused(f"There is no loop {name!r}.", suggest(name, loops.values_list("name", flat=True)))


def ended_runs(loop: Definition) -> QuerySet[Run]:
    """A rehearsal shows what its script made it do, and a run that is still going has not shown its path."""
    return loop.runs.exclude(purpose=Purpose.REHEARSAL).exclude(ended_at=None)


def census(loop: Definition) -> list[tuple[str, int, int]]:
    """How many of `ended_runs` there are of each purpose and version number. It reads only an index."""
    ended = loop.runs.filter(state__in=[State.SUCCEEDED, *GAVE_UP], purpose__in=[Purpose.REAL, Purpose.IMPORT])
    numbers = dict(loop.versions.values_list("pk", "number"))
    counts = ended.order_by().values_list("purpose", "version").annotate(Count("pk"))
    return [(purpose, numbers[version], runs) for purpose, version, runs in counts]


def traces(runs: QuerySet[Run], latest: int | None = None) -> list[Trace]:
    """The latest first."""
    found = {
        id: Trace(id, model_calls, cost)
        for id, model_calls, cost in runs.values_list("id", "model_calls", KNOWN_COST)[:latest]
    }
    entries = (
        Entry.objects.filter(run__in=runs.filter(pk__gte=min(found, default=0)), set_aside=False)
        .exclude(kind=Entry.Kind.NOTE)
        .order_by("run_id", "id")
        .values_list(
            *("id", "run_id", "path", "kind", "name", "state", "cost", "input_tokens", "output_tokens"),
            "body__arguments",
            named=True,
        )
    )
    for run, rows in groupby(entries.iterator(), attrgetter("run_id")):
        if run in found:  # It may have ended between the two queries.
            found[run].calls.extend(_calls(list(rows)))
    return list(found.values())


def as_asked(entries: Iterable[Any]) -> list[Any]:
    """Parallel calls are journalled as they happen to start. This puts them in the order of the model's reply."""
    began: dict[str, int] = {}

    def place(entry: Any) -> tuple[int, int]:
        call = AGENT_CALL.fullmatch(entry.path)
        return (began.setdefault(call["turn"], entry.id), int(call["number"])) if call else (entry.id, 0)

    return sorted(entries, key=place)


def _calls(rows: list[Any]) -> Iterable[Call]:
    models = {row.path: row for row in rows if row.kind == Entry.Kind.MODEL}
    tools = as_asked(row for row in rows if row.kind == Entry.Kind.TOOL)
    turns = [row.path.rpartition("/")[0] for row in tools]
    sharing = Counter(turns)
    for row, turn in zip(tools, turns, strict=True):
        cost = tokens = 0
        if asker := models.get(turn):
            cost, tokens = asker.cost // sharing[turn], (asker.input_tokens + asker.output_tokens) // sharing[turn]
        # Once its body is pruned, a call cannot be shown to be the same as any other.
        exact = digest(row.name, row.body__arguments) if row.body__arguments is not None else str(row.id)
        yield Call(row.name, exact, row.state == Entry.State.ERROR, cost, tokens)
