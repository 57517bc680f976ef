"""Which queued run a worker takes next. This is the order alone: it reads no database and no clock."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

T = TypeVar("T")

MOST_AHEAD = 10
"""How many released runs of one loop go ahead in a row. A longer stretch takes turns, so it starves no other loop."""


@dataclass(frozen=True)
class Line:
    """The queued runs that differ only in their age, and so go oldest first."""

    lineage: str
    purpose: str
    released: bool
    first: int
    """The id of the oldest."""
    root: int
    """The id of the run at the top of the oldest one's family."""

    @property
    def loop(self) -> str:
        """The loop whose turns these runs use. Children use their root's, so calling loops gains a loop no turns."""
        return self.lineage.partition("/")[0]


def spare_threads(threads: int) -> int:
    """How many more threads a worker keeps for when long runs hold all the others: a quarter, rounded."""
    return (threads + 2) // 4


class Turns:
    """What one worker remembers of whom it has served. Each worker is fair by itself, so workers need not agree."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._lock = threading.Lock()
        self._turn_numbers = count(1)
        self._last_turn: dict[str, int] = {}
        self._released_in_a_row: Counter[str] = Counter()
        self._working: Counter[tuple[str, bool]] = Counter()
        """The runs in this worker's threads, by their loop and whether they were released."""

    @contextmanager
    def taking(self, lines: Collection[Line], claim: Callable[[Line], T | None]) -> Iterator[T | None]:
        """Claim a run from the first line that yields one. It counts as working for as long as the block lasts."""
        untried = set(lines)
        self._forget_stretches_that_ended(lines)
        while line := self._reserve_thread(untried):
            untried.remove(line)
            try:
                if claimed := claim(line):
                    self._note_turn(line)
                    yield claimed
                    return
            finally:
                with self._lock:
                    self._working[line.loop, line.released] -= 1
        yield None

    def _reserve_thread(self, lines: Collection[Line]) -> Line | None:
        with self._lock:
            if self._working.total() >= self.threads:  # Only a spare thread is left, which is for those who have none.
                lines = [line for line in lines if not self._working[line.loop, line.released]]
            if line := min(lines, key=self._rank, default=None):
                self._working[line.loop, line.released] += 1
            return line

    def _rank(self, line: Line) -> tuple[int, ...]:
        """The lowest goes first. The first three parts choose a loop, and the rest choose among that loop's lines."""
        goes_ahead = line.released and self._released_in_a_row[line.loop] < MOST_AHEAD
        threads_held = self._working[line.loop, True] + self._working[line.loop, False]
        last_turn = self._last_turn.get(line.loop, 0)
        return not goes_ahead, threads_held, last_turn, not line.released, line.root, line.first

    def _note_turn(self, line: Line) -> None:
        with self._lock:
            self._last_turn[line.loop] = next(self._turn_numbers)
            self._released_in_a_row[line.loop] += line.released

    def _forget_stretches_that_ended(self, lines: Collection[Line]) -> None:
        with self._lock:
            for loop in self._released_in_a_row.keys() - {line.loop for line in lines if line.released}:
                del self._released_in_a_row[loop]
