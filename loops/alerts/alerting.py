"""Turning the notices that are due into an alert, with a copy for each destination."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple, TypedDict

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.text import Truncator

from loops.alerts.models import Alert, Copy, Mention, Preferences
from loops.mail import links, models, sending
from loops.tools import OutcomeUnknown, ToolError, channels
from loops.tools.base import TryLater
from loops.tools.models import Channel
from rulings import notices
from rulings.base import formats
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.workspace.models import zone

# MERGED deciding: Which notices are due an alert, and how it reads. Pure functions.


WINDOW = timedelta(minutes=15)
MOST_IN_A_WINDOW = 4
MOST_LINES = 10
LONGEST_LINE = 200


class Said(NamedTuple):
    """One stage of one notice, of which people have been told."""

    key: str
    stage: str
    words: str
    at: datetime


class Sent(NamedTuple):
    at: datetime
    urgent: bool


class Line(TypedDict):
    text: str
    link: str


def notices_due(
    notices: Iterable[Notice], said: Collection[Said], sent: Iterable[Sent], now: datetime, *, quiet: bool
) -> list[Notice]:
    """What one alert should tell of now, worst first. What is held back is due later, if its notice lasts."""
    told = {(each.key, each.stage) for each in said}
    untold = [each for each in notices if each.alert and (each.key, each.alert.name) not in told]
    lately = [each for each in sent if now - each.at < WINDOW]
    # S3 has an allowance of its own, so that no flood of lesser things can delay it.
    if sum(each.urgent for each in lately) >= MOST_IN_A_WINDOW:
        return []
    if quiet or len(lately) >= MOST_IN_A_WINDOW:
        untold = list(filter(is_urgent, untold))
    just_said = {each.words for each in said if now - each.at < WINDOW}
    if all(headline(each) in just_said and not is_urgent(each) for each in untold):
        return []  # Repeats gather, and go as one.
    return sorted(untold, key=lambda each: (-each.severity, each.since))


def is_urgent(notice: Notice) -> bool:
    return notice.severity == Severity.S3


def headline(notice: Notice) -> str:
    """Never the notice's detail, which can hold a call's arguments. Those stay behind the sign-in."""
    grade = f"S{notice.severity}: " if notice.severity >= Severity.S2 else ""
    remark = f" ({notice.alert.remark})" if notice.alert and notice.alert.remark else ""
    return Truncator(" ".join(f"{grade}{notice.sentence}{remark}".split())).chars(LONGEST_LINE)


def fold_into_lines(notices: Sequence[Notice]) -> list[Line]:
    """Those that read alike are one line, which links to the first of them."""
    alike = defaultdict(list)
    for notice in notices:
        alike[headline(notice)].append(notice)
    folded = []
    for text, group in alike.items():
        times = sum(notice.count for notice in group)
        folded.append(Line(text=f"{text}, {times:,} times" if times > 1 else text, link=group[0].link))
    if len(folded) > MOST_LINES:
        folded[MOST_LINES - 1 :] = [Line(text=f"And {len(folded) - MOST_LINES + 1:,} more, on Today", link="/")]
    return folded


# MERGED raising: Turning the notices that are due into an alert, with a copy for each destination.


REMEMBERED_FOR = timedelta(minutes=15)
"""A notice that ends and is back within this time is the same trouble."""
KEPT_FOR = timedelta(days=90)


def raise_due(now: datetime) -> Alert | None:
    preferences = Preferences.current()
    destinations = [
        *((False, name) for name in Channel.objects.values_list("name", flat=True)),
        *((True, address) for address in sorted({user.email.lower() for user in preferences.mailed()})),
    ]
    if not destinations:  # Nothing counts as told, so the first channel hears of all that still waits.
        return None
    current = [notice for notice in notices.current() if notice.alert]
    _follow({notice.key for notice in current}, now)
    quiet = bool(preferences.quiet_hours and preferences.quiet_hours.contains(now, zone()))
    if not _due(current, now, quiet):  # Nearly always, so look before taking the lock.
        return None
    with transaction.atomic():
        advisory_lock("alerts")
        if not (due := _due(current, now, quiet)):
            return None
        alert = Alert.objects.create(at=now, urgent=any(map(is_urgent, due)), lines=fold_into_lines(due))
        Mention.objects.bulk_create(
            Mention(key=each.key, stage=each.alert.name, words=headline(each), at=now) for each in due if each.alert
        )
        Copy.objects.bulk_create(Copy(alert=alert, by_mail=by_mail, to=to, due_at=now) for by_mail, to in destinations)
        Alert.objects.filter(at__lt=now - KEPT_FOR).delete()
    return alert


def _due(current: list[Notice], now: datetime, quiet: bool) -> list[Notice]:
    said = [Said(*row) for row in Mention.objects.values_list(*Said._fields)]
    sent = [Sent(*row) for row in Alert.objects.filter(at__gt=now - WINDOW).values_list(*Sent._fields)]
    return notices_due(current, said, sent, now, quiet=quiet)


def _follow(lasting: Collection[str], now: datetime) -> None:
    """Note which notices have ended or come back, and forget those that stayed away."""
    for mention in Mention.objects.all():
        row = Mention.objects.filter(pk=mention.pk, ended_at=mention.ended_at)
        if mention.ended_at is None:
            if mention.key not in lasting:
                row.update(ended_at=now)
        elif now - mention.ended_at >= REMEMBERED_FOR:
            row.delete()
        elif mention.key in lasting:
            row.update(ended_at=None)


# MERGED preferences: The owner's say in alerts: when to be quiet, and who gets mail.


@transaction.atomic
def save_preferences(by: User, quiet_from: time | None, quiet_until: time | None, mailed: Iterable[User]) -> None:
    require(by, Role.OWNER, "change how alerts are sent")
    if (quiet_from is None) != (quiet_until is None):
        raise Refused("Quiet hours need a start and an end.", "Give both, or leave both empty.")
    if quiet_from and quiet_until and f"{quiet_from:%H:%M}" == f"{quiet_until:%H:%M}":
        raise Refused("These quiet hours end as they begin.", "Give two different times, such as 22:00 and 07:00.")
    hours = {"quiet_from": quiet_from, "quiet_until": quiet_until}
    saved, _ = Preferences.objects.update_or_create(pk=1, defaults=hours)
    # Whoever cannot be mailed today was not asked about, and keeps what was chosen for them.
    offered, wanted = set(Preferences.mailable()), set(mailed)
    saved.unmailed.remove(*wanted)
    saved.unmailed.add(*offered - wanted)
    names = ", ".join(user.username for user in saved.mailed()) or "nobody"
    log(by, f"set alerts to be mailed to {names}, and quiet {saved.quiet_hours or 'at no time'}")


# MERGED dispatching: Sending each copy of an alert, at most once.


RETRY_AFTER = [timedelta(minutes=1), timedelta(minutes=5)]
SHOWN_FOR = timedelta(days=1)


def send_due() -> None:
    """The scheduler's chore."""
    now = timezone.now()
    raise_due(now)
    waiting = Copy.objects.filter(state=Copy.State.WAITING, due_at__lte=now).select_related("alert")
    if (hours := Preferences.current().quiet_hours) and hours.contains(now, zone()):
        waiting = waiting.filter(alert__urgent=True)
    for copy in waiting.order_by("-alert__urgent", "pk"):
        _send(copy, now)
    sending.retry_unattended()


def text_of(alert: Alert) -> str:
    return "\n\n".join(f"{line['text']}\n{links.absolute(line['link'])}" for line in alert.lines)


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
    return models.next_try(copy.alert.at, now) if isinstance(failure, TryLater) else None


def _not_through(now: datetime) -> QuerySet[Copy]:
    return Copy.objects.filter(Q(state=Copy.State.FAILED) | Q(state=Copy.State.WAITING, tries__gt=len(RETRY_AFTER)))


@notices.only_if(_not_through)
def undelivered_notices() -> Iterator[Notice]:
    """These ask for no alert, or a broken channel would cause them without end."""
    now, by_destination = timezone.now(), defaultdict(list)
    for copy in _not_through(now).filter(due_at__gt=now - SHOWN_FOR).select_related("alert").defer("alert__lines"):
        by_destination[copy.to].append(copy)
    for to, copies in by_destination.items():
        first, sentence = copies[0], f"{formats.count(len(copies), 'alert')} did not reach {to}"
        yield Notice(f"alert:{first.pk}", Severity.ATTENTION, sentence, "/alerts/", first.alert.at, copies[-1].trouble)
