import pytest
from django.test import Client

from rulings.people import links
from rulings.people.models import Activity, Link, User
from tests.conftest import PASSWORD

NEW = {"password": "a fresh long phrase", "again": "a fresh long phrase"}


@pytest.mark.postgresql
@pytest.mark.django_db
def test_opening_the_setup_link_changes_nothing_and_sending_it_works_once(client):
    path = links.setup_link()
    assert [client.get(path).status_code for _ in range(2)] == [200, 200]
    assert not User.objects.exists()
    assert client.post(path, {"username": "first", **NEW}).url == "/"
    assert client.get("/people/").status_code == 200
    assert Client().post(path, {"username": "second", **NEW}).status_code == 410


@pytest.mark.django_db
@pytest.mark.parametrize(("password", "again", "words"), [("short", "short", "too short"), ("one", "two", "differ")])
def test_a_bad_password_keeps_the_link_and_the_typed_name(client, password, again, words):
    path = links.setup_link()
    html = client.post(path, {"username": "first", "password": password, "again": again}).text
    assert words in html
    assert 'value="first"' in html
    assert client.get(path).status_code == 200


def test_an_invitation_is_shown_once_at_the_public_address(client, owner, settings):
    settings.LOOPCOURT_URL = "https://loops.example.org"
    client.force_login(owner)
    response = client.post("/people/invite/", {"username": "new", "role": "viewer"})
    assert "https://loops.example.org/invitation/" in response.text
    assert "no-store" in response["Cache-Control"]
    assert "is taken" in client.post("/people/invite/", {"username": "NEW", "role": "viewer"}).text


@pytest.mark.parametrize("action", ["", "reset/", "deactivate/", "reactivate/"])
def test_only_an_owner_manages_people(client, operator, viewer, action):
    client.force_login(operator)
    assert client.get("/people/").status_code == 403
    assert client.post(f"/people/{viewer.pk}/{action}", {"role": "owner"}).status_code == 403
    assert not Activity.objects.exists()


def test_deactivating_ends_an_open_session_and_reactivating_lets_them_back(client, owner, viewer):
    theirs = Client()
    theirs.force_login(viewer)
    client.force_login(owner)
    assert "Deactivated" in client.post(f"/people/{viewer.pk}/deactivate/", follow=True).text
    assert theirs.get("/activity/").status_code == 302
    client.post(f"/people/{viewer.pk}/reactivate/")
    assert (theirs.get("/activity/").status_code, client.get("/activity/").status_code) == (302, 200)
    assert theirs.post("/sign-in/", {"username": "viewer", "password": PASSWORD}).status_code == 302


@pytest.mark.postgresql
def test_the_last_owner_is_told_why_they_cannot_step_down(client, owner):
    client.force_login(owner)
    assert "last owner" in client.post(f"/people/{owner.pk}/", {"role": "viewer"}).text


def test_changing_a_password_signs_out_only_the_other_browsers(client, viewer):
    other = Client()
    other.force_login(viewer)
    client.force_login(viewer)
    assert "not your current" in client.post("/account/", {"current": "wrong", **NEW}).text
    assert other.get("/activity/").status_code == 200
    client.post("/account/", {"current": PASSWORD, **NEW})
    assert (client.get("/activity/").status_code, other.get("/activity/").status_code) == (200, 302)


@pytest.mark.postgresql
def test_activity_is_paged_and_filtered_by_person(client, viewer):
    Activity.objects.bulk_create(Activity(who=who, did=f"did <{n}>") for n in range(51) for who in ["a", "b"])
    client.force_login(viewer)
    response = client.get("/activity/?who=a&page=2")
    assert [str(entry) for entry in response.context["page"]] == ["a did <0>"]
    assert "did &lt;0&gt;" in response.text
    assert "?who=a&amp;page=1" in response.text
    assert list(client.get("/activity/?who=%00&page=x").context["page"]) == []


def test_the_demo_link_works_only_in_a_demo_and_only_by_post(client, owner, settings):
    path = links.demo_link()
    assert (client.get(path).status_code, client.post(path).status_code) == (404, 404)
    settings.LOOPCOURT_DEMO = True
    assert client.post("/demo/not-the-token/").status_code == 404
    assert client.get(path).status_code == 200
    assert client.get("/people/").status_code == 302
    assert Link.objects.count() == 1
    client.post(path)
    assert "sample data" in client.get("/people/").text
