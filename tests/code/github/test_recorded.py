"""GitHub's own sample deliveries and recorded answers give the figures that are published with them."""

import json
from collections import Counter

import pytest

from loops.code.github import ci, syncing
from loops.code.github.client import GitHub
from loops.code.github.payloads import Issue, Pull
from loops.code.github.webhooks import Event
from loops.code.repos.models import Item
from loops.engine.applying import apply_text

HELLO = "Codertocat/Hello-World"


@pytest.fixture
def recorded(public_data):
    return lambda name: (public_data / "webhooks" / f"github-{name}.json").read_bytes()


@pytest.fixture
def take(recorded, deliver, owner):
    def take(name, action, repository=HELLO):
        github = f"github: {{repository: {repository}}}"
        apply_text(owner, f"kind: repo\nname: calc\ngit: /nowhere\nchecks: ['true']\n{github}", "test.yaml")
        assert deliver(recorded(name)).status_code == 202
        event = Event.model_validate_json(recorded(name))
        assert (event.action, event.repository.full_name) == (action, repository)
        return event

    return take


@pytest.mark.parametrize("action", ["opened", "labeled"])
def test_an_issue_event_gives_an_open_item(take, action):
    take(f"issues-{action}", action)
    item = Item.objects.get()
    assert (item.key, item.closed_at, item.facts["labels"]) == ("issue:1", None, ["bug"])


def test_a_pull_request_opens_and_closes_unmerged(take):
    for action in ["opened", "closed"]:
        take(f"pull_request-{action}", action)
        item = Item.objects.get()
        assert (item.key, bool(item.closed_at), item.facts["merged"]) == ("pull:2", action == "closed", False)


@pytest.mark.parametrize("conclusion", ["success", "failure"])
def test_a_check_run_reaches_its_pull_request(take, conclusion):
    take("pull_request-opened", "opened")
    take(f"check_run-{conclusion}", "completed")
    assert Item.objects.get().facts["checks"]["Octocoders-linter"]["conclusion"] == conclusion


def test_a_nameless_workflow_run_that_passed_is_no_item(take):
    run = take("workflow_run-completed", "completed", "octo-org/octo-repo").workflow_run
    assert (run.name, run.status, run.conclusion, run.pull_requests) == ("", "completed", "success", [])
    assert not Item.objects.exists()


@pytest.mark.parametrize(
    ("name", "shape", "first", "kinds", "closed"),
    [
        ("issues", Issue, 560, {"pull": 26, "issue": 4}, 30),
        ("issues-mixed-state", Issue, 8, {"issue": 8}, 2),
        ("pulls", Pull, 260, {"pull": 2}, 0),
    ],
)
def test_a_recorded_list_gives_its_items(repo, github, recorded, name, shape, first, kinds, closed):
    github.fail("list", 200, value=json.loads(recorded(f"rest-{name}")))
    for entry in GitHub(repo).listing(shape, "list").entries:
        syncing.store_issue("calc", entry)
    assert Item.objects.first().facts["number"] == first
    assert Counter(item.kind for item in Item.objects.all()) == kinds
    assert Item.objects.exclude(closed_at=None).count() == closed


def test_check_runs_are_counted_from_the_page_and_not_from_its_total(repo, github, recorded):
    page = json.loads(recorded("rest-check-runs"))
    github.fail("check-runs", 200, value=page)
    assert page["total_count"] == 8
    assert [check.conclusion for check in ci.checks(GitHub(repo), "a" * 40)] == ["success", "success"]
