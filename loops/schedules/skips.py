"""Slots that did not start. Those that nobody intended are notices until an operator dismisses them."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from loops.engine.models import Definition, Run
from loops.schedules.models import INTENDED, Cause, Skip
from rulings import notices
from rulings.connections import take_turns
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User


def record(
    loop: Definition, slots: Sequence[datetime], cause: Cause, detail: str = "", *, awaits_run: bool = False
) -> None:
    if slots:
        latest = {"last_at": slots[-1], "detail": detail, "awaits_run": awaits_run}
        if not loop.skips.filter(cause=cause, dismissed_at=None).update(count=F("count") + len(slots), **latest):
            loop.skips.create(cause=cause, count=len(slots), first_at=slots[0], **latest)


def promise_run(loop: Definition, when: str) -> None:
    """Say what the run that is held for these slots waits for."""
    sentence = f"One run makes up for them when {when}."
    loop.skips.filter(awaits_run=True).exclude(detail=sentence).update(detail=sentence)


def note_run(run: Run) -> None:
    run.loop.skips.filter(awaits_run=True).update(awaits_run=False, detail=f"Run {run.pk} started in their place.")


def withdraw_promise(loop: Definition, why: str) -> None:
    loop.skips.filter(awaits_run=True).update(awaits_run=False, detail=f"No run started in their place: {why}.")


@notices.only_if(lambda now: Skip.objects.filter(dismissed_at=None).exclude(cause__in=INTENDED))
def undismissed() -> Iterator[Notice]:
    unseen = Skip.objects.filter(dismissed_at=None, loop__current__isnull=False).exclude(cause__in=INTENDED)
    for skip in unseen.select_related("loop"):
        key, link = f"slot:{skip.loop}:{skip.cause}", f"/loops/{skip.loop}/"
        yield Notice(key, Severity.ATTENTION, str(skip), link, skip.first_at, skip.detail)


@transaction.atomic
def dismiss_skips(by: User, loop: Definition) -> None:
    require(by, Role.OPERATOR, "dismiss skipped runs")
    take_turns("definitions")  # The schedulers' turn too, so a slot skipped meanwhile is not lost.
    if loop.skips.filter(dismissed_at=None).exclude(cause__in=INTENDED).update(dismissed_at=timezone.now()):
        log(by, f"dismissed the skipped runs of {loop}", loop.subject)
