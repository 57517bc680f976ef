"""Writing down the two facts about each mail, and reading them back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from loops.mail import models
from loops.mail.models import Delivery, EarlyReport, Handoff, Kind, State
from loops.mail.servers import SERVICES
from rulings import notices
from rulings.base import formats
from rulings.base.database import advisory_lock
from rulings.base.text import storable
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.workspace.models import zone
from rulings.workspace.secrets import redact

# A provider also reports on mail that others sent through the same account. That is never claimed.
KEEP_UNCLAIMED = timedelta(days=1)

HANDOFFS = {
    State.OUTBOX: "Not sent: mail was not set up.",
    State.SENDING: "Being sent.",
    State.DEFERRED: "{detail} Next try: {retry_at}.",
    State.REFUSED: "{detail}",
    State.UNKNOWN: "{detail} It may have arrived, so it is not sent again.",
}
FATES = {
    State.UNTRACKED: "Cannot be known: plain SMTP does not report delivery.",
    State.AWAITED: "{service} has not reported yet.",
    State.UNCONFIRMED: "{service} has reported nothing for over a day. Check its webhook.",
    State.DELIVERED: "Delivered.",
    State.BOUNCED: "Bounced. {detail}",
    State.COMPLAINED: "The recipient marked it as spam.",
    State.DEFERRED: "It has not left yet.",
    State.SENDING: "Not known.",
    State.UNKNOWN: "Not known.",
}


@dataclass(frozen=True)
class ProviderReport:
    service: str
    message_id: str
    fate: str
    at: datetime
    detail: str = ""
    reference: UUID | None = None


@transaction.atomic
def record_answer(
    pk: int, answer: Handoff, detail: str = "", message_id: str = "", not_before: datetime | None = None
) -> Delivery:
    advisory_lock("deliveries")
    delivery = Delivery.objects.get(pk=pk)
    delivery.handoff = models.after_answer(delivery.facts, answer).handoff
    delivery.handoff_detail = _tidy(detail) if delivery.handoff == answer else ""
    delivery.message_id = _tidy(message_id) or delivery.message_id
    if delivery.handoff == Handoff.DEFERRED:
        _plan_next_try(delivery, not_before)
    if delivery.handoff != Handoff.DEFERRED:
        delivery.dismissed = False
    early = EarlyReport.objects.filter(service=delivery.service, message_id=delivery.message_id)
    for report in early.order_by("pk"):
        _apply(delivery, report)
    early.delete()
    delivery.save()
    return delivery


def _plan_next_try(delivery: Delivery, not_before: datetime | None) -> None:
    now = timezone.now()
    delivery.deferred_since = delivery.deferred_since or now
    if delivery.kind == Kind.TEST:  # Whoever sent it is waiting to read the server's answer.
        delivery.handoff = Handoff.REFUSED
    elif retry_at := models.next_try(delivery.deferred_since, now, not_before):
        delivery.retry_at, delivery.not_before = retry_at, not_before
    else:
        delivery.handoff = Handoff.REFUSED
        delivery.handoff_detail += " Mail is tried for a day, and it would not be taken in that time."


@transaction.atomic
def record_report(report: ProviderReport) -> Delivery | None:
    """Our own reference finds a mail even if the process that sent it died before it learned the message id."""
    advisory_lock("deliveries")
    message_id, ours = _tidy(report.message_id), Delivery.objects.filter(service=report.service)
    delivery = ours.filter(reference=report.reference).first() if report.reference else None
    if delivery is None and message_id:
        delivery = ours.filter(message_id=message_id).first()
    if delivery:
        delivery.message_id = delivery.message_id or message_id
        _apply(delivery, report)
        delivery.save()
    elif message_id:
        EarlyReport.objects.filter(received_at__lt=timezone.now() - KEEP_UNCLAIMED).delete()
        said = {"detail": _tidy(report.detail), "at": report.at}
        EarlyReport.objects.get_or_create(
            service=report.service, message_id=message_id, fate=report.fate, defaults=said
        )
    return delivery


def _apply(delivery: Delivery, report: ProviderReport | EarlyReport) -> None:
    facts = models.after_report(delivery.facts, report.fate)
    if facts != delivery.facts:
        delivery.handoff, delivery.fate, delivery.handoff_detail = facts.handoff, facts.fate, ""
        delivery.retry_at = None
        delivery.fate_at, delivery.fate_detail, delivery.dismissed = report.at, _tidy(report.detail), False


def _tidy(text: str) -> str:
    return " ".join(redact(storable(text)).split())[:300]


def handoff_in_words(delivery: Delivery) -> str:
    sentence = HANDOFFS.get(delivery.state, "Accepted by {service}.")
    service = SERVICES[delivery.service] if delivery.service not in ("", "smtp") else "the SMTP server"
    retry_at = delivery.retry_at and f"{timezone.localtime(delivery.retry_at, zone()):%-d %b, %H:%M %Z}"
    detail = delivery.handoff_detail or "The process that was sending it stopped."
    return sentence.format(service=service, detail=detail, retry_at=retry_at)


def fate_in_words(delivery: Delivery) -> str:
    sentence = FATES.get(delivery.state, "It never left.")
    return sentence.format(service=SERVICES.get(delivery.service), detail=delivery.fate_detail).strip()


def summary(since: datetime, kinds: Iterable[str] = ()) -> list[dict[str, Any]]:
    """Both facts for each recipient, newest first, as JSON values. It holds no mail's text."""
    found = Delivery.objects.brief().filter(tried_at__gte=since)
    if kinds := list(kinds):
        found = found.filter(kind__in=kinds)
    return [
        {
            "id": delivery.pk,
            "key": delivery.key,
            "kind": delivery.kind,
            "subject": delivery.subject,
            "to": delivery.address,
            "user": delivery.user.username,
            "at": delivery.tried_at.isoformat(timespec="seconds"),
            "state": delivery.state.value,
            "handed_off": delivery.handoff == Handoff.ACCEPTED,
            "handoff": handoff_in_words(delivery),
            "message_id": delivery.message_id or None,
            "delivery": fate_in_words(delivery),
            "link": delivery.get_absolute_url(),
        }
        for delivery in found
    ]


