"""Advancing a run as far as it can go, and taking back the runs of workers that are gone."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial

from django.db import Error, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from loops.engine import leases, store, transitions
from loops.engine.exceptions import Blocked, Failure, Halt, LeaseLost
from loops.engine.journal import write_off_model_calls
from loops.engine.leases import Lease
from loops.engine.loop_spec import LoopSpec, walk_steps
from loops.engine.models import Entry, Run, State, WaitsFor
from loops.engine.models.journal import RELAYED
from loops.engine.queue import FairOrder, announce, waiting_lines
from loops.engine.run_context import working_for
from loops.engine.walk import Walk, draining
from rulings import outages
from rulings.base import progress
from rulings.base.database import probes_with_rows

logger = logging.getLogger(__name__)

MOST_RECLAIMS = 3
LOOK_AGAIN = 0.25  # Seconds.


def work_next_run(order: FairOrder, *, wake_another: bool = False) -> int | None:
    """Work the run whose turn it is and return its id, or None if the queue holds nothing for this thread."""
    with order.taking(waiting_lines(), leases.claim_from) as lease:
        if lease is None:
            return None
        if wake_another:
            announce()
        work(lease)
        return lease.run.pk


def work_queue(order: FairOrder) -> None:
    """Work until the queue is empty. On finding work, pass the message on so that one more thread starts."""
    is_first = True
    while not draining.is_set() and work_next_run(order, wake_another=is_first):
        is_first = False


def advance(run_id: int) -> bool:
    """Work this run out of turn. Return False if it was not there for the taking."""
    if lease := leases.claim(run_id):
        work(lease)
    return lease is not None


def work(lease: Lease) -> None:
    """Walk the run until it ends or waits. If the database fails, that is raised and the run stays as it was."""
    with working_for(lease.run.pk):
        _work(lease)


def _work(lease: Lease) -> None:
    try:
        with leases.heartbeat(lease):
            finish = _walk(lease)
            with leases.holding(lease) as family:
                if family[-1].reserved_tokens:
                    write_off_model_calls(family)
                finish(family[-1])
        logger.info("Run %s of %s: %s.", lease.run.pk, lease.run.lineage, family[-1].reason or family[-1].state)
        if family[-1].waits_for != WaitsFor.MONEY:
            transitions.wake_runs_short_of_money()
    except LeaseLost:
        logger.warning("Run %s was reclaimed while this worker held it.", lease.run.pk)
    except Error as error:
        error.add_note(f"Run {lease.run.pk} keeps what it had finished, and a worker takes it up once that is mended.")
        raise


def _walk(lease: Lease) -> Callable[[Run], None]:
    """Walk the run, and return the change of state that ends this lease."""
    try:
        output = walk_steps(store.read(LoopSpec, lease.run.version).steps, Walk(lease).start())
    except Blocked as blocked:
        return partial(transitions.wait, blocked=blocked)
    except Halt as halt:
        return partial(transitions.halt, why=halt)
    except Failure as failure:
        return partial(transitions.fail, why=failure)
    except Exception as error:
        if isinstance(error, LeaseLost) or outages.advice(error):
            raise
        logger.exception("Run %s met a fault in Loopcourt.", lease.run.pk)
        why = f"Loopcourt met a fault of its own ({type(error).__name__}: {error}). The worker's log has the traceback."
        return partial(transitions.fail, why=Failure(why))
    return partial(transitions.succeed, output=output)


def expired_runs(now: datetime) -> QuerySet[Run]:
    return Run.objects.worked_here().filter(state=State.RUNNING, lease_until__lt=now)


def due_runs(now: datetime) -> QuerySet[Run]:
    return Run.objects.workable(now)


def runs_to_wake(now: datetime) -> QuerySet[Run]:
    return Run.objects.filter(state=State.WAITING, wake_at__lte=now)


def reclaim_expired() -> None:
    """Take back the runs whose workers have stopped renewing their leases."""
    for candidate in expired_runs(timezone.now()).only("ancestors"):
        with transaction.atomic():
            family = transitions.lock(candidate.family)
            run = family[-1]
            if run.state == State.RUNNING and run.lease_until and run.lease_until < timezone.now():
                _reclaim(family, last_seen=run.lease_until - leases.lease_length())


def _reclaim(family: list[Run], last_seen: datetime) -> None:
    run = family[-1]
    write_off_model_calls(family)
    relayed = run.entries.filter(path__contains=RELAYED)  # A coding CLI ends with its worker.
    relayed.filter(state=Entry.State.STARTED).update(state=Entry.State.UNKNOWN, remark="The worker was lost.")
    run.pauses.open().filter(entry__in=relayed).withdraw()
    worked = run.worked(last_seen)
    transitions.change(run, epoch=run.epoch + 1, reclaims=run.reclaims + 1, claimed_at=None, worked_seconds=worked)
    transitions.note_event(run, "reclaimed", "Its worker stopped answering, so the run was taken back.")
    if run.reclaims < MOST_RECLAIMS:
        transitions.enqueue(run)
    else:
        fix = "Look in the worker's log for a failing database or disk, or a tool that kills the process."
        transitions.fail(run, Failure(f"Its worker was lost {MOST_RECLAIMS} times with no progress. {fix}"))


def announce_due() -> None:
    """Queue the runs whose time has come, and have a worker look in case a message was lost."""
    transitions.wake(runs_to_wake(timezone.now()))


def work_family(root: int) -> None:
    """Work a run and the loops that it calls in this thread, for as long as any of them can move.

    One that its loop's limit holds back is waited for. A worker may then get to it first, and is waited for too.
    """
    family = Run.objects.filter(Q(pk=root) | Q(root=root))
    was_held = False
    while not draining.is_set():
        workable = list(family.workable(timezone.now()).only("released"))
        if any(advance(run.pk) for run in workable):
            continue
        if workable:  # Asking the limit again would miss a place that came free just after it turned these away.
            was_held, held = True, workable[0]
            progress.report(f"{held} waits for its turn")
            if not held.released:  # Somebody is watching, who should not wait for the loop's whole backlog.
                family.filter(pk=held.pk, state=State.QUEUED).update(released=True)
        elif not (was_held and family.filter(state__in=[State.QUEUED, State.RUNNING]).exists()):
            return
        time.sleep(LOOK_AGAIN)
        reclaim_expired()


def work_until_idle() -> list[int]:
    """Work in this thread until nothing can be taken, and return the ids of the runs that moved."""
    advanced: dict[int, None] = {}
    order = FairOrder()
    transitions.wake_runs_short_of_money()
    while not draining.is_set():
        due = probes_with_rows(expired_runs, runs_to_wake)
        if expired_runs in due:
            reclaim_expired()
        if runs_to_wake in due:
            announce_due()
        if not (run_id := work_next_run(order)):
            break
        advanced[run_id] = None
    return list(advanced)
