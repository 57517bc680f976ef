"""Trying again the mail that a server turned away for now.

A live run retries its own mail, so that each try passes case law and the stop switch. The scheduler retries the rest.
"""

from collections.abc import Iterable
from typing import Any

from django.db.models import TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from loops.delivery import sending
from loops.delivery.models import Deliveries, Delivery
from loops.delivery.states import Handoff
from loops.engine.models import Run
from loops.tools.base import TryLater


def retry_unattended() -> None:
    """The scheduler's chore."""
    retry(Delivery.objects.exclude(run__in=Run.objects.live().values("pk")))


def retry(mails: Deliveries) -> None:
    """Try those of these mails whose time has come, oldest first."""
    for mail in mails.filter(retry_at__lte=timezone.now()).select_related("user").order_by("pk"):
        if mail.user.is_active and mail.user.email.lower() == mail.address:
            sending.send(sending.Letter.of(mail), mail.address, run=mail.run)
        else:
            _give_up(Delivery.objects.filter(pk=mail.pk), "Then they were deactivated, or their address changed.")


def wait_for(mails: Iterable[Delivery]) -> None:
    """For a tool: have its run wait while any of these mails is still to be tried again."""
    if waiting := [(mail.retry_at, mail.handoff_detail) for mail in mails if mail.retry_at]:
        at, why = min(waiting)
        raise TryLater(f"Mail is waiting to be tried again. {why}", at)


def stop_with_the_run(run: Run, **kwargs: Any) -> None:
    if run.gave_up or run.refusals or run.handled:  # Any other run has waited for its mail.
        _give_up(Delivery.objects.filter(run=run.pk), "Its run ended before the next try.")


def _give_up(mails: Deliveries, why: str) -> None:
    detail = Concat("handoff_detail", Value(f" {why}"), output_field=TextField())
    mails.deferred().update(handoff=Handoff.REFUSED, handoff_detail=detail, retry_at=None, dismissed=False)
