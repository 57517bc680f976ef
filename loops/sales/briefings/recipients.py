"""Who gets the Monday mails, and the links in them, each of which lets one person write notes on one lead."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from django.core.signing import Signer
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from loops.engine import store
from loops.engine.models import Definition
from loops.packs import installing
from loops.sales.briefings.models import NoteLink, Recipient
from loops.sales.cards import weekly
from rulings import notices
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.base.text import is_row_id
from rulings.notices import Notice, Severity
from rulings.people import accounts
from rulings.people.access import log, require
from rulings.people.models import Role, User

LOOP = "briefings"

LINK_LIFETIME = timedelta(days=14)
WRITES_AN_HOUR = 20


class TooOften(Refused):
    """A note link has used up its writes for the hour."""


def install() -> Definition:
    weekly.install()
    return installing.ensure(LOOP)


def current() -> list[User]:
    """Return the people who were chosen, and can still be mailed."""
    return [user for user in User.objects.filter(briefed__isnull=False).order_by("username") if not obstacle(user)]


def obstacle(user: User) -> str:
    """Return why this person cannot get the mails, in words that follow their name, or an empty string."""
    if not user.is_active:
        return "is deactivated"
    if not user.has_role(Role.TEAMMATE):
        return "is a viewer, who cannot write notes"
    return "" if user.email else "has no mail address"


@transaction.atomic
def choose(by: User, usernames: Iterable[str], new_addresses: Mapping[str, str] | None = None) -> list[User]:
    """Replace the recipients. Whoever is given an address is chosen too, and the first choice installs the loop."""
    require(by, Role.OWNER, "choose who gets the briefings")
    for name, address in (new_addresses or {}).items():
        try:
            accounts.change_email(by, _named(name), address)
        except Refused as refusal:
            raise Refused(f"{name[:80]}: {refusal.cause}", refusal.fix) from None
    chosen = sorted({_require_mailable(_named(name)) for name in [*usernames, *(new_addresses or {})]}, key=str)
    advisory_lock("definitions")
    if chosen:
        install()
    Recipient.objects.all().delete()
    Recipient.objects.bulk_create(Recipient(user=user) for user in chosen)
    log(by, f"chose {', '.join(map(str, chosen)) or 'nobody'} to get the briefings")
    return chosen


def _named(name: str) -> User:
    if (user := accounts.find_user(name)) is None:
        raise Refused(f"Nobody here is called {name[:80]!r}.", "Add them on the People page first.")
    return user


def _require_mailable(user: User) -> User:
    if why := obstacle(user):
        raise Refused(f"{user} {why}, so the briefings cannot go to them.", "Change that on the People page.")
    return user


@notices.only_if(lambda now: store.defined("loop").filter(name=LOOP, disabled_at=None))
def no_recipient_notices() -> Iterator[Notice]:
    loop = store.defined("loop").filter(name=LOOP, disabled_at=None).select_related("current").first()
    if loop and loop.current and not current():
        fix = "Choose who gets them, or disable the loop."
        sentence, since = "The Monday briefings go to nobody.", loop.current.created_at
        yield Notice("briefings:nobody", Severity.ATTENTION, sentence, "/briefings/", since, fix)


def make_note_link(user: User, lead: str) -> str:
    """Return the path of a new link. It opens the lead's note box, and signs nobody in."""
    now = timezone.now()
    NoteLink.objects.filter(expires_at__lte=now).delete()
    link = NoteLink.objects.create(user=user, lead=lead, expires_at=now + LINK_LIFETIME)
    return f"/note/{link.pk}-{_signature(link)}/"


def find_note_link(token: str) -> NoteLink | None:
    """Return the link that the token names, if it works now. Looking changes nothing."""
    number, _, signature = token.partition("-")
    unexpired = NoteLink.objects.filter(expires_at__gt=timezone.now()).select_related("user")
    link = unexpired.filter(pk=number).first() if is_row_id(number) else None
    if link and constant_time_compare(signature, _signature(link)) and link.user.has_role(Role.TEAMMATE):
        return link
    return None


def count_a_write(link: NoteLink) -> None:
    """Refuse a write past the hourly limit. Every note costs a model call, and the link may have leaked."""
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


def revoke_links_with_the_role(instance: User, created: bool, **kwargs: Any) -> None:
    """End the links of someone who may no longer write, so that letting them back in does not revive those."""
    if not created and not instance.has_role(Role.TEAMMATE):
        NoteLink.objects.filter(user=instance).delete()
