"""Who may write to a run: the one worker that holds its current epoch.

Every claim raises the run's epoch, and every write checks it, so a worker that wakes after its run was taken back
changes nothing. Locks are always taken in one order: a lease's `write_lock`, the rows of the run's family
from the root down, the advisory lock of rulings that count, and last the spending meter.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import Error, connection, transaction
from django.utils import timezone

from loops.engine import queue, transitions
from loops.engine.batches import Batch, Premises
from loops.engine.exceptions import LeaseLost
from loops.engine.models import Entry, Run, State
from loops.engine.queue import QUEUED, QueueLine
from rulings.base.database import release_connection, use_own_connection

logger = logging.getLogger(__name__)

EVERY_COLUMN = ", ".join(f'"{field.column}"' for field in Run._meta.fields)
CLAIM = f"""
    UPDATE engine_run SET state = 'running', epoch = epoch + 1, claimed_at = %s, lease_until = %s,
        waits_for = '', wake_at = NULL, detail = ''
    WHERE {{which}} RETURNING {EVERY_COLUMN}"""
WORKABLE = "id = %s AND (state = 'queued' OR state = 'waiting' AND wake_at <= %s)"
FIRST_IN_LINE = f"""
    id = ({QUEUED} AND lineage = %s AND purpose = %s AND released = %s AND id >= %s ORDER BY id LIMIT 1{{lock}})"""
RENEW = """UPDATE engine_run SET lease_until = %s
    WHERE id IN (SELECT id FROM engine_run WHERE id = %s AND epoch = %s AND state = 'running'{lock})"""

LOOK_EVERY = 0.25  # Seconds. This is how soon a stop is noticed.

_held: "set[Lease]" = set()
_changing = threading.Lock()
_beating = False


@dataclass(eq=False)
class Lease:
    """The right to write to one run, and the writes that are waiting to be committed under it."""

    run: Run
    """The run as it was when it was claimed."""
    family: list[Run]
    """The run's ancestors and the run itself as the worker last saw them, with what it has added since."""
    interrupted: threading.Event = field(default_factory=threading.Event)
    """It is set once calls in flight are no longer wanted: at a stop, the time limit, or the loss of this lease."""
    writing: "threading.RLock" = field(default_factory=threading.RLock)
    """The branches of a walk share the lease, and this lock guards `family` and the fields below."""
    in_transaction: bool = False
    """The thread that holds `write_lock` has the family locked in a transaction."""
    borrowed: bool = False
    """Nothing was claimed. The right to write is the caller's lock on the family, so it holds even for an ended run."""
    batch: Batch = field(default_factory=Batch)
    lost: list[Entry] = field(default_factory=list)
    """The changes to these entries came after the lease had gone."""

    @classmethod
    def over_locked(cls, *family: Run) -> "Lease":
        """Return a lease on the last run of a family that the caller has locked, good until that transaction ends."""
        return cls(family[-1], list(family), in_transaction=True, borrowed=True)

    def is_held(self, run: Run) -> bool:
        """Return whether the lease still stands, given the run as it is under its lock."""
        return (run.epoch, run.state) == (self.run.epoch, State.RUNNING)

    @staticmethod
    def renew_or_interrupt(held: "Sequence[Lease]") -> None:
        """Renew these leases, which are all of this class, and interrupt those that are lost or should stop."""
        _renew_or_interrupt(held)

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """Keep the walk's other branches from writing meanwhile."""
        if not self.writing.acquire(blocking=False):
            release_connection()  # Branches queue here and not on the row's lock, where each would tie up a connection.
            self.writing.acquire()
        try:
            yield
        finally:
            self.writing.release()

    def commit(self, premises: Premises | None = None) -> bool:
        """Write the batch, which is emptied whatever comes of it. The caller must hold `write_lock`."""
        batch, self.batch = self.batch, Batch()
        if self.borrowed:
            return batch.commit(self.run, premises=premises, locked=True)
        return batch.commit(self.family[-1], timezone.now() + lease_length(), premises)

    def flush(self) -> None:
        """Write the batch, or raise `LeaseLost`."""
        with self.write_lock():
            if (batch := self.batch) and not self.commit():
                self.lost += [change.entry for change in batch.changes.values()]
                raise LeaseLost(self.run.pk)


