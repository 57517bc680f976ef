"""Adding and deactivating people, and changing their role, address and password."""

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from rulings.base.errors import Refused, suggest
from rulings.base.text import storable
from rulings.people.access import log, require
from rulings.people.models import Link, Role, User


def find_user(username: str) -> User | None:
    """Return the person with this name in any case. It compares in Python, as SQLite folds only ASCII letters."""
    wanted = User.normalize_username(username).casefold()
    return next((user for user in User.objects.all() if user.username.casefold() == wanted), None)


def owners_who_can_sign_in() -> QuerySet[User]:
    return User.objects.filter(role=Role.OWNER, is_active=True).exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)


@transaction.atomic
def add_user(by: User, username: str, role: str, email: str = "", password: str | None = None) -> User:
    """Add a person. Without a password, they cannot sign in until they have used a link."""
    require(by, Role.OWNER, "add people")
    user = User(username=User.normalize_username(username), role=_parse_role(role), email=email)
    if not username:
        raise Refused("The username is empty.", "Give one.")
    try:
        user.clean_fields(exclude=["password"])
    except ValidationError as error:
        raise Refused(" ".join(error.messages)) from None
    if password is None:
        user.set_unusable_password()
    else:
        set_password(user, password)
    taken = Refused(f"The username '{username}' is taken (upper and lower case count as the same).", "Choose another.")
    if find_user(username):
        raise taken
    try:
        user.save()
    except IntegrityError:
        raise taken from None
    log(by, f"added {user.username} as {user.role}", f"user:{user.pk}")
    return user


@transaction.atomic
def change_role(by: User, user: User, role: str) -> None:
    require(by, Role.OWNER, "change roles")
    new = _parse_role(role)
    _lock_with_owners(user)
    if new == user.role:
        return
    _prepare_to_step_down(user)
    log(by, f"changed the role of {user.username} from {user.role} to {new}", f"user:{user.pk}")
    user.role = new
    user.save(update_fields=["role"])


@transaction.atomic
def change_email(by: User, user: User, email: str) -> None:
    """Set a person's address. Only an owner may, since these addresses are the list of where mail can go."""
    require(by, Role.OWNER, "change an address")
    try:
        user.email = User._meta.get_field("email").clean(email.strip(), user)
    except ValidationError:
        raise Refused("That is not an email address.", "Write it like name@example.org, or leave it empty.") from None
    user.save(update_fields=["email"])
    log(by, f"set the address of {user.username} to {user.email or 'none'}", f"user:{user.pk}")


@transaction.atomic
def deactivate(by: User, user: User) -> None:
    require(by, Role.OWNER, "deactivate people")
    _lock_with_owners(user)
    if not user.is_active:
        return
    _prepare_to_step_down(user)
    user.is_active = False
    user.save(update_fields=["is_active"])
    user.links.all().delete()
    user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    log(by, f"deactivated {user.username}", f"user:{user.pk}")


@transaction.atomic
def reactivate(by: User, user: User) -> None:
    require(by, Role.OWNER, "reactivate people")
    if User.objects.filter(pk=user.pk, is_active=False).update(is_active=True):
        _end_sessions(user)  # They were only being refused, and would count again from here on.
        log(by, f"reactivated {user.username}", f"user:{user.pk}")
    user.is_active = True


@transaction.atomic
def change_password(by: User, current: str, new: str) -> None:
    if not by.check_password(current):
        raise Refused("That is not your current password.", "Type it again, or ask an owner for a reset link.")
    set_password(by, new)
    by.save(update_fields=["password"])
    by.links.all().delete()
    log(by, "changed their password", f"user:{by.pk}")


def set_password(user: User, password: str) -> None:
    """Check the password's strength and set it. The caller saves."""
    if storable(password) != password:
        raise Refused("The password holds a character that cannot be typed at sign-in.", "Choose another.")
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Refused(" ".join(error.messages), "Choose another.") from None
    user.set_password(password)


def _end_sessions(user: User) -> None:
    live = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [session.pk for session in live.iterator() if session.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=theirs).delete()


def _parse_role(name: str) -> Role:
    if name not in Role.values:
        raise Refused(f"There is no role '{name}'.", suggest(name, Role.values))
    return Role(name)


def _lock_with_owners(user: User) -> None:
    """Lock the user and every owner, so that of two who demote each other, the second sees that they are the last."""
    list(User.objects.filter(Q(role=Role.OWNER) | Q(pk=user.pk)).order_by("pk").select_for_update())
    user.refresh_from_db()


def _prepare_to_step_down(user: User) -> None:
    """Refuse to lose the last owner, and delete the links that this person made."""
    if user.is_owner and not owners_who_can_sign_in().exclude(pk=user.pk).exists():
        raise Refused(f"{user.username} is the last owner who can sign in.", "Make someone else an owner first.")
    Link.objects.filter(made_by=user.username).delete()  # A link they kept would let them back in as someone else.
