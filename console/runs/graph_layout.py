"""Where everything in a loop's drawing goes, in CSS pixels. It reads from the top down."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from typing import Literal

from console.web.display import one_line
from loops.engine.loop_spec import Step
from loops.engine.steps.flow import BranchStep
from loops.engine.steps.repeat import RepeatStep

CARD_WIDTH = 216
GAP = 24
HALF = GAP // 2
LANE = 16  # Between a block and a line or frame that goes round it.
LABEL_HEIGHT = 22
LETTER = 7.3  # The width of one in a label, which is set in a monospaced face.
LONGEST_LABEL = 26
STEP_OUTPUT = re.compile(r"\bsteps\.(\w+)\.output\b")
START, END = ".start", ".end"
CORNER = 8

Point = tuple[int, int]


@dataclass(frozen=True)
class Box:
    shape: Literal["card", "frame", "label", "check", "end"]
    x: int
    y: int
    width: int
    height: int
    nodes: tuple[str, ...]
    """The box was reached if any of these nodes was. See `loops.engine.statistics.Visit`."""
    text: str = ""
    step: Step | None = None


@dataclass(frozen=True)
class Edge:
    points: tuple[Point, ...]
    nodes: tuple[str, ...]
    arrow: bool = False
    leaving: bool = False
    """Whether the edge leads out of its nodes, so that a run which is still inside them has not followed it."""

    @property
    def path(self) -> str:
        """SVG path data, with rounded corners, and an arrowhead if it has one."""
        points = [point for point, _ in groupby(self.points)]
        moves = ["M{} {}".format(*points[0])]
        for before, corner, after in zip(points, points[1:], points[2:], strict=False):
            moves.append("L{} {}Q{} {} {} {}".format(*_towards(corner, before), *corner, *_towards(corner, after)))
        moves.append("L{} {}".format(*points[-1]))
        if self.arrow:
            moves.append("m-4 -6l4 5l4 -5" if points[-2][0] == points[-1][0] else "m-7 -4l5 4l-5 4")
        return "".join(moves)


def _towards(start: Point, end: Point) -> Point:
    """Return the point where a corner's curve ends. It is never past half way, where the next corner may begin."""
    x, y = (a + max(-CORNER, min(CORNER, int((b - a) / 2))) for a, b in zip(start, end, strict=True))
    return x, y


@dataclass(frozen=True)
class Block:
    """Boxes and edges that are moved and stacked as one. A block is entered at (0, 0) and left at (0, height)."""

    height: int
    boxes: tuple[Box, ...] = ()
    edges: tuple[Edge, ...] = ()

    @property
    def left(self) -> int:
        return -min(self._across)

    @property
    def right(self) -> int:
        return max(self._across)

    @property
    def _across(self) -> list[int]:
        sides = [x for box in self.boxes for x in (box.x, box.x + box.width)]
        return [0, *sides, *(x for edge in self.edges for x, _ in edge.points)]

    def moved(self, right: int, down: int) -> "Block":
        return Block(
            self.height + down,
            tuple(replace(box, x=box.x + right, y=box.y + down) for box in self.boxes),
            tuple(replace(edge, points=tuple((x + right, y + down) for x, y in edge.points)) for edge in self.edges),
        )


def overlay(*blocks: Block) -> Block:
    return Block(
        max(block.height for block in blocks),
        tuple(box for block in blocks for box in block.boxes),
        tuple(edge for block in blocks for edge in block.edges),
    )


def stack(*blocks: Block) -> Block:
    tops = accumulate((block.height for block in blocks), initial=0)
    return overlay(Block(0), *(block.moved(0, top) for block, top in zip(blocks, tops, strict=False)))


def route(nodes: tuple[str, ...], *points: Point, arrow: bool = False, leaving: bool = False) -> Block:
    return Block(max(y for _, y in points), edges=(Edge(points, nodes, arrow, leaving),))


def lay_out(steps: Sequence[Step], card_height: int) -> Block:
    return stack(
        _label("start", (START,), "end"),
        _Layout(card_height).sequence(steps, ""),
        route((END,), (0, 0), (0, GAP), arrow=True),
        _label("end", (END,), "end"),
    )


def caption(text: str) -> str:
    """Shorten a label for drawing, so that `steps.find.output.total` reads `find.total`. Its tooltip has the whole."""
    return one_line(STEP_OUTPUT.sub(r"\1", text), LONGEST_LABEL)


def _label(text: str, nodes: tuple[str, ...], shape: Literal["label", "check", "end"] = "label") -> Block:
    half = round(len(caption(text)) * LETTER / 2) + (9 if shape == "label" else 14)
    return Block(LABEL_HEIGHT, (Box(shape, -half, 0, 2 * half, LABEL_HEIGHT, nodes, text),))


