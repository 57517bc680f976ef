"""Expiring links that let a person in. Making one returns its path, which is never stored and cannot be shown again."""

import secrets
from datetime import timedelta

from axes.utils import reset as clear_lockout
from django.db import transaction
from django.utils import timezone

from rulings.base.errors import Refused
from rulings.base.text import sha256_of
from rulings.people import accounts
from rulings.people.access import log, require
from rulings.people.models import Link, Role, User

Purpose = Link.Purpose

LIFETIMES = {
    Purpose.SETUP: timedelta(days=1),
    Purpose.INVITATION: timedelta(days=7),
    Purpose.RESET: timedelta(days=1),
    Purpose.DEMO: timedelta(days=7),
}
SPENT = ("This link has expired or was already used.", "Ask for a new one.")


def setup_link() -> str | None:
    """Make a link that creates the first owner, or return None when there is one who can sign in."""
    return None if accounts.owners_who_can_sign_in().exists() else _make(Purpose.SETUP)


def demo_link() -> str:
    """Make a link that signs in as the first owner. Only a demo console honours it, and does so more than once."""
    owner = User.objects.filter(role=Role.OWNER, is_active=True).order_by("pk").first()
    if owner is None:
        raise Refused("The demo has no owner to sign in as.", "Add one first.")
    return _make(Purpose.DEMO, owner)


@transaction.atomic
def invite(by: User, username: str, role: str, email: str = "") -> str:
    return reset_link(by, accounts.add_user(by, username, role, email))


@transaction.atomic
def reset_link(by: User, user: User) -> str:
    """Make a link to choose a password, in place of any earlier one. For someone with none, it is an invitation."""
    require(by, Role.OWNER, "make sign-in links")
    if not user.is_active:
        raise Refused(f"{user.username} is deactivated.", "Reactivate them first.")
    user.links.exclude(purpose=Purpose.DEMO).delete()
    purpose, name = (Purpose.RESET, "a reset") if user.has_usable_password() else (Purpose.INVITATION, "an invitation")
    log(by, f"made {name} link for {user.username}", f"user:{user.pk}")
    return _make(purpose, user, by.username)


def find(purpose: str, token: str) -> Link | None:
    """Return the link if it would work now. Looking does not use it up."""
    link = Link.objects.filter(purpose=purpose, digest=sha256_of(token), expires_at__gt=timezone.now()).first()
    if link is None:
        return None
    works = link.user.is_active if link.user else not accounts.owners_who_can_sign_in().exists()
    return link if works else None


@transaction.atomic
def set_up(token: str, username: str, email: str, password: str) -> User:
    """Use up a setup link to create the first owner."""
    _use_up(Purpose.SETUP, token)
    owner = accounts.find_user(username)
    if owner and owner.is_owner:  # Added from the command line, without a password.
        owner.email = email or owner.email
        accounts.set_password(owner, password)
        owner.save()
    else:
        owner = accounts.add_user(User(username=username, role=Role.OWNER), username, Role.OWNER, email, password)
    log(owner, "set up the console", f"user:{owner.pk}")
    return owner


@transaction.atomic
def choose_password(purpose: str, token: str, password: str) -> User:
    user = _use_up(purpose, token).user
    if user is None or purpose == Purpose.DEMO:
        raise Refused(*SPENT)
    accounts.set_password(user, password)
    user.save(update_fields=["password"])
    clear_lockout(username=user.username)
    log(user, "reset their password" if purpose == Purpose.RESET else "accepted their invitation", f"user:{user.pk}")
    return user


def _make(purpose: Link.Purpose, user: User | None = None, made_by: str = "") -> str:
    token, now = secrets.token_urlsafe(32), timezone.now()
    Link.objects.filter(expires_at__lte=now).delete()
    Link.objects.create(
        purpose=purpose, digest=sha256_of(token), user=user, made_by=made_by, expires_at=now + LIFETIMES[purpose]
    )
    return f"/{purpose}/{token}/"


def _use_up(purpose: str, token: str) -> Link:
    """Delete the link with all its like. Whoever loses a race waits on the lock, then finds them gone."""
    if link := find(purpose, token):
        alike = Link.objects.filter(purpose=purpose, user=link.user)
        if link in alike.order_by("pk").select_for_update():
            alike.delete()
            return link
    raise Refused(*SPENT)