def lease_length() -> timedelta:
    return timedelta(seconds=settings.LOOPCOURT_LEASE_SECONDS)


def claim(run_id: int) -> Lease | None:
    """Take this run out of turn. Return None if it cannot move, another worker has it, or its loop is at its limit."""
    return _claim(queue.concurrency_limit(run_id), WORKABLE, run_id, _in_sql(timezone.now()))


def claim_from(line: QueueLine) -> Lease | None:
    """Take the oldest run of a line, if it has one left. Workers that race get one each, and none waits for another."""
    oldest = FIRST_IN_LINE.format(lock=_skipping_locked())
    return _claim(queue.concurrency_limit(line.first), oldest, line.lineage, line.purpose, line.released, line.first)


def _claim(limit: queue.ConcurrencyLimit | None, which: str, *parameters: Any) -> Lease | None:
    def lease() -> Lease | None:
        now = timezone.now()
        claimed = Run.objects.raw(CLAIM.format(which=which), [_in_sql(now), _in_sql(now + lease_length()), *parameters])
        return next((Lease(run, [copy(run)]) for run in claimed), None)

    if limit is None:
        return lease()
    if limit.is_reached():  # Asked first without the lock, which on SQLite would hold up every writer.
        return None
    with transaction.atomic():
        limit.lock()
        return None if limit.is_reached() else lease()


def _in_sql(moment: datetime) -> Any:
    return connection.ops.adapt_datetimefield_value(moment)


def _skipping_locked() -> str:
    return " FOR NO KEY UPDATE SKIP LOCKED" if connection.vendor == "postgresql" else ""


@contextmanager
def holding(lease: Lease) -> Iterator[list[Run]]:
    """Lock the run and its ancestors in a transaction, and yield them fresh, root first. Or raise `LeaseLost`."""
    with lease.write_lock():
        lease.flush()
        if lease.in_transaction:
            yield lease.family
            return
        with transaction.atomic():
            family = transitions.lock(lease.run.family)
            if not lease.is_held(family[-1]):
                raise LeaseLost(lease.run.pk)
            family[-1].loop, family[-1].version = lease.run.loop, lease.run.version
            lease.in_transaction, lease.family = True, family
            try:
                yield family
            finally:
                lease.in_transaction = False
                lease.batch = Batch()  # What a rolled back block left unwritten must stay so.


@contextmanager
def heartbeat(lease: Lease) -> Iterator[None]:
    """Renew the lease during the block, and interrupt it if its run should stop. One thread serves the process."""
    global _beating
    with _changing:
        _held.add(lease)
        if not _beating:
            _beating = True
            threading.Thread(target=_beat_while_needed, name="heartbeat", daemon=True).start()
    try:
        yield
    finally:
        with _changing:
            _held.discard(lease)


def _beat_while_needed() -> None:
    global _beating
    use_own_connection()
    while True:
        time.sleep(min(LOOK_EVERY, lease_length().total_seconds() / 4))
        with _changing:
            held = list(_held)
            if not held:
                _beating = False
                break
        try:
            for kind in {type(lease) for lease in held}:
                kind.renew_or_interrupt([lease for lease in held if type(lease) is kind])
        except Error as error:
            logger.warning("Could not renew leases, and will try again: %s", error)
            connection.close()
    connection.close()


def _renew_or_interrupt(held: Sequence[Lease]) -> None:
    now = timezone.now()
    runs = Run.objects.filter(state=State.RUNNING).defer("input", "output").in_bulk([lease.run.pk for lease in held])
    for lease in held:
        run = runs.get(lease.run.pk)
        if run is None or run.epoch != lease.run.epoch:
            lease.interrupted.set()
            continue
        if run.stop_asked_by or run.worked(now) >= run.limits.minutes * 60:
            lease.interrupted.set()
        if run.lease_until and run.lease_until - timezone.now() < lease_length() * 2 / 3:
            _renew(run)


def _renew(run: Run) -> None:
    """Extend a lease in one statement, so that a process cannot freeze with the lock.

    A locked row is skipped, so that one busy run cannot cost the others their leases. Its own writes renew that one.
    """
    with connection.cursor() as cursor:
        until = _in_sql(timezone.now() + lease_length())
        cursor.execute(RENEW.format(lock=_skipping_locked()), [until, run.pk, run.epoch])