@dataclass(frozen=True)
class _Layout:
    card_height: int

    def sequence(self, steps: Sequence[Step], prefix: str) -> Block:
        return stack(*(self._step(step, prefix + step.id) for step in steps))

    def _step(self, step: Step, node: str) -> Block:
        body = stack(route((node,), (0, 0), (0, GAP), arrow=True), self._body(step, node))
        if not step.when:
            return body
        skipped = f"{node}/.skipped"
        condition = _label(f"if {step.when}", (node, skipped))
        guarded = stack(condition, body, route((node,), (0, 0), (0, GAP), leaving=True))
        lane, top, bottom = guarded.right + LANE, LABEL_HEIGHT // 2, guarded.height - HALF
        past = (condition.right, top), (lane, top), (lane, bottom), (0, bottom), (0, guarded.height)
        return stack(route((node, skipped), (0, 0), (0, GAP)), overlay(guarded, route((skipped,), *past)))

    def _body(self, step: Step, node: str) -> Block:
        box = Box("card", -CARD_WIDTH // 2, 0, CARD_WIDTH, self.card_height, (node,), step.id, step)
        card = Block(self.card_height, (box,))
        if step.forks:
            return stack(card, self._fork(step, node))
        if isinstance(step, RepeatStep):
            return self._repeat(card, step, node)
        if inner := [each for part in step.parts().values() for each in part]:
            out = route((node,), (0, 0), (0, LANE), leaving=True)
            return self._framed(stack(card, self.sequence(inner, f"{node}/"), out), node)
        return card

    def _framed(self, inside: Block, node: str) -> Block:
        """Put a frame round a block. It hangs from the middle of the step's own card."""
        top, left = self.card_height // 2, inside.left + LANE
        frame = Box("frame", -left, top, left + inside.right + LANE, inside.height - top, (node,))
        return overlay(Block(0, (frame,)), inside)

    def _fork(self, step: Step, node: str) -> Block:
        labels = {way: way for way in step.parts()}
        if isinstance(step, BranchStep):
            labels |= {way.id: f"{way.id}: {way.when}" for way in step.branch if way.when}
            if step.branch[-1].when:
                labels[".otherwise"] = "otherwise"
        ways = {
            f"{node}/{way}": stack(_label(text, (f"{node}/{way}",)), self.sequence(steps, f"{node}/{way}/"))
            for way, text in labels.items()
            for steps in [step.parts().get(way, [])]
        }
        places = list(accumulate((one.right + GAP + next.left for one, next in pairwise(ways.values())), initial=0))
        middle = (places[len(places) // 2] + places[(len(places) - 1) // 2]) // 2
        join = GAP + max(way.height for way in ways.values()) + LANE
        blocks = []
        for (name, way), x in zip(ways.items(), (place - middle for place in places), strict=True):
            blocks += [
                route((name,), (0, 0), (0, HALF), (x, HALF), (x, GAP)),
                way.moved(x, GAP),
                route((name,), (x, GAP + way.height), (x, join), (0, join), (0, join + HALF), leaving=True),
            ]
        return overlay(*blocks)

    def _repeat(self, card: Block, step: RepeatStep, node: str) -> Block:
        check, again, verified, cap = ((f"{node}/.{way}",) for way in ("check", "again", "verified", "attempt_cap"))
        gate = _label("check", check, "check")
        attempt = stack(
            card,
            route((node,), (0, 0), (0, HALF)),
            self.sequence([*step.repeat.steps, *(step.repeat.verify or [])], f"{node}/"),
            route(check, (0, 0), (0, GAP), arrow=True),
            gate,
        )
        level, lane, top = attempt.height - LABEL_HEIGHT // 2, -attempt.left - LANE, card.height + LANE
        frame = self._framed(
            overlay(
                attempt,
                route(again, (-gate.left, level), (lane, level), (lane, top), (0, top), arrow=True),
                _label("again", again).moved((lane - gate.left) // 2, attempt.height - LABEL_HEIGHT),
                Block(attempt.height + LANE),
            ),
            node,
        )

        escalate = step.repeat.escalate or []
        gave_up = (*cap, *(f"{node}/{each.id}" for each in escalate))
        failing = stack(
            _label("out of attempts", gave_up),
            self.sequence(escalate, f"{node}/"),
            route(cap, (0, 0), (0, GAP), arrow=True),
            _label("attempt_cap", cap, "end"),
        )
        passing, below = _label("verified", verified), frame.height + HALF
        aside = passing.right + HALF + failing.left
        return overlay(
            frame,
            route(verified, (0, attempt.height), (0, below + failing.height)),
            passing.moved(0, below),
            route(gave_up, (gate.right, level), (aside, level), (aside, below)),
            failing.moved(aside, below),
        )
