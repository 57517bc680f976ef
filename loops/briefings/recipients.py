"""Who gets the Monday mails."""

from collections.abc import Iterable, Iterator, Mapping

from django.db import transaction

from loops.briefings.models import Recipient
from loops.engine.definitions import store
from loops.engine.models import Definition
from loops.packs import installing
from loops.prospecting import cards
from rulings import notices
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.notices import Notice, Severity
from rulings.people import accounts
from rulings.people.access import log, require
from rulings.people.models import Role, User

LOOP = "briefings"


def install() -> Definition:
    cards.install()
    return installing.ensure(LOOP)


def current() -> list[User]:
    """Those who were named, and can still be mailed."""
    return [user for user in User.objects.filter(briefed__isnull=False).order_by("username") if not obstacle(user)]


def obstacle(user: User) -> str:
    """Why this person cannot get the mails, to follow their name. Empty if they can."""
    if not user.is_active:
        return "is deactivated"
    if not user.has_role(Role.TEAMMATE):
        return "is a viewer, who cannot write notes"
    return "" if user.email else "has no mail address"


@transaction.atomic
def choose(by: User, usernames: Iterable[str], new_addresses: Mapping[str, str] | None = None) -> list[User]:
    """In place of those named before. Whoever is given an address is chosen too. The first installs the loop."""
    require(by, Role.OWNER, "choose who gets the briefings")
    for name, address in (new_addresses or {}).items():
        try:
            accounts.change_email(by, _named(name), address)
        except Refused as refusal:
            raise Refused(f"{name[:80]}: {refusal.cause}", refusal.fix) from None
    chosen = sorted({_able(_named(name)) for name in [*usernames, *(new_addresses or {})]}, key=str)
    take_turns("definitions")
    if chosen:
        install()
    Recipient.objects.all().delete()
    Recipient.objects.bulk_create(Recipient(user=user) for user in chosen)
    log(by, f"chose {', '.join(map(str, chosen)) or 'nobody'} to get the briefings")
    return chosen


def _named(name: str) -> User:
    if (user := accounts.named(name)) is None:
        raise Refused(f"Nobody here is called {name[:80]!r}.", "Add them on the People page first.")
    return user


def _able(user: User) -> User:
    if why := obstacle(user):
        raise Refused(f"{user} {why}, so the briefings cannot go to them.", "Change that on the People page.")
    return user


@notices.only_if(lambda now: store.defined("loop").filter(name=LOOP, disabled_at=None))
def going_to_nobody() -> Iterator[Notice]:
    loop = store.defined("loop").filter(name=LOOP, disabled_at=None).select_related("current").first()
    if loop and loop.current and not current():
        fix = "Choose who gets them, or disable the loop."
        sentence, since = "The Monday briefings go to nobody.", loop.current.created_at
        yield Notice("briefings:nobody", Severity.ATTENTION, sentence, "/briefings/", since, fix)
