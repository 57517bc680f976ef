"""What a sample of runs shows. Plain values in, plain values out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from loops.engine.statistics import Spread, spread
from rulings import formats

REPEAT = 3
"""One exact call made this often in a run is a repeat, whether or not others came between."""


@dataclass(frozen=True)
class Call:
    tool: str
    exact: str
    """The same for the same tool and arguments."""
    failed: bool = False
    cost: int = 0
    """Its share of the model call that asked for it, like `tokens`."""
    tokens: int = 0


@dataclass(frozen=True)
class Trace:
    run: int
    model_calls: int
    cost: int | None
    """Not known for a run that happened elsewhere."""
    calls: list[Call] = field(default_factory=list)

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(call.tool for call in self.calls)


@dataclass(frozen=True)
class Path:
    tools: tuple[str, ...]
    runs: list[int]


@dataclass(frozen=True)
class Repeat:
    """All but the first of the calls count as waste."""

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


@dataclass(frozen=True)
class Figures:
    runs: int
    model_calls: Spread | None
    tool_calls: Spread | None
    cost: Spread | None
    runs_with_a_cost: int
    runs_with_no_tool_call: list[int]
    repeats: list[Repeat]
    tools: list[ToolRecord]
    paths: list[Path]
    """Commonest first. A run that called no tool took no path."""

    @property
    def runs_with_repeats(self) -> int:
        return len({repeat.run for repeat in self.repeats})

    @property
    def wasted_calls(self) -> int:
        return sum(repeat.wasted for repeat in self.repeats)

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


def figures(traces: Sequence[Trace]) -> Figures:
    costs = [trace.cost for trace in traces if trace.cost is not None]
    return Figures(
        runs=len(traces),
        model_calls=spread(trace.model_calls for trace in traces) if traces else None,
        tool_calls=spread(len(trace.calls) for trace in traces) if traces else None,
        cost=spread(costs) if costs else None,
        runs_with_a_cost=len(costs),
        runs_with_no_tool_call=[trace.run for trace in traces if not trace.calls],
        repeats=sorted((repeat for trace in traces for repeat in _repeats(trace)), key=lambda repeat: -repeat.times),
        tools=_tools(traces),
        paths=_paths(traces),
    )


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
    runs = defaultdict(list)
    for trace in traces:
        if trace.calls:
            runs[trace.path].append(trace.run)
    return [
        Path(tools, runs[tools]) for tools in sorted(runs, key=lambda tools: (-len(runs[tools]), len(tools), tools))
    ]
