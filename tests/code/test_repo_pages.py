import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from loops.code.repos import items
from loops.code.repos.spec import RepoSpec
from loops.engine import store
from rulings import notices
from tests.code.repos.sample import Repository, an_item
from tests.support.operating import client_of

CONNECT = "/repos/-/connect/"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "calc")


def filled(repository, **more):
    return {"name": "calc", "git": repository.folder, "checks": "make a\r\n\r\nmake b", "check_files": "tests/", **more}


@pytest.mark.postgresql
def test_an_owner_connects_a_repository_and_adds_its_loops_at_l1(engine, repository):
    client = client_of(engine.owner)

    connected = client.post(CONNECT, filled(repository, worker="codex", setup="make c\r\nmake d"), follow=True)
    added = client.post("/repos/calc/loops/", follow=True)

    repo = store.named(RepoSpec, "calc")
    assert (repo.checks, repo.setup, repo.worker.preset) == (["make a", "make b"], "make c &&\nmake d", "codex")
    assert "Changes will land on main" in connected.text
    assert {loop.name: level.number for loop, level in added.context["loops"]}["daily-triage"] == 1
    assert "already a repository" in client.post(CONNECT, filled(repository)).text


@pytest.mark.slow
def test_a_form_that_is_wrong_says_why_and_stores_nothing(owner, repository, tmp_path):
    client = client_of(owner)
    for wrong, why in [
        ({"git": tmp_path / "absent"}, "Could not read"),
        ({"git": "--version"}, "whole path"),
        ({"branch": "trunk"}, "has no branch"),
        ({"github": "shop"}, "Write it as owner/name"),
        ({"name": "../up"}, "errorlist"),
    ]:
        page = client.post(CONNECT, filled(repository, **wrong))
        assert page.context["form"].errors and "make a" in page.text
        assert why in str(page.context["form"].errors)
    assert not store.all_of(RepoSpec)


@pytest.mark.slow
def test_only_an_owner_connects_one(operator, repository):
    assert client_of(operator).post(CONNECT, filled(repository)).status_code == 403


@pytest.mark.postgresql
def test_an_escalated_item_is_a_notice_until_an_operator_allows_more(engine, repository, operator, viewer):
    engine.apply(repository.definition())
    item = an_item(attempts=3, text="<script>x</script>", link="javascript:x")
    items.escalate(item, "It is <b>hard</b>.")
    url = item.get_absolute_url()

    assert [notice.link for notice in notices.current() if notice.topic == "item"] == [url]
    page = client_of(operator).get(url).text
    assert f'action="{url}allow-more/"' in page
    assert not any(raw in page for raw in ["<b>hard", "<script>x", "javascript:x"])
    assert client_of(viewer).post(f"{url}allow-more/").status_code == 403

    client_of(operator).post(f"{url}allow-more/")

    item.refresh_from_db()
    assert (item.attempts, [notice for notice in notices.current() if notice.topic == "item"]) == (0, [])


def test_many_escalations_are_one_notice_and_no_more_queries(engine, repository):
    engine.apply(repository.definition())
    client, counts = client_of(engine.owner), []
    client.get("/repos/calc/")
    for numbers in (range(1), range(1, 9)):
        for number in numbers:
            items.escalate(an_item(f"issue:{number}"), "Stuck.")
        with CaptureQueriesContext(connection) as queries:
            assert "Stuck." in client.get("/repos/calc/?state=escalated").text
        counts.append(len(queries))

    assert counts[0] == counts[1]
    assert [notice.count for notice in notices.current() if notice.topic == "item"] == [9]
