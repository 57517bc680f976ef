import json
from urllib.parse import urlencode

import pytest

from loops.code.github import webhooks
from loops.code.github.models import Delivery
from loops.code.repos.models import Item
from tests.standins.github import REPOSITORY

pytestmark = [pytest.mark.usefixtures("repo"), pytest.mark.postgresql]


def event(action="opened", **about):
    return json.loads(json.dumps({"action": action, "repository": REPOSITORY, **about}))


def test_a_delivery_counts_once_in_either_content_type(deliver, github):
    opened = event(issue=github.issue("1 + 1 & more"))
    assert [deliver(opened).status_code for _ in range(2)] == [202, 200]
    assert deliver(urlencode({"payload": json.dumps(event(issue=github.issue("2 + 2")))}).encode()).status_code == 202
    assert [item.title for item in Item.objects.all()] == ["1 + 1 & more", "2 + 2"]


def test_what_is_unsigned_foreign_malformed_or_too_much_changes_nothing(deliver, github, monkeypatch):
    opened = event(issue=github.issue())
    assert deliver(opened, secret="none has been made").status_code == 401
    assert deliver({**opened, "repository": {"full_name": "octo/other"}}).status_code == 422
    assert deliver(opened, secret="a wrong one").status_code == 401
    assert [deliver(body).status_code for body in [b"{", b"\xff", [], event(issue={})]] == [400, 400, 422, 422]
    monkeypatch.setattr(webhooks, "MOST_A_MINUTE", 0)
    assert deliver(opened).status_code == 429
    assert not Item.objects.exists()
    assert not Delivery.objects.exists()


@pytest.mark.parametrize("same_second", [False, True])
def test_a_late_opening_does_not_undo_a_closing(deliver, github, same_second):
    opened = event(issue=github.issue())
    closed = github.close(1) | ({"updated_at": opened["issue"]["updated_at"]} if same_second else {})
    deliver(event("closed", issue=closed)), deliver(opened)
    assert Item.objects.get().closed_at
    deliver(event("reopened", issue=github.change(1, state="open")))
    assert not Item.objects.get().closed_at


def test_a_deleted_comment_is_not_a_deleted_issue(deliver, github):
    deliver(event("deleted", issue=github.issue(), comment={}))
    assert not Item.objects.get().closed_at
    deliver(event("deleted", issue=github.change(1)))
    assert Item.objects.get().closed_at


def test_checks_belong_to_one_head_and_a_late_start_does_not_undo_a_result(deliver, github):
    deliver(event(pull_request=github.pull()))
    deliver(event("completed", check_run=(check := github.check("a" * 40))))
    deliver(event("created", check_run=check | {"conclusion": None}))
    assert Item.objects.get().facts["failing"] == ["tests"]
    deliver(event("synchronize", pull_request=github.change(1, head=github.issues[1]["head"] | {"sha": "c" * 40})))
    assert "failing" not in Item.objects.get().facts


def test_a_late_failure_does_not_undo_a_later_pass(deliver, github):
    first, second, third = (event("completed", workflow_run=github.run(how)) for how in ["failure"] * 2 + ["success"])
    deliver(first), deliver(third), deliver(second)
    assert Item.objects.get().closed_at


def test_only_the_owner_makes_a_secret_and_only_operators_sync(client, owner, operator, viewer, github, deliver):
    github.issue()
    client.force_login(viewer)
    assert client.post("/repos/calc/sync/").status_code == 403
    client.force_login(operator)
    assert client.post("/repos/calc/webhook-secret/").status_code == 403
    assert "1 open, 1 new" in client.post("/repos/calc/sync/", follow=True).text
    client.force_login(owner)
    shown = client.post("/repos/calc/webhook-secret/")
    assert "no-store" in shown["Cache-Control"]
    assert deliver({"zen": "Hello.", "hook_id": 1}, shown.context["secret"]).status_code == 202
    page = client.get("/repos/calc/")
    assert page.context["github"]["has_secret"] and 'action="/repos/calc/webhook-secret/"' in page.text
    assert shown.context["secret"] not in page.text
