"""Keeping work from going on by itself when its journal is no longer the whole story."""

from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from loops.alerts.models import Copy
from loops.engine import transitions
from loops.engine.exceptions import Blocked, Halt
from loops.engine.journal import write_off_model_calls
from loops.engine.models import Entry, Pause, Reason, Run, State, WaitsFor
from loops.schedules import slots
from loops.staff.models import SlackMessage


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
    slots.pass_over_due(timezone.now())  # The old console may have fired them.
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
