"""Who may write to a run: the one worker that holds its current epoch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from loops.engine import concurrency, rows, transitions
from loops.engine.batches import Batch, Premises
from loops.engine.exits import LeaseLost
from loops.engine.models import Entry, Run, State
from loops.engine.turns import Line
from rulings.connections import release_connection


@dataclass(eq=False)
class Lease:
    """The right to write to one run, and the writes that are waiting to be committed under it."""

    run: Run
    """This is the run as it was when it was claimed."""
    family: list[Run]
    """These are its ancestors and itself as the worker last saw them, with what it has added since."""
    interrupted: threading.Event = field(default_factory=threading.Event)
    """It is set once calls in flight are no longer wanted: at a stop, the time limit, or the loss of this lease."""
    writing: "threading.RLock" = field(default_factory=threading.RLock)
    """The branches of a walk share the lease, and this lock guards `family` and the fields below."""
    is_held: bool = False
    """The thread whose turn it is has the family locked in a transaction."""
    batch: Batch = field(default_factory=Batch)
    lost: list[Entry] = field(default_factory=list)
    """The changes to these entries came after the lease had gone."""

    @classmethod
    def over_locked(cls, run: Run) -> "Lease":
        """Return a lease on a root run that the caller has locked, which is good until that transaction ends."""
        return cls(run, [run], is_held=True)

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """Keep the walk's other branches from writing meanwhile."""
        if not self.writing.acquire(blocking=False):
            release_connection()  # Branches queue here and not on the row's lock, where each would tie up a connection.
            self.writing.acquire()
        try:
            yield
        finally:
            self.writing.release()

    def commit(self, premises: Premises | None = None) -> bool:
        """Write the batch, which is emptied whatever comes of it. The caller must be `in_turn`."""
        batch, self.batch = self.batch, Batch()
        return batch.commit(self.family[-1], timezone.now() + length(), premises)

    def flush(self) -> None:
        """Write the batch, or raise `LeaseLost`."""
        with self.in_turn():
            if (batch := self.batch) and not self.commit():
                self.lost += [change.entry for change in batch.changes.values()]
                raise LeaseLost(self.run.pk)


def length() -> timedelta:
    return timedelta(seconds=settings.LOOPCOURT_LEASE_SECONDS)


def claim(run_id: int) -> Lease | None:
    """Take this run out of turn. None if it cannot move, another worker has it, or its loop is at its limit."""
    return _claim_within(concurrency.limit_on(run_id), partial(rows.claimed, run_id))


def claim_from(line: Line) -> Lease | None:
    """Take the oldest run of a line. None if other workers have emptied it, or its loop is at its limit."""
    return _claim_within(concurrency.limit_on(line.first), partial(rows.claimed_from, line))


def _claim_within(limit: concurrency.Limit | None, take: Callable[[datetime, datetime], Run | None]) -> Lease | None:
    def lease() -> Lease | None:
        now = timezone.now()
        run = take(now, now + length())
        return Lease(run, [copy(run)]) if run else None

    if limit is None:
        return lease()
    if limit.is_reached():  # Asked first without the lock, which on SQLite would hold up every writer.
        return None
    with transaction.atomic():
        limit.lock()
        return None if limit.is_reached() else lease()


def needs_renewing(run: Run) -> bool:
    return run.lease_until is not None and run.lease_until - timezone.now() < length() * 2 / 3


def renew(lease: Lease) -> None:
    """Skips a locked row, so that one busy run cannot cost the others their leases. Its own writes renew that one."""
    rows.renew(lease.run.pk, lease.run.epoch, timezone.now() + length())


@contextmanager
def holding(lease: Lease) -> Iterator[list[Run]]:
    """Open a transaction that only the lease's holder can, and yield the run, locked and fresh, after its ancestors."""
    with lease.in_turn():
        lease.flush()
        if lease.is_held:
            yield lease.family
            return
        with transaction.atomic():
            family = transitions.lock(lease.run.family)
            if (family[-1].epoch, family[-1].state) != (lease.run.epoch, State.RUNNING):
                raise LeaseLost(lease.run.pk)
            family[-1].loop, family[-1].version = lease.run.loop, lease.run.version
            lease.is_held, lease.family = True, family
            try:
                yield family
            finally:
                lease.is_held, lease.batch = False, Batch()  # What a rolled back block left unwritten must stay so.
