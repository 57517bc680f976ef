"""What is ready, what is done and what would be a cycle. Plain values in, plain values out."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

BLOCKS, REQUIRES, VERIFIES = KINDS = ("blocks", "requires", "verifies")


class Link(NamedTuple):
    source: str
    kind: str
    target: str

    def __str__(self) -> str:
        return " ".join(self)

    @property
    def order(self) -> tuple[str, str]:
        """The end whose work comes first, then the other. A check comes after the work that it verifies."""
        return (self.source, self.target) if self.kind == BLOCKS else (self.target, self.source)


def _sorter(links: Iterable[Link]) -> TopologicalSorter[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for first, then in (link.order for link in links):
        sorter.add(then, first)
    return sorter


def cycle(links: Collection[Link]) -> list[Link]:
    """Return the links of one cycle, if there is any."""
    try:
        _sorter(links).prepare()
    except CycleError as error:
        by_order, path = {link.order: link for link in links}, error.args[1]
        return [by_order[step] for step in pairwise(path)]
    return []


class Graph:
    """What follows from links with no cycle. Only `passed`, the checks that have evidence, can make a goal done."""

    def __init__(self, links: Collection[Link], passed: Collection[str]) -> None:
        self.needs: dict[str, list[str]] = defaultdict(list)
        self.holds_up: dict[str, list[str]] = defaultdict(list)
        self.checks: dict[str, list[str]] = defaultdict(list)
        self.goal_of: dict[str, str] = {}
        for link in links:
            first, then = link.order
            if link.kind == VERIFIES:
                self.checks[first].append(then)
                self.goal_of[then] = first
            elif first not in self.needs[then]:
                self.needs[then].append(first)
                self.holds_up[first].append(then)
        self.done = set(passed)
        for key in _sorter(links).static_order():
            if self.checks[key] and self.done.issuperset([*self.checks[key], *self.needs[key]]):
                self.done.add(key)

    def blockers(self, key: str) -> list[str]:
        """Return what an entry still waits for. A check waits for whatever its goal waits for."""
        return [each for each in self.needs[self.goal_of.get(key, key)] if each not in self.done]

    def is_ready(self, key: str) -> bool:
        return key not in self.done and not self.blockers(key)

    def way_back(self, key: str) -> list[str]:
        """Return the open goals that this one was a detour from, the nearest first."""
        came_from, pending, last = {key: key}, deque([key]), key
        while pending:
            last = pending.popleft()
            for waiting in self.holds_up[last]:
                if waiting not in came_from and waiting not in self.done:
                    came_from[waiting] = last
                    pending.append(waiting)
        way = []
        while last != key:
            way.append(last)
            last = came_from[last]
        return way[::-1]
