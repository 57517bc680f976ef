"""Boxes and the lines between them, in blocks that can be moved and stacked. Everything is in CSS pixels."""

from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Literal

from loops.engine.steps.base import Step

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
    """It was reached if any of these was. See `loops.engine.statistics.Visit`."""
    text: str = ""
    step: Step | None = None


@dataclass(frozen=True)
class Edge:
    points: tuple[Point, ...]
    nodes: tuple[str, ...]
    arrow: bool = False
    leaving: bool = False
    """It is followed on the way out of its nodes, so not by a run that is still inside them."""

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
    """Never past half way, where the next corner may begin."""
    x, y = (a + max(-CORNER, min(CORNER, int((b - a) / 2))) for a, b in zip(start, end, strict=True))
    return x, y


@dataclass(frozen=True)
class Block:
    """It is entered at (0, 0) and left at (0, height)."""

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
