import pytest

from loops.code.github import client, syncing
from loops.code.github.client import GitHubError
from loops.code.github.models import Contact
from loops.code.repos.models import Item
from tests.code.repos.sample import an_item

pytestmark = pytest.mark.postgresql


def open_keys():
    return sorted(Item.objects.filter(closed_at=None).values_list("key", flat=True))


def test_issues_pull_requests_and_failed_runs_become_items(repo, github):
    github.issue("Nul \0 in a title", labels=["bug"])
    github.pull(mergeable=False)
    github.issue()["labels"] = ["given as a bare name"]
    github.check("a" * 40)
    github.statuses["a" * 40] = [{"id": 5, "context": "jenkins", "state": "error"}]
    failed = github.run()
    github.run("success", workflow_id=8, pull_requests=[None])
    github.run(branch="nobody-asked")
    github.run(workflow_id=9, head_repository={"full_name": "other/calc"})
    github.run("success", branch="mend")

    assert syncing.sync(repo) == (4, 4, 0, True)
    assert open_keys() == ["failure:ci:7:main", "issue:1", "issue:3", "pull:2"]
    facts = {item.key: item.facts for item in Item.objects.all()}
    assert facts["issue:1"]["labels"] == ["bug"]
    assert (facts["pull:2"]["failing"], facts["pull:2"]["conflicts"]) == (["jenkins", "tests"], True)
    assert facts["failure:ci:7:main"]["run"] == failed["id"]


def test_a_second_sync_is_answered_wholly_from_stored_etags(repo, github):
    github.page_size = 1
    github.issue(), github.issue(), github.pull()
    syncing.sync(repo)
    github.requests.clear()
    assert syncing.sync(repo) == (3, 0, 0, True)
    assert {status for *_, status in github.requests} == {304}


def test_what_was_closed_or_deleted_is_pruned_and_local_items_stay(repo, github):
    github.issue(), github.issue(), github.issue(), github.pull(), github.run(branch="mend"), an_item()
    syncing.sync(repo)
    github.close(1), github.close(4), github.issues.pop(2)
    assert syncing.sync(repo).closed == 4
    assert open_keys() == ["issue:3", "task:add"]


def test_a_partial_listing_prunes_nothing(repo, github, monkeypatch):
    github.issue(), github.issue(), github.issue()
    syncing.sync(repo)
    github.close(1)
    github.page_size = 1
    github.fail("&page=2", 502)
    with pytest.raises(GitHubError) as error:
        syncing.sync(repo)
    assert error.value.status == 502
    assert "502" in Contact.objects.get().problem
    monkeypatch.setattr(client, "MOST_PAGES", 1)
    assert syncing.sync(repo) == (3, 0, 0, False)


def test_an_open_issue_that_paging_skipped_is_not_pruned(repo, github):
    github.issue()
    syncing.sync(repo)
    github.fail(r"issues\?", 200, value=[])
    assert syncing.sync(repo) == (1, 0, 0, True)


def test_confirming_asks_github_and_does_not_take_lost_access_for_a_deletion(repo, github):
    github.issue()
    syncing.sync(repo)
    item = Item.objects.get()
    assert syncing.confirm_open(item)
    github.fail("calc$", 404, "Not Found")
    with pytest.raises(GitHubError, match="GITHUB_TOKEN") as error:
        syncing.confirm_open(item)
    assert error.value.status == 404
    assert open_keys() == ["issue:1"]
    github.close(1)
    assert not syncing.confirm_open(item)


def test_attempts_outlast_failed_runs_and_start_afresh_after_a_green_one(repo, github):
    github.run()
    syncing.sync(repo)
    Item.objects.update(attempts=2)
    item = Item.objects.get()
    github.run(head="c" * 40)
    assert syncing.confirm_open(item)
    assert (item.attempts, item.facts["head"]) == (2, "c" * 40)
    github.run("success", head="d" * 40)
    assert not syncing.confirm_open(item)
    github.run(head="e" * 40)
    assert syncing.confirm_open(item)
    assert item.attempts == 0
