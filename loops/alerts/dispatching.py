"""Sending each copy of an alert, at most once."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from loops.alerts import raising
from loops.alerts.models import Alert, Copy, Preferences
from loops.delivery import addresses, retrying, sending, states
from loops.tools import OutcomeUnknown, ToolError, channels
from loops.tools.base import TryLater
from rulings import formats, notices
from rulings.errors import Refused
from rulings.notices import Notice, Severity
from rulings.workspace.models import zone

RETRY_AFTER = [timedelta(minutes=1), timedelta(minutes=5)]
SHOWN_FOR = timedelta(days=1)


def send_due() -> None:
    """The scheduler's chore."""
    now = timezone.now()
    raising.raise_due(now)
    waiting = Copy.objects.filter(state=Copy.State.WAITING, due_at__lte=now).select_related("alert")
    if (hours := Preferences.current().quiet_hours) and hours.contains(now, zone()):
        waiting = waiting.filter(alert__urgent=True)
    for copy in waiting.order_by("-alert__urgent", "pk"):
        _send(copy, now)
    retrying.retry_unattended()


def text_of(alert: Alert) -> str:
    return "\n\n".join(f"{line['text']}\n{addresses.absolute(line['link'])}" for line in alert.lines)


def _send(copy: Copy, now: datetime) -> None:
    row = Copy.objects.filter(pk=copy.pk)
    unclaimed = row.filter(state=Copy.State.WAITING, tries=copy.tries)
    if not unclaimed.update(state=Copy.State.UNCONFIRMED, tries=copy.tries + 1, trouble=""):
        return  # Another scheduler has it.
    alert = copy.alert
    try:
        if copy.by_mail:
            key = f"alert-{alert.pk}-{alert.at:%Y%m%d%H%M%S}"
            sending.send(sending.Letter(key, "alert", f"[Loopcourt] {alert}", text_of(alert)), copy.to)
        else:
            channels.deliver(copy.to, "Loopcourt needs you", text_of(alert))
    except OutcomeUnknown as doubt:
        row.update(trouble=str(doubt))
    except (ToolError, Refused) as failure:  # It certainly did not arrive, so another try cannot double it.
        again = _next_try(copy, failure, now)
        row.update(state=Copy.State.WAITING if again else Copy.State.FAILED, trouble=str(failure), due_at=again or now)
    else:
        row.update(state=Copy.State.POSTED if copy.by_mail else Copy.State.SENT)


def _next_try(copy: Copy, failure: Exception, now: datetime) -> datetime | None:
    """A channel that is busy or down is tried for as long as mail is. One that refuses gets three tries."""
    if copy.by_mail:
        return None
    if copy.tries < len(RETRY_AFTER):
        return now + RETRY_AFTER[copy.tries]
    return states.next_try(copy.alert.at, now) if isinstance(failure, TryLater) else None


def _not_through(now: datetime) -> QuerySet[Copy]:
    return Copy.objects.filter(Q(state=Copy.State.FAILED) | Q(state=Copy.State.WAITING, tries__gt=len(RETRY_AFTER)))


@notices.only_if(_not_through)
def unreached() -> Iterator[Notice]:
    """These ask for no alert, or a broken channel would cause them without end."""
    now, by_destination = timezone.now(), defaultdict(list)
    for copy in _not_through(now).filter(due_at__gt=now - SHOWN_FOR).select_related("alert").defer("alert__lines"):
        by_destination[copy.to].append(copy)
    for to, copies in by_destination.items():
        first, sentence = copies[0], f"{formats.count(len(copies), 'alert')} did not reach {to}"
        yield Notice(f"alert:{first.pk}", Severity.ATTENTION, sentence, "/alerts/", first.alert.at, copies[-1].trouble)
