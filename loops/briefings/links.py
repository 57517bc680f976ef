"""The links in a briefing: each lets one person write on one lead, and signs nobody in."""

from datetime import timedelta
from typing import Any

from django.core.signing import Signer
from django.db.models import F
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from loops.briefings.models import NoteLink
from rulings.errors import Refused
from rulings.people.models import Role, User
from rulings.text import is_row_id

LIFETIME = timedelta(days=14)
WRITES_AN_HOUR = 20


class TooOften(Refused):
    pass


def make(user: User, lead: str) -> str:
    """Gives its path."""
    now = timezone.now()
    NoteLink.objects.filter(expires_at__lte=now).delete()
    link = NoteLink.objects.create(user=user, lead=lead, expires_at=now + LIFETIME)
    return f"/note/{link.pk}-{_signature(link)}/"


def find(token: str) -> NoteLink | None:
    """The link, if it works now. Looking changes nothing."""
    number, _, signature = token.partition("-")
    unexpired = NoteLink.objects.filter(expires_at__gt=timezone.now()).select_related("user")
    link = unexpired.filter(pk=number).first() if is_row_id(number) else None
    if link and constant_time_compare(signature, _signature(link)) and link.user.has_role(Role.TEAMMATE):
        return link
    return None


def count_a_write(link: NoteLink) -> None:
    """Every note costs a model call, so a link that has leaked must not be able to write without end."""
    now, this = timezone.now(), NoteLink.objects.filter(pk=link.pk)
    this.filter(writes_since__lte=now - timedelta(hours=1)).update(writes=0, writes_since=now)
    if not this.filter(writes__lt=WRITES_AN_HOUR).update(writes=F("writes") + 1):
        raise TooOften(
            f"This link takes {WRITES_AN_HOUR} notes and answers an hour, and has had them.",
            "Try again later, or sign in to the console.",
        )


def _signature(link: NoteLink) -> str:
    # The address is signed too: changing it ends the links that went to the old mailbox.
    return Signer(salt="note-link").signature(repr([link.pk, link.user.pk, link.user.email, link.lead]))


def revoke_with_the_role(instance: User, created: bool, **kwargs: Any) -> None:
    """So that letting someone back in does not bring their old links back."""
    if not created and not instance.has_role(Role.TEAMMATE):
        NoteLink.objects.filter(user=instance).delete()
