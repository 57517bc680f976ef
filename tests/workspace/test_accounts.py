from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
import time_machine
from django.db import IntegrityError, connection
from django.utils import timezone

from rulings.base.errors import NotAllowed, Refused
from rulings.people import accounts, links
from rulings.people.models import Activity, Link, Role, User
from tests.conftest import PASSWORD

pytestmark = [pytest.mark.django_db, pytest.mark.postgresql]

COMMAND_LINE = User(username="command line", role=Role.OWNER)


def parts(path):
    return path.strip("/").split("/")


def winners(*attempts):
    """Start the attempts together, and count those that were not refused."""
    start = Barrier(len(attempts))

    def attempt(action):
        start.wait()
        try:
            action()
        except Refused:
            return 0
        finally:
            connection.close()
        return 1

    with ThreadPoolExecutor(len(attempts)) as pool:
        return sum(pool.map(attempt, attempts))


def test_the_command_line_adds_a_person_and_it_is_logged():
    assert accounts.add_user(COMMAND_LINE, "first", "owner", "", PASSWORD).check_password(PASSWORD)
    logged = Activity.objects.get()
    assert logged.who == "command line" and all(word in str(logged) for word in (logged.who, "added first", "owner"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"username": "ÉLAN"}, "is taken"),
        ({"username": ""}, "is empty"),
        ({"username": "a\x00b"}, "valid username"),
        ({"username": "a\ud800"}, "valid username"),
        ({"username": "x" * 151}, "at most 150"),
        ({"role": "onwer"}, "Did you mean 'owner'"),
        ({"email": "nobody"}, "valid email"),
        ({"password": "password123"}, "too common"),
        ({"password": ""}, "too short"),
        ({"password": "long enough \x00"}, "cannot be typed"),
    ],
)
def test_a_bad_account_is_refused_with_the_reason(change, words):
    accounts.add_user(COMMAND_LINE, "élan", "viewer")
    with pytest.raises(Refused, match=words):
        accounts.add_user(COMMAND_LINE, **{"username": "new", "role": "viewer", **change})
    assert User.objects.count() == 1


def test_the_database_refuses_a_name_in_another_case(owner):
    with pytest.raises(IntegrityError):
        User.objects.create(username="OWNER")


def test_an_operator_cannot_invite(operator):
    with pytest.raises(NotAllowed):
        links.invite(operator, "new", "owner")


def test_the_last_owner_stays_until_an_invited_one_has_joined(owner):
    invitation = links.invite(owner, "next", "owner")
    with pytest.raises(Refused, match="last owner"):
        accounts.deactivate(owner, owner)
    with pytest.raises(Refused, match="last owner"):
        accounts.change_role(owner, owner, "viewer")
    links.choose_password(*parts(invitation), PASSWORD)
    accounts.change_role(owner, owner, "viewer")
    assert [user.username for user in accounts.owners_who_can_sign_in()] == ["next"]


@pytest.mark.django_db(transaction=True)
def test_two_owners_removing_each_other_at_once_leave_one(owner):
    other = accounts.add_user(owner, "other", "owner", "", PASSWORD)
    assert (
        winners(lambda: accounts.deactivate(COMMAND_LINE, other), lambda: accounts.deactivate(COMMAND_LINE, owner)) == 1
    )
    assert accounts.owners_who_can_sign_in().count() == 1


@pytest.mark.django_db(transaction=True)
def test_a_link_sent_by_several_at_once_works_for_one(owner, viewer):
    link = parts(links.reset_link(owner, viewer))
    assert winners(*[lambda: links.choose_password(*link, PASSWORD)] * 4) == 1


@pytest.mark.django_db(transaction=True)
def test_several_setup_links_used_at_once_make_one_owner():
    tokens = [parts(links.setup_link())[1] for _ in range(4)]
    assert winners(*[lambda token=token: links.set_up(token, f"u{token}", "", PASSWORD) for token in tokens]) == 1
    assert User.objects.count() == 1


def test_setup_ends_as_soon_as_an_owner_can_sign_in():
    link = parts(links.setup_link())
    accounts.add_user(COMMAND_LINE, "first", "owner", "", PASSWORD)
    assert (links.find(*link), links.setup_link()) == (None, None)


def test_setup_gives_a_password_to_an_owner_who_was_added_without_one():
    added = accounts.add_user(COMMAND_LINE, "first", "owner")
    assert links.set_up(parts(links.setup_link())[1], "First", "", PASSWORD) == added
    assert accounts.owners_who_can_sign_in().get() == added


def test_a_link_is_stored_hashed_serves_one_purpose_and_expires(owner, viewer):
    purpose, token = parts(links.reset_link(owner, viewer))
    assert token not in str([*Link.objects.values(), *Activity.objects.values()])
    assert links.find(purpose, token).user == viewer
    assert links.find("demo", token) is None
    with time_machine.travel(timezone.now() + timedelta(hours=25)), pytest.raises(Refused, match="expired"):
        links.choose_password(purpose, token, PASSWORD)


def test_a_link_dies_with_a_newer_one_a_new_password_or_a_deactivation(owner, viewer):
    for end_it in [
        lambda: links.reset_link(owner, viewer),
        lambda: accounts.change_password(viewer, PASSWORD, "a fresh long phrase"),
        lambda: (accounts.deactivate(owner, viewer), accounts.reactivate(owner, viewer)),
    ]:
        link = parts(links.reset_link(owner, viewer))
        end_it()
        assert links.find(*link) is None


def test_a_removed_owner_cannot_return_through_a_link_they_made(owner):
    leaver = accounts.add_user(owner, "leaver", "owner", "", PASSWORD)
    link = parts(links.reset_link(leaver, owner))
    accounts.deactivate(owner, leaver)
    assert links.find(*link) is None
