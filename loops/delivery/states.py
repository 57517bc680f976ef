"""The two facts about a mail, and what they add up to. Pure: no database, no clock."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import TextChoices

LOST_AFTER = timedelta(minutes=5)  # Longer than a handoff can take, so whoever began it has died.
UNCONFIRMED_AFTER = timedelta(days=1)
FIRST_WAIT, LONGEST_WAIT = timedelta(minutes=1), timedelta(hours=1)
PATIENCE = timedelta(days=1)


class Handoff(TextChoices):
    """What the mail server said."""

    OUTBOX = "outbox", "Not sent"
    SENDING = "sending", "Sending"
    DEFERRED = "deferred", "Will be tried again"
    ACCEPTED = "accepted", "Handed off"
    REFUSED = "refused", "Not handed off"
    UNKNOWN = "unknown", "Handoff unknown"


class Fate(TextChoices):
    """What the provider reported later. Each outranks those above it: a server may take a mail, then return it."""

    DELIVERED = "delivered"
    BOUNCED = "bounced"
    COMPLAINED = "complained", "Marked as spam"


class State(TextChoices):
    OUTBOX = "outbox", "Not sent"
    SENDING = "sending"
    DEFERRED = "deferred", "Will be tried again"
    REFUSED = "refused", "Not handed off"
    UNKNOWN = "unknown", "May not have left"
    UNTRACKED = "untracked", "Handed off"
    AWAITED = "awaited", "Awaiting confirmation"
    UNCONFIRMED = "unconfirmed"
    DELIVERED = "delivered"
    BOUNCED = "bounced"
    COMPLAINED = "complained", "Marked as spam"


NEVER_LEFT = (Handoff.OUTBOX, Handoff.DEFERRED, Handoff.REFUSED)


@dataclass(frozen=True)
class Facts:
    handoff: str
    fate: str = ""


def after_answer(facts: Facts, answer: Handoff) -> Facts:
    """A report can overtake the server's answer, and then knows better than a lost one."""
    return replace(facts, handoff=answer) if facts.handoff == Handoff.SENDING else facts


def after_report(facts: Facts, fate: str) -> Facts:
    """Any report proves the handoff. Keeping the gravest fate makes repeats and order irrelevant."""
    return Facts(Handoff.ACCEPTED, max(facts.fate, fate, key=["", *Fate.values].index))


def next_try(first_try: datetime, now: datetime, not_before: datetime | None = None) -> datetime | None:
    """When to try again what was turned away just now, or None to give up. Each wait doubles the time spent so far."""
    wait = min(max(now - first_try, FIRST_WAIT), LONGEST_WAIT)
    at = max(now + wait, not_before or now)
    # The last try may fall past the day, or a provider's daily quota would never be waited out.
    return at if now - first_try < PATIENCE and at - now <= PATIENCE else None


def state_of(facts: Facts, *, tracked: bool, tried_at: datetime, now: datetime) -> State:
    if facts.fate:
        return State(facts.fate)
    if facts.handoff == Handoff.SENDING and now - tried_at > LOST_AFTER:
        return State.UNKNOWN
    if facts.handoff != Handoff.ACCEPTED:
        return State(facts.handoff)
    if not tracked:
        return State.UNTRACKED
    return State.UNCONFIRMED if now - tried_at > UNCONFIRMED_AFTER else State.AWAITED
