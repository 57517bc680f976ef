"""The two answers that code gives by itself. The model's tools read the same words."""

import re
from collections import Counter
from datetime import datetime
from typing import Any

from django.utils import timezone

from loops.engine.models import Run
from loops.mail import deliveries
from loops.mail.models import Kind, State
from rulings import notices
from rulings.base import time
from rulings.base.formats import count
from rulings.base.text import one_line
from rulings.workspace.models import zone

ABOUT_MAIL = re.compile(r"\b(e-?mails?|mails?|briefings?|deliver(y|ies|ed)|bounced?s?)\b", re.IGNORECASE)
ABOUT_ATTENTION = re.compile(
    r"\b(attention|needs? (me|us|you|a person|doing)|waiting|pending|stuck|wrong|approvals?|halt(s|ed)?)\b",
    re.IGNORECASE,
)
MOST_MAILS = 30

FATES = {
    State.DEFERRED: "to be tried again",
    State.DELIVERED: "delivered",
    State.BOUNCED: "bounced",
    State.COMPLAINED: "marked as spam",
    State.UNTRACKED: "cannot be known over plain SMTP",
    State.AWAITED: "not reported yet",
    State.UNCONFIRMED: "unconfirmed after a day",
    State.SENDING: "still being sent",
    State.UNKNOWN: "not known",
}


def answer(question: str) -> str:
    """Empty if it is about neither. Each answer names its subject, so a wrong guess misleads nobody."""
    parts = [briefings(timezone.now())] if ABOUT_MAIL.search(question) else []
    return "\n\n".join([*parts, attention()] if ABOUT_ATTENTION.search(question) else parts)


def attention(most: int = 10) -> str:
    current = sorted(notices.current(), key=lambda notice: -notice.severity)
    if not current:
        return "Nothing needs a person."
    lines = [f"• {one_line(notice.sentence)} {notice.link}" for notice in current[:most]]
    more = [f"{len(current) - most:,} more are on Today."] if len(current) > most else []
    return "\n".join(["Waiting for a person, gravest first:", *lines, *more])


def briefings(now: datetime) -> str:
    monday, _ = time.period_bounds("week", now, zone())
    since = f"since Monday {timezone.localtime(monday, zone()):%-d %B}"
    last = Run.objects.real().filter(loop__name="briefings").defer("input", "output").first()
    mails = deliveries.summary(monday, [Kind.CARDS, Kind.DOSSIERS])
    lines = [
        _account(f"{count(len(mails), 'briefing')} {since}", mails) if mails else f"No briefing has gone out {since}."
    ]
    if last is None:
        lines += [] if mails else ["The briefings loop has never run. The team is at /team/"]
    elif not (mails and last.state == "succeeded"):  # One that gave up halfway has left someone out.
        state = one_line(f"{last.get_state_display()}. {last.detail}")
        lines.append(f"The last briefings run began on {when(last.created_at)}. {state} {last.get_absolute_url()}")
    return "\n".join(lines)


def mail(since: datetime) -> str:
    mails = deliveries.summary(since)
    return _account(f"{count(len(mails), 'mail')} since {when(since)}", mails) if mails else "There was no mail."


def when(moment: datetime) -> str:
    return f"{timezone.localtime(moment, zone()):%a %-d %b %Y, %H:%M %Z}"


def _account(heading: str, mails: list[dict[str, Any]]) -> str:
    fates = Counter(FATES.get(each["state"], "never left") for each in mails)
    arrived = [f"{fates.pop('delivered', 0):,} confirmed delivered", *(f"{n:,} {fate}" for fate, n in fates.items())]
    lines = [
        f"{heading}.",
        f"Handed off: {sum(each['handed_off'] for each in mails):,} of {len(mails):,}.",
        f"Delivery: {', '.join(arrived)}.",
        "",
    ]
    for each in sorted(mails, key=lambda each: each["state"] == State.DELIVERED)[:MOST_MAILS]:
        facts = f"Handoff: {each['handoff']} Delivery: {each['delivery']}"
        lines.append(f"• {Kind(each['kind']).label} to {each['user']}. {facts} {each['link']}")
    if len(mails) > MOST_MAILS:
        lines.append(f"The other {len(mails) - MOST_MAILS:,} are at /deliveries/")
    return "\n".join(lines)
