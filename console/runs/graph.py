"""The drawing of a loop's steps, with what its runs did laid over it, ready for `runs/graph/drawing.html`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from django.urls import reverse
from django.utils.text import Truncator

from console.runs.graph_layout import END, START, Box, Edge, caption, lay_out
from console.web.icons import ICONS
from loops.engine import store
from loops.engine.loop_spec import LoopSpec, Step, every_step
from loops.engine.models import Reason, Run, State, Version
from loops.engine.statistics import NodeFigures, by_node
from loops.engine.steps.flow import BranchStep
from rulings.base import formats

SAMPLE = 50  # Runs.
MARGIN = 24
LETTERS_ON_A_CARD = 22
BARE_CARD, FULL_CARD = 48, 72  # Heights, without and with a line of figures.

SYMBOLS = {
    "agent": ICONS["model"],
    "generate": ICONS["proposals"],
    "decide": ICONS["model"],
    "branch": "M8 2v4.5L3.5 10v4M8 6.5l4.5 3.5v4",
    "transform": "M2 3h12L9.5 8.5V13l-3-1.5v-3z",
    "wait": ICONS["clock"],
    "call": "M7 3H3v10h10V9M9.5 2.5h4v4M13.5 2.5L7.5 8.5",
    "repeat": ICONS["loops"],
    "for_each": "M8 2l6 3l-6 3l-6-3zM2 8l6 3l6-3M2 11l6 3l6-3",
}


@dataclass(frozen=True)
class StepStatus:
    """What became of a step in one run, as words and a symbol, so that colour is never all there is to go by."""

    words: str
    tone: str = ""
    symbol: str = ""


CURRENT_STEP: dict[str, StepStatus] = {
    State.QUEUED: StepStatus("Queued", "accent", ICONS["clock"]),
    State.RUNNING: StepStatus("Running", "accent", ICONS["play"]),
    State.WAITING: StepStatus("Waiting here", "warn", ICONS["clock"]),
    State.HALTED: StepStatus("Halted here", "warn", ICONS["halts"]),
    State.FAILED: StepStatus("Failed here", "bad", ICONS["close"]),
}


@dataclass(frozen=True)
class Shape:
    """A box of the layout, which is lit if a run reached it."""

    box: Box
    lit: bool
    href: str = ""
    status: StepStatus | None = None
    """Only the drawing of one run has this."""
    totals: NodeFigures | None = None

    @property
    def caption(self) -> str:
        return caption(self.box.text)

    @property
    def detail(self) -> str:
        """What fits on a card beside the step's kind."""
        step = self.box.step
        assert step
        if isinstance(step, BranchStep):  # Its conditions are on its edges.
            return formats.count(sum(bool(way.when) for way in step.branch), "condition")
        return Truncator(caption(step.summary())).chars(LETTERS_ON_A_CARD - len(step.kind))

    @property
    def symbol(self) -> str:
        return SYMBOLS.get(self.box.step.kind if self.box.step else "", ICONS["tool"])

    @property
    def figures(self) -> list[tuple[str, str]]:
        """The words on a card's last line, each with its tone."""
        if self.totals is None:
            return []
        cost = [(formats.usd(self.totals.cost), "")]
        if self.status:
            return [(self.status.words, self.status.tone), *(cost if self.totals.cost else [])]
        if not self.totals.runs:
            return [("Not reached", "")]
        failed = len(self.totals.failed)
        return [(formats.count(len(self.totals.runs), "run"), ""), (f"{failed} failed", "bad" if failed else ""), *cost]


