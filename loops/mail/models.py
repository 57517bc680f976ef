"""The two facts about a mail, and what they add up to. Pure: no database, no clock."""

import uuid
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from django.db import models
from django.db.models import Q, TextChoices
from django.utils import timezone

from loops.mail.links import NOTE_LINK
from rulings.people.models import User

# MERGED states: The two facts about a mail, and what they add up to. Pure: no database, no clock.


LOST_AFTER = timedelta(minutes=5)  # Longer than a handoff can take, so whoever began it has died.
UNCONFIRMED_AFTER = timedelta(days=1)
FIRST_WAIT, LONGEST_WAIT = timedelta(minutes=1), timedelta(hours=1)
RETRY_FOR = timedelta(days=1)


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
    return at if now - first_try < RETRY_FOR and at - now <= RETRY_FOR else None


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


# MERGED models:


SMTP = "smtp"


class Kind(models.TextChoices):
    MESSAGE = "message"
    CARDS = "cards", "Battle cards"
    DOSSIERS = "dossiers"
    ALERT = "alert"
    TEST = "test"


def weekly_key(kind: str, monday: date) -> str:
    return f"{kind}:{monday:%G-W%V}"


class Deliveries(models.QuerySet["Delivery"]):
    def gone(self, kind: str, monday: date) -> "Deliveries":
        """The copies of that week's briefing that have left, or may have."""
        return self.filter(key=weekly_key(kind, monday)).exclude(handoff__in=NEVER_LEFT)

    def deferred(self) -> "Deliveries":
        return self.filter(handoff=Handoff.DEFERRED)

    def troubled(self, now: datetime) -> "Deliveries":
        """Those that failed, that were turned away for now, or that nobody can vouch for."""
        lost = Q(handoff=Handoff.SENDING, tried_at__lt=now - LOST_AFTER)
        silent = Q(handoff=Handoff.ACCEPTED, fate="", tried_at__lt=now - UNCONFIRMED_AFTER) & ~Q(service=SMTP)
        failed = Q(handoff__in=[Handoff.REFUSED, Handoff.UNKNOWN]) | Q(fate__in=[Fate.BOUNCED, Fate.COMPLAINED])
        return self.filter(lost | silent | failed | Q(handoff=Handoff.DEFERRED))

    def brief(self) -> "Deliveries":
        return self.select_related("user").defer("text", "html")


class Delivery(models.Model):
    """One letter to one person."""

    key = models.TextField()
    kind = models.CharField(max_length=16, choices=Kind)
    user = models.ForeignKey(User, models.PROTECT, related_name="deliveries")
    address = models.EmailField(help_text="In lower case.")
    subject = models.TextField()
    text = models.TextField()
    html = models.TextField(blank=True)
    run = models.BigIntegerField(null=True)
    reference = models.UUIDField(default=uuid.uuid4, unique=True, help_text="The provider repeats it in its reports.")

    service = models.CharField(max_length=16, blank=True)
    tried_at = models.DateTimeField(default=timezone.now, db_index=True)
    handoff = models.CharField(max_length=16, choices=Handoff, default=Handoff.OUTBOX)
    handoff_detail = models.TextField(blank=True)
    message_id = models.CharField(max_length=300, blank=True, db_index=True)
    deferred_since = models.DateTimeField(null=True, help_text="When the server began turning it away for now.")
    retry_at = models.DateTimeField(null=True, db_index=True, help_text="When it is next tried.")
    not_before = models.DateTimeField(null=True, help_text="The provider's Retry-After, which holds all mail.")

    fate = models.CharField(max_length=16, choices=Fate, blank=True)
    fate_detail = models.TextField(blank=True)
    fate_at = models.DateTimeField(null=True)
    dismissed = models.BooleanField(default=False)

    objects = Deliveries.as_manager()

    class Meta:
        ordering = ["-tried_at", "-id"]
        verbose_name_plural = "deliveries"
        constraints = [
            models.UniqueConstraint(name="one_delivery_per_key_and_address", fields=["key", "address"]),
            models.CheckConstraint(name="a_fate_follows_a_handoff", condition=Q(fate="") | Q(handoff="accepted")),
            models.CheckConstraint(
                name="only_deferred_mail_has_a_next_try",
                condition=Q(handoff="deferred", retry_at__isnull=False) | (~Q(handoff="deferred") & Q(retry_at=None)),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.subject} to {self.address}"

    def get_absolute_url(self) -> str:
        return f"/deliveries/{self.pk}/"

    def as_read_by(self, reader: User) -> tuple[str, str]:
        """The text and the HTML. Its note links work only in the recipient's own copy."""
        if reader == self.user:
            return self.text, self.html
        return NOTE_LINK.sub("/note/hidden/", self.text), NOTE_LINK.sub("/note/hidden/", self.html)

    @property
    def facts(self) -> Facts:
        return Facts(self.handoff, self.fate)

    @property
    def state(self) -> State:
        return state_of(self.facts, tracked=self.service != SMTP, tried_at=self.tried_at, now=timezone.now())

    @property
    def never_left(self) -> bool:
        return self.handoff in NEVER_LEFT


class EarlyReport(models.Model):
    """A provider's report on a message id that no delivery has yet."""

    service = models.CharField(max_length=16)
    message_id = models.CharField(max_length=300, db_index=True)
    fate = models.CharField(max_length=16, choices=Fate)
    detail = models.TextField(blank=True)
    at = models.DateTimeField()
    received_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"{self.message_id} {self.fate}"


class SavedServer(models.Model):
    """The mail server chosen in Settings: one row. Its password is among the secrets."""

    fields = models.JSONField()

    class Meta:
        constraints = [models.CheckConstraint(name="one_mail_server", condition=Q(id=1))]

    def __str__(self) -> str:
        return str(self.fields["service"])


class Probe(models.Model):
    """The last test of the public address, or of mail, and the setting that it was a test of."""

    name = models.CharField(max_length=16, primary_key=True)
    of = models.TextField()
    problem = models.TextField(blank=True)
    delivery = models.ForeignKey(Delivery, models.CASCADE, null=True)
    at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.name
