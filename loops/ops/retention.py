"""Removing the bulky part of old journals. Entries stay, with their names, times, costs and tokens."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from loops.alerts.models import Copy
from loops.code.ledger.models import Evidence
from loops.engine import transitions
from loops.engine.exceptions import Blocked, Halt
from loops.engine.journal import write_off_model_calls
from loops.engine.models import Body, Entry, Pause, Purpose, Reason, Run, State, WaitsFor
from loops.evals.models import Result
from loops.sales.team.models import SlackMessage
from loops.schedules import slots
from rulings.base.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.retention.models import Retention

FEWEST_DAYS, MOST_DAYS = 30, 36_500
BATCH = 500
TURNINGS = ["when", "branch", "check", "call"]  # Notes from which a run's path is drawn, and its checks' verdicts.


def days_kept() -> int | None:
    return Retention.objects.values_list("days", flat=True).first()


@transaction.atomic
def keep_for(by: User, days: int | None) -> None:
    require(by, Role.OWNER, "change how long journals are kept")
    if days is None:
        Retention.objects.all().delete()
    else:
        Retention.objects.update_or_create(pk=1, defaults={"days": _checked(days)})
    log(by, f"set journals to be kept for {f'{days} days' if days else 'ever'}")


def prune(by: User, days: int | None = None, *, dry_run: bool = False) -> int:
    """Gives how many bodies went, or would."""
    require(by, Role.OWNER, "prune journals")
    if days is None and (days := days_kept()) is None:
        raise Refused("Journals are kept for ever.", "Set a number of days in Settings, or give one with --days.")
    bodies = prunable(timezone.now() - timedelta(days=_checked(days)))
    if dry_run:
        return bodies.count()
    pruned = _remove(bodies)
    log(by, f"pruned {pruned:,} journal bodies older than {days} days")
    return pruned


def prune_due() -> int:
    """The scheduler's part."""
    days = days_kept()
    return _remove(prunable(timezone.now() - timedelta(days=days))) if days else 0


def prunable(before: datetime) -> QuerySet[Body]:
    """A family goes by its root, since resuming the root walks the children again."""
    needed = Run.objects.filter(
        Q(pk__in=Evidence.objects.exclude(run=None).values("run"))
        | Q(pk__in=Result.objects.filter(outcome="").exclude(run=None).values("run"))  # Yet to be judged.
        | Q(ended_at=None)
    )
    over = (
        Run.objects.filter(Q(state=State.SUCCEEDED) | Q(purpose__in=[Purpose.REHEARSAL, Purpose.IMPORT]))
        .filter(parent=None, ended_at__lt=before)
        .exclude(pk__in=needed.values(family=Coalesce("root", "pk", output_field=Run._meta.pk)))
    )
    return (
        Body.objects.filter(Q(entry__run__in=over) | Q(entry__run__root__in=over))
        .filter(entry__ruling=None)  # A refused call is the evidence that its ruling's page shows.
        .exclude(entry__kind=Entry.Kind.NOTE, entry__name__in=TURNINGS)
    )


def _remove(bodies: QuerySet[Body]) -> int:
    """A commit for each batch, so that workers never wait long. What is prunable stays so, and needs no lock."""
    removed = last = 0
    while batch := list(bodies.filter(pk__gt=last).order_by("pk").values_list("pk", flat=True)[:BATCH]):
        removed += Body.objects.filter(pk__in=batch).only("pk").delete()[0]
        last = batch[-1]
    return removed


def _checked(days: int) -> int:
    if not FEWEST_DAYS <= days <= MOST_DAYS:
        raise Refused(f"Journals cannot be kept for {days} days.", f"Give from {FEWEST_DAYS} to {MOST_DAYS:,}.")
    return days


# MERGED holding: Keeping work from going on by itself when its journal is no longer the whole story.


def hold_unfinished_work(snapshot: datetime) -> list[int]:
    """After a restore: whatever was due at the snapshot may have been done since. Gives the roots that it halted."""
    when = f"{snapshot:%Y-%m-%d %H:%M} UTC"
    why = (
        f"It was unfinished in the backup of {when}, and may have gone on afterwards. "
        "Check what it did since then before you resume it: a resume makes those calls again."
    )
    unfinished = list(Run.objects.real().live().order_by("-pk"))  # Children first.
    for run in unfinished:
        _return_to_its_pause(run)
    moving = {run.family[0] for run in unfinished if not _only_waits_for_a_person(run)}
    live = [run for run in unfinished if run.family[0] in moving]
    for each in live:
        family = transitions.lock(each.family)
        if (run := family[-1]).is_live:
            write_off_model_calls(family)
            transitions.change(run, epoch=run.epoch + 1, worked_seconds=run.worked(snapshot), claimed_at=None)
            transitions.halt(run, Halt(Reason.STOPPED, why))
        if not each.ancestors:
            transitions.change(run, acknowledged_at=None)
    withdraw_unused_approvals(Run.objects.real())
    Copy.objects.filter(state=Copy.State.WAITING).update(state=Copy.State.UNCONFIRMED)
    SlackMessage.objects.filter(state=SlackMessage.State.DUE).update(state=SlackMessage.State.UNCONFIRMED)
    slots.restart_from(timezone.now())  # The old console may have fired them.
    return sorted(each.pk for each in live if not each.ancestors)


def _return_to_its_pause(run: Run) -> None:
    """A new ruling queues waiting runs to be judged afresh. The call is judged anyway once it is approved."""
    if run.state != State.QUEUED or run.stop_asked_by or not (pause := run.pauses.open().first()):
        return
    others = run.entries.filter(ended_at=None).exclude(pk=pause.entry_id)
    if not others.exists():
        blocked = Blocked(WaitsFor.PERSON, pause.why, pause.deadline)
        blocked.path = pause.entry.path
        transitions.wait(run, blocked)


def _only_waits_for_a_person(run: Run) -> bool:
    """Or for a child, which is judged in its turn. A clock other than a pause's deadline would set it going."""
    if run.state != State.WAITING or run.waits_for not in (WaitsFor.PERSON, WaitsFor.CHILD):
        return False
    return run.wake_at is None or run.pauses.open().filter(deadline=run.wake_at).exists()


def withdraw_unused_approvals(runs: QuerySet[Run]) -> None:
    """A resume then asks again."""
    unused = Pause.objects.filter(run__in=runs, entry__state=Entry.State.WAITING, kind=Pause.Kind.APPROVAL)
    unused.filter(outcome=Pause.Outcome.APPROVED).update(outcome=Pause.Outcome.WITHDRAWN)
