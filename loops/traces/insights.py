"""What a sample of a loop's runs shows: its usual paths, its repeated calls and the tools that fail."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import Count, QuerySet

from loops.engine.models import Definition, Entry, Purpose, Run, State
from loops.engine.models.runs import GAVE_UP, KNOWN_COST
from loops.engine.statistics import Spread, spread
from loops.engine.values import digest
from rulings.base import formats
from rulings.base.errors import Refused, suggest

REPEAT = 3
"""One exact call made this often in a run is a repeat, whether or not others came between."""

LATEST = 1000
"""The number of runs that a page or a draft reads."""
AGENT_CALL = re.compile(r"(?P<turn>(?P<step>.+)/turn-\d+)/call-(?P<number>\d+)")


@dataclass(frozen=True)
class TracedCall:
    tool: str
    exact: str
    """A digest of the tool and its arguments."""
    failed: bool = False
    cost: int = 0
    """The call's share of the cost of the model call that asked for it. `tokens` is shared likewise."""
    tokens: int = 0


@dataclass(frozen=True)
class Trace:
    run: int
    model_calls: int
    cost: int | None
    """The run's cost, which is not known if it happened elsewhere."""
    calls: list[TracedCall] = field(default_factory=list)

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(call.tool for call in self.calls)


@dataclass(frozen=True)
class Path:
    tools: tuple[str, ...]
    runs: list[int]


@dataclass(frozen=True)
class Repeat:
    """One exact call that a run made several times. All but the first count as waste."""

    run: int
    tool: str
    times: int
    cost: int | None
    tokens: int

    @property
    def wasted(self) -> int:
        return self.times - 1


@dataclass(frozen=True)
class ToolRecord:
    tool: str
    calls: int
    errors: int
    runs_with_errors: list[int]

    @property
    def rate(self) -> str:
        return formats.rate(self.errors, self.calls)


class Insights:
    """What some traces add up to."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        costs = [trace.cost for trace in traces if trace.cost is not None]
        self.runs = len(traces)
        self.model_calls = spread(trace.model_calls for trace in traces) if traces else None
        self.tool_calls = spread(len(trace.calls) for trace in traces) if traces else None
        self.cost = spread(costs) if costs else None
        self.runs_with_a_cost = len(costs)
        self.runs_with_no_tool_call = [trace.run for trace in traces if not trace.calls]
        self.repeats = sorted((each for trace in traces for each in _repeats(trace)), key=lambda each: -each.times)
        self.runs_with_repeats = len({repeat.run for repeat in self.repeats})
        self.wasted_calls = sum(repeat.wasted for repeat in self.repeats)
        self.tools = _tools(traces)
        self.paths = _paths(traces)

    def as_json(self) -> dict[str, Any]:
        def ranks(found: Spread | None) -> dict[str, Any]:
            return found._asdict() if found else dict.fromkeys(Spread._fields)

        return {
            "runs": self.runs,
            "model_calls": ranks(self.model_calls),
            "tool_calls": ranks(self.tool_calls),
            "runs_with_repeats": self.runs_with_repeats,
            "runs_with_no_tool_call": len(self.runs_with_no_tool_call),
            "paths": [{"tools": list(path.tools), "runs": len(path.runs)} for path in self.paths],
        }


def _repeats(trace: Trace) -> Iterator[Repeat]:
    alike = defaultdict(list)
    for call in trace.calls:
        alike[call.exact].append(call)
    for first, *again in alike.values():
        if (times := len(again) + 1) >= REPEAT:
            cost = None if trace.cost is None else sum(call.cost for call in again)
            yield Repeat(trace.run, first.tool, times, cost, sum(call.tokens for call in again))


def _tools(traces: Sequence[Trace]) -> list[ToolRecord]:
    made = Counter(call.tool for trace in traces for call in trace.calls)
    failures = defaultdict(list)
    for trace in traces:
        for call in trace.calls:
            if call.failed:
                failures[call.tool].append(trace.run)
    records = [
        ToolRecord(tool, calls, len(failures[tool]), list(dict.fromkeys(failures[tool])))
        for tool, calls in made.items()
    ]
    return sorted(records, key=lambda record: (-record.errors, -record.calls, record.tool))


def _paths(traces: Sequence[Trace]) -> list[Path]:
    """Return the paths that the runs took, commonest first. A run that called no tool took none."""
    runs = defaultdict(list)
    for trace in traces:
        if trace.calls:
            runs[trace.path].append(trace.run)
    paths = [Path(tools, taking) for tools, taking in runs.items()]
    return sorted(paths, key=lambda path: (-len(path.runs), len(path.tools), path.tools))


def loop_named(name: str) -> Definition:
    """Return a loop, even one that has only imported runs and so no current version."""
    loops = Definition.objects.filter(kind="loop")
    if name.isprintable() and (loop := loops.filter(name=name).first()):
        return loop
    raise Refused(f"There is no loop {name!r}.", suggest(name, loops.values_list("name", flat=True)))


def ended_runs(loop: Definition) -> QuerySet[Run]:
    """Return the runs that have shown their path. A rehearsal shows only what its script made it do."""
    return loop.runs.exclude(purpose=Purpose.REHEARSAL).exclude(ended_at=None)


def count_ended_runs(loop: Definition) -> list[tuple[str, int, int]]:
    """Count the `ended_runs` of each purpose and version number. It reads only an index."""
    ended = loop.runs.filter(state__in=[State.SUCCEEDED, *GAVE_UP], purpose__in=[Purpose.REAL, Purpose.IMPORT])
    numbers = dict(loop.versions.values_list("pk", "number"))
    counts = ended.order_by().values_list("purpose", "version").annotate(Count("pk"))
    return [(purpose, numbers[version], runs) for purpose, version, runs in counts]


def read_traces(runs: QuerySet[Run], latest: int | None = None) -> list[Trace]:
    """Read runs as traces, the latest first, in two queries however many there are."""
    found = {
        id: Trace(id, model_calls, cost)
        for id, model_calls, cost in runs.values_list("id", "model_calls", KNOWN_COST)[:latest]
    }
    entries = (
        Entry.objects.filter(run__in=runs.filter(pk__gte=min(found, default=0)), set_aside=False)
        .outside_coding_clis()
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


def in_asked_order(entries: Iterable[Any]) -> list[Any]:
    """Sort entries into the order of the model's reply, since parallel calls are journalled as they start."""
    began: dict[str, int] = {}

    def place(entry: Any) -> tuple[int, int]:
        call = AGENT_CALL.fullmatch(entry.path)
        return (began.setdefault(call["turn"], entry.id), int(call["number"])) if call else (entry.id, 0)

    return sorted(entries, key=place)


def _calls(rows: list[Any]) -> Iterable[TracedCall]:
    models = {row.path: row for row in rows if row.kind == Entry.Kind.MODEL}
    tools = in_asked_order(row for row in rows if row.kind == Entry.Kind.TOOL)
    turns = [row.path.rpartition("/")[0] for row in tools]
    sharing = Counter(turns)
    for row, turn in zip(tools, turns, strict=True):
        cost = tokens = 0
        if asker := models.get(turn):
            cost, tokens = asker.cost // sharing[turn], (asker.input_tokens + asker.output_tokens) // sharing[turn]
        # Once its body is pruned, a call cannot be shown to be the same as any other.
        exact = digest(row.name, row.body__arguments) if row.body__arguments is not None else str(row.id)
        yield TracedCall(row.name, exact, row.state == Entry.State.ERROR, cost, tokens)