@dataclass(frozen=True)
class Drawing:
    name: str
    steps: Sequence[Step]
    left: int
    width: int
    height: int
    shapes: list[Shape]
    edges: list[tuple[Edge, bool]]
    """Each line, and whether it is lit. The lit ones come last, to lie on top where lines share a stretch."""
    sample: int
    of_one_run: bool = False

    @property
    def axis(self) -> int:
        """The x on which a narrow screen centres the drawing: that of the main line, or of the way that a run went."""
        lit = [shape.box.x + shape.box.width // 2 for shape in self.shapes if shape.lit and shape.status]
        return self.left + (sum(lit) // len(lit) if lit else 0)

    @property
    def view_box(self) -> str:
        return f"{-self.left} {-MARGIN} {self.width} {self.height}"


def of_version(version: Version) -> Drawing:
    """Draw a version of a loop, with figures from its latest real runs."""
    runs = list(version.runs.real().only("version_id", "state", "reason", "path")[:SAMPLE])
    steps = store.read(LoopSpec, version).steps
    drawing = _draw(f"version-{version.pk}", steps, _totals_by_node(steps, runs))

    def with_link(shape: Shape) -> Shape:
        called = shape.box.step and shape.box.step.calls()
        return replace(shape, href=reverse("loop", args=[called])) if called else shape

    return replace(drawing, shapes=[with_link(shape) for shape in drawing.shapes])


def of_run(run: Run, on_page: Collection[int]) -> Drawing | None:
    """Draw the way that a run went, unless it has only one step. `on_page` are the entries that the timeline shows."""
    steps = store.read(LoopSpec, run.version).steps
    if len(list(every_step(steps))) == 1:
        return None
    totals = _totals_by_node(steps, [run])
    drawing = _draw(f"run-{run.pk}", steps, totals)

    def with_status(shape: Shape) -> Shape:
        if not shape.totals:
            return shape
        skipped = totals[f"{shape.box.nodes[0]}/.skipped"]
        href = "#timeline" if shape.lit else ""
        if entry := shape.totals.entry or skipped.entry:
            href = f"#entry-{entry}" if entry in on_page else f"?at={entry}#entry-{entry}"
        return replace(shape, href=href, status=_status(run, shape.totals, skipped))

    return replace(drawing, shapes=[with_status(shape) for shape in drawing.shapes], of_one_run=True)


def _status(run: Run, here: NodeFigures, skipped: NodeFigures) -> StepStatus:
    if here.at:
        return (
            StepStatus("Stopped here", "warn", ICONS["stop"])
            if run.reason == Reason.STOPPED
            else CURRENT_STEP[run.state]
        )
    if here.failed or here.refused:
        return StepStatus("Handled failure" if here.failed else "Handled refusal", "warn", ICONS["warning"])
    if here.runs:
        return StepStatus("Taken", "ok", ICONS["check"])
    if skipped.runs:
        return StepStatus("Skipped", "", ICONS["chevron"])
    return StepStatus("Not reached" if run.is_live else "Not taken")


def _totals_by_node(steps: Sequence[Step], runs: Sequence[Run]) -> defaultdict[str, NodeFigures]:
    totals = by_node(steps, runs)
    totals[START].runs = {run.pk for run in runs}
    totals[END].runs = {run.pk for run in runs if run.state == State.SUCCEEDED}
    return totals


def _draw(name: str, steps: Sequence[Step], found: defaultdict[str, NodeFigures]) -> Drawing:
    runs = found[START].runs
    block = lay_out(steps, FULL_CARD if runs else BARE_CARD)

    def is_lit(nodes: Sequence[str], leaving: bool = False) -> bool:
        """Say whether a run has reached any of the nodes. With no runs to go by, every way is lit."""
        return not runs or any(found[node].runs - (found[node].within if leaving else set()) for node in nodes)

    shapes = [
        Shape(box, is_lit(box.nodes), totals=found[box.nodes[0]] if runs and box.step else None) for box in block.boxes
    ]
    edges = sorted(((edge, is_lit(edge.nodes, edge.leaving)) for edge in block.edges), key=lambda pair: pair[1])
    width, height = block.left + block.right + 2 * MARGIN, block.height + 2 * MARGIN
    return Drawing(name, steps, block.left + MARGIN, width, height, shapes, edges, len(runs))
