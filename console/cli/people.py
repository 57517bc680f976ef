"""Who a command acts as. `--as` is a claim, not a sign-in: whoever can run the command already holds the database.

This is apart from `output`, which is imported before Django is set up and so cannot import models.
"""

from console.cli.output import invocation
from rulings.base.errors import Refused, suggest
from rulings.people import accounts
from rulings.people.models import Role, User


def person(name: str) -> User:
    if user := accounts.find_user(name):
        return user
    raise Refused(f"There is no user {name!r}.", suggest(name, User.objects.values_list("username", flat=True)))


def named_person() -> User | None:
    """Return the user whom `--as` names, if it was given."""
    name = invocation().acting_as
    if name is None:
        return None
    user = person(name)
    if not user.is_active:
        raise Refused(f"{user.username} is deactivated.", "An owner can reactivate them on the People page.")
    return user


def actor() -> User:
    """Return who acts: the user whom `--as` names, else the only owner, else a stand-in until there is an owner."""
    if user := named_person():
        return user
    owners = list(User.objects.filter(role=Role.OWNER, is_active=True).order_by("username"))
    if len(owners) > 1:
        raise Refused(f"There are several owners ({', '.join(map(str, owners))}).", "Say who acts, with --as USER.")
    return owners[0] if owners else User(username="command line", role=Role.OWNER)
