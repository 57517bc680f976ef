"""A layout with what runs did laid over it, ready for `runs/graph/drawing.html`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from django.urls import reverse
from django.utils.text import Truncator

from console.runs.graph_layout import END, START, Box, Edge, caption, lay_out
from console.web.icons import ICONS
from loops.engine.definitions import store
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
class Standing:
    """Words and a shape, so that the colour is never all there is to go by."""

    words: str
    tone: str = ""
    symbol: str = ""


STANDINGS: dict[str, Standing] = {
    State.QUEUED: Standing("Queued", "accent", ICONS["clock"]),
    State.RUNNING: Standing("Running", "accent", ICONS["play"]),
    State.WAITING: Standing("Waiting here", "warn", ICONS["clock"]),
    State.HALTED: Standing("Halted here", "warn", ICONS["halts"]),
    State.FAILED: Standing("Failed here", "bad", ICONS["close"]),
}


@dataclass(frozen=True)
class Shape:
    box: Box
    lit: bool
    href: str = ""
    standing: Standing | None = None
    """In one run."""
    tally: NodeFigures | None = None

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
        """Each with its tone."""
        if self.tally is None:
            return []
        cost = [(formats.usd(self.tally.cost), "")]
        if self.standing:
            return [(self.standing.words, self.standing.tone), *(cost if self.tally.cost else [])]
        if not self.tally.runs:
            return [("Not reached", "")]
        failed = len(self.tally.failed)
        return [(formats.count(len(self.tally.runs), "run"), ""), (f"{failed} failed", "bad" if failed else ""), *cost]


@dataclass(frozen=True)
class Drawing:
    name: str
    steps: Sequence[Step]
    left: int
    width: int
    height: int
    shapes: list[Shape]
    edges: list[tuple[Edge, bool]]
    """Each with whether it is lit. Those that are come last, to lie on top where lines share a stretch."""
    sample: int
    of_one_run: bool = False

    @property
    def axis(self) -> int:
        """Where a box too narrow for it should be centred: on the main line, or on the way that a run went."""
        lit = [shape.box.x + shape.box.width // 2 for shape in self.shapes if shape.lit and shape.standing]
        return self.left + (sum(lit) // len(lit) if lit else 0)

    @property
    def view_box(self) -> str:
        return f"{-self.left} {-MARGIN} {self.width} {self.height}"


def of_version(version: Version) -> Drawing:
    """With figures from its latest real runs."""
    runs = list(version.runs.real().only("version_id", "state", "reason", "path")[:SAMPLE])
    steps = store.read(LoopSpec, version).steps
    drawing = _draw(f"version-{version.pk}", steps, _tallies(steps, runs))

    def linked(shape: Shape) -> Shape:
        called = shape.box.step and shape.box.step.calls()
        return replace(shape, href=reverse("loop", args=[called])) if called else shape

    return replace(drawing, shapes=[linked(shape) for shape in drawing.shapes])


def of_run(run: Run, on_page: Collection[int]) -> Drawing | None:
    """`on_page` are the entries that the timeline shows. None if there is only one step, and so no path to see."""
    steps = store.read(LoopSpec, run.version).steps
    if len(list(every_step(steps))) == 1:
        return None
    tallies = _tallies(steps, [run])
    drawing = _draw(f"run-{run.pk}", steps, tallies)

    def placed(shape: Shape) -> Shape:
        if not shape.tally:
            return shape
        skipped = tallies[f"{shape.box.nodes[0]}/.skipped"]
        href = "#timeline" if shape.lit else ""
        if entry := shape.tally.entry or skipped.entry:
            href = f"#entry-{entry}" if entry in on_page else f"?at={entry}#entry-{entry}"
        return replace(shape, href=href, standing=_standing(run, shape.tally, skipped))

    return replace(drawing, shapes=[placed(shape) for shape in drawing.shapes], of_one_run=True)


def _standing(run: Run, here: NodeFigures, skipped: NodeFigures) -> Standing:
    if here.at:
        return Standing("Stopped here", "warn", ICONS["stop"]) if run.reason == Reason.STOPPED else STANDINGS[run.state]
    if here.failed or here.refused:
        return Standing("Handled failure" if here.failed else "Handled refusal", "warn", ICONS["warning"])
    if here.runs:
        return Standing("Taken", "ok", ICONS["check"])
    if skipped.runs:
        return Standing("Skipped", "", ICONS["chevron"])
    return Standing("Not reached" if run.is_live else "Not taken")


def _tallies(steps: Sequence[Step], runs: Sequence[Run]) -> defaultdict[str, NodeFigures]:
    tallies = by_node(steps, runs)
    tallies[START].runs = {run.pk for run in runs}
    tallies[END].runs = {run.pk for run in runs if run.state == State.SUCCEEDED}
    return tallies


def _draw(name: str, steps: Sequence[Step], found: defaultdict[str, NodeFigures]) -> Drawing:
    runs = found[START].runs
    block = lay_out(steps, FULL_CARD if runs else BARE_CARD)

    def lit(nodes: Sequence[str], leaving: bool = False) -> bool:
        """With no runs to go by, no way is fainter than another."""
        return not runs or any(found[node].runs - (found[node].within if leaving else set()) for node in nodes)

    shapes = [
        Shape(box, lit(box.nodes), tally=found[box.nodes[0]] if runs and box.step else None) for box in block.boxes
    ]
    edges = sorted(((edge, lit(edge.nodes, edge.leaving)) for edge in block.edges), key=lambda pair: pair[1])
    width, height = block.left + block.right + 2 * MARGIN, block.height + 2 * MARGIN
    return Drawing(name, steps, block.left + MARGIN, width, height, shapes, edges, len(runs))
