"""The queue: telling workers to look at it, and choosing which run goes next.

The runs' rows are the queue, and a message names none of them. So one message serves for any number of runs, and a
lost, doubled or late one changes nothing.
"""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TypeVar

from django.db import connection, transaction

from loops.engine.models import Run, State
from rulings.base import formats
from rulings.base.database import advisory_lock
from rulings.base.prepared import execute

logger = logging.getLogger(__name__)
T = TypeVar("T")

REST_AFTER_FAILURE = 5  # Seconds. A broker that hangs would otherwise hold up every request that queues a run.

sender: Callable[[], object] | None = None
"""This process's way to reach a broker. Without one, the scheduler tells the workers on its next tick."""

_resting_until: dict[Callable[[], object], float] = {}

MOST_AHEAD = 10
"""The most released runs of one loop that go ahead in a row. After that they take turns, and starve no other loop."""

# The condition of the index `run_by_line`, spelt so that no other index fits it. A queue fills faster than statistics
# follow, and PostgreSQL would then choose an index on `state` and sort the whole queue to find one run.
QUEUED = "SELECT id FROM engine_run WHERE LOWER(state) = 'queued'"
FIRST = "ORDER BY lineage, purpose, released, id LIMIT 1"
# This hops through that index from the head of one line to the head of the next, so its cost depends on the number of
# lines and not on their length. GROUP BY, a join, or one comparison of all three columns may each read every run.
HEADS = f"""
    WITH RECURSIVE head(id) AS (
        SELECT ({QUEUED} {FIRST})
        UNION ALL
        SELECT (
            SELECT COALESCE(
                ({QUEUED} AND lineage = seen.lineage AND purpose = seen.purpose AND released > seen.released {FIRST}),
                ({QUEUED} AND lineage = seen.lineage AND purpose > seen.purpose {FIRST}),
                ({QUEUED} AND lineage > seen.lineage {FIRST}))
            FROM engine_run seen WHERE seen.id = head.id)
        FROM head WHERE id IS NOT NULL)
    SELECT
        (SELECT lineage FROM engine_run WHERE id = head.id),
        (SELECT purpose FROM engine_run WHERE id = head.id),
        (SELECT released FROM engine_run WHERE id = head.id),
        id,
        (SELECT COALESCE(root_id, id) FROM engine_run WHERE id = head.id)
    FROM head WHERE id IS NOT NULL"""
CURRENT_DEFINITION = """
    SELECT definition.id, version.data FROM engine_run run
    JOIN engine_definition definition ON definition.id = run.loop_id
    JOIN engine_version version ON version.id = definition.current_id
    WHERE run.id = %s AND run.purpose = 'real'"""
# A process that froze with these locks would hold up every other, and the scheduler that should take its runs back.
# So the server ends the transaction if it falls silent for as long as a lease lasts.
END_IF_SILENT = "set_config('idle_in_transaction_session_timeout', %s, true)"
SHORTEST_SILENCE = 5  # Seconds.


def announce() -> None:
    """Have a worker look at the queue, once the current transaction has committed."""
    if sender:
        transaction.on_commit(partial(_send, sender))


def _send(send: Callable[[], object]) -> None:
    if time.monotonic() < _resting_until.get(send, 0):
        return
    try:
        send()
    except Exception as error:
        _resting_until[send] = time.monotonic() + REST_AFTER_FAILURE
        logger.warning("Could not tell a worker that runs are queued, so the scheduler will: %s", error)


@dataclass(frozen=True)
class QueueLine:
    """The queued runs that differ only in their age, and so go oldest first."""

    lineage: str
    purpose: str
    released: bool
    first: int
    """The id of the oldest run."""
    root: int
    """The id of the run at the top of the oldest one's family."""

    @property
    def loop(self) -> str:
        """The loop whose turns these runs use. Children use their root's, so calling loops gains a loop no turns."""
        return self.lineage.partition("/")[0]


def waiting_lines() -> list[QueueLine]:
    """Return every line that has a run in it."""
    return [QueueLine(*row) for row in execute(HEADS)]


def spare_threads(threads: int) -> int:
    """Return how many more threads a worker keeps for when long runs hold all the others: a quarter, rounded."""
    return (threads + 2) // 4


class FairOrder:
    """One worker's memory of whom it has served. Each worker is fair by itself, so workers need not agree."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._lock = threading.Lock()
        self._turn_numbers = count(1)
        self._last_turn: dict[str, int] = {}
        self._released_in_a_row: Counter[str] = Counter()
        self._working: Counter[tuple[str, bool]] = Counter()
        """The runs in this worker's threads, by their loop and whether they were released."""

    @contextmanager
    def taking(self, lines: Collection[QueueLine], claim: Callable[[QueueLine], T | None]) -> Iterator[T | None]:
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

    def _reserve_thread(self, lines: Collection[QueueLine]) -> QueueLine | None:
        with self._lock:
            if self._working.total() >= self.threads:  # Only a spare thread is left, which is for those who have none.
                lines = [line for line in lines if not self._working[line.loop, line.released]]
            if line := min(lines, key=self._rank, default=None):
                self._working[line.loop, line.released] += 1
            return line

    def _rank(self, line: QueueLine) -> tuple[int, ...]:
        """Rank a line, the lowest first. Three parts choose a loop, and the rest choose among that loop's lines."""
        goes_ahead = line.released and self._released_in_a_row[line.loop] < MOST_AHEAD
        threads_held = self._working[line.loop, True] + self._working[line.loop, False]
        last_turn = self._last_turn.get(line.loop, 0)
        return not goes_ahead, threads_held, last_turn, not line.released, line.root, line.first

    def _note_turn(self, line: QueueLine) -> None:
        with self._lock:
            self._last_turn[line.loop] = next(self._turn_numbers)
            self._released_in_a_row[line.loop] += line.released

    def _forget_stretches_that_ended(self, lines: Collection[QueueLine]) -> None:
        with self._lock:
            for loop in self._released_in_a_row.keys() - {line.loop for line in lines if line.released}:
                del self._released_in_a_row[loop]


@dataclass(frozen=True)
class ConcurrencyLimit:
    """The most runs of one loop that may work at once.

    Only a run that holds a lease counts. One that waits, as for a loop that it called, has given its place back, so the
    limit cannot deadlock a family. Rehearsals have no effects, and neither count nor are held.
    """

    loop: int
    most: int

    def __str__(self) -> str:
        return f"Its loop works at most {formats.count(self.most, 'run')} at once."

    def is_reached(self) -> bool:
        # Asked for the one loop, a database may read that loop's whole history.
        working = execute("SELECT loop_id FROM engine_run WHERE state = 'running' AND purpose = 'real'")
        return working.count((self.loop,)) >= self.most

    def lock(self) -> None:
        """Let no other worker count or claim this loop's runs until the transaction ends."""
        if connection.vendor == "postgresql":
            execute(f"SELECT {END_IF_SILENT}", [f"{SHORTEST_SILENCE}s"])
        advisory_lock(f"concurrency:{self.loop}")


def concurrency_limit(run_id: int) -> ConcurrencyLimit | None:
    """Return the limit on the run's loop. It is the current version's, so that a change reaches queued runs."""
    for loop, definition in execute(CURRENT_DEFINITION, [run_id]):
        if most := json.loads(definition).get("concurrency"):
            return ConcurrencyLimit(loop, most)
    return None


def holding_back(run: Run) -> ConcurrencyLimit | None:
    """Return the limit that keeps this run in the queue, if one does."""
    limit = concurrency_limit(run.pk) if run.state == State.QUEUED else None
    return limit if limit and limit.is_reached() else None