# MERGED notices: Mail that went wrong: one notice for each person and cause, until an operator dismisses it.


SENTENCES = {
    State.OUTBOX: "{mail} to {user} stayed in the outbox",
    State.DEFERRED: "{mail} to {user} will be tried again",
    State.REFUSED: "{mail} to {user} could not be sent",
    State.UNKNOWN: "{mail} to {user} may not have left",
    State.UNCONFIRMED: "{mail} to {user} went unconfirmed for a day",
    State.BOUNCED: "{mail} to {user} bounced",
    State.COMPLAINED: "{user} marked {mail} as spam",
}


def _troubles() -> dict[str, list[Delivery]]:
    found = defaultdict(list)
    mails = Delivery.objects.brief().filter(dismissed=False)
    # An alert in the outbox is about something that Today shows already, and a briefing there has failed its run.
    for delivery in mails.troubled(timezone.now()) | mails.filter(handoff=Handoff.OUTBOX, kind=Kind.MESSAGE):
        found[f"mail:{delivery.state}:{delivery.user_id}"].append(delivery)
    return found


@notices.only_if(lambda now: Delivery.objects.filter(dismissed=False))
def problem_notices() -> Iterator[Notice]:
    for key, mails in _troubles().items():
        last, first = mails[0], mails[-1]
        sentence = SENTENCES[last.state].format(mail=formats.count(len(mails), "mail"), user=last.user)
        why = fate_in_words if last.handoff == Handoff.ACCEPTED else handoff_in_words
        tab = "outbox" if last.state == State.OUTBOX else "trouble"
        link = last.get_absolute_url() if len(mails) == 1 else f"/deliveries/?state={tab}"
        since = first.fate_at or first.tried_at
        yield Notice(key, Severity.ATTENTION, sentence, link, since, f"{last.subject} · {why(last)}")


@transaction.atomic
def dismiss(by: User, key: str) -> None:
    """Graver news of the same mail brings it back."""
    require(by, Role.OPERATOR, "dismiss a notice")
    advisory_lock("deliveries")
    if mails := _troubles().get(key):
        Delivery.objects.filter(pk__in=[mail.pk for mail in mails]).update(dismissed=True)
        about = f"{formats.count(len(mails), 'mail')} to {mails[0].user}"
        log(by, f"dismissed the notice about {about}", f"delivery:{mails[0].pk}")
