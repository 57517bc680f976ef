import time
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from loops.code.github import ci, client
from loops.code.github.client import GitHub, GitHubError, RateLimited
from loops.code.github.models import Allowance
from loops.code.github.payloads import Issue
from loops.engine.case_law import Forbidden
from loops.tools import ToolError
from rulings.law.drafts import Draft
from rulings.law.recording import record
from tests.standins.github import zipped

XML = b"<testsuite><testcase name='adds'/></testsuite>"
NOW = datetime(2026, 1, 5, tzinfo=UTC)
SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(NOW.timestamp()) + 599)}


def issues(repo):
    return [issue.number for issue in GitHub(repo).listing(Issue, "issues").entries]


@pytest.mark.parametrize("header", ["Link", "Location"])
def test_neither_a_next_page_nor_a_redirect_leads_to_another_host(repo, github, header):
    elsewhere = github.storage.serve("/issues", "[]")
    value = f'<{elsewhere}>; rel="next"' if header == "Link" else elsewhere
    github.fail("issues", 200 if header == "Link" else 301, headers={header: value}, value=[])
    with pytest.raises(GitHubError, match="not the API's host"):
        issues(repo)
    assert github.storage.requests == []


def test_a_renamed_repository_is_followed_on_the_same_host(repo, github):
    github.issue()
    github.fail("issues", 301, headers={"Location": "/repos/octo/calc/issues"})
    assert issues(repo) == [1]


def test_a_full_last_page_is_not_trusted_to_stay_the_last(repo, github, monkeypatch):
    monkeypatch.setattr(client, "PER_PAGE", 1)
    github.issue(state="closed"), github.issue()
    assert issues(repo) == [2]
    github.change(1, state="open")
    assert issues(repo) == [2, 1]


@pytest.mark.parametrize(
    ("headers", "refusals", "seconds"),
    [
        (SPENT, 0, 600),
        (SPENT, 1, 600),
        ({**SPENT, "x-ratelimit-remaining": "9", "retry-after": "5"}, 1, 5),
        ({"retry-after": "5"}, 2, 120),
        ({"retry-after": "soon"}, 1, 60),
        ({}, 3, 240),
        ({}, 99, 3600),
        ({**SPENT, "x-ratelimit-reset": "1"}, 1, 60),
    ],
)
def test_the_hold_is_what_github_asks_or_else_doubles(headers, refusals, seconds):
    assert client.backoff(headers, refusals, NOW) == timedelta(seconds=seconds)


@pytest.mark.postgresql
@pytest.mark.parametrize("kind", ["primary", "secondary"])
def test_after_a_rate_limit_nothing_is_sent_until_it_ends(repo, github, kind):
    spent = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 900}
    github.fail("issues", 403, f"You have exceeded a {kind} rate limit", spent if kind == "primary" else {})
    for _ in range(3):
        with pytest.raises(RateLimited) as limited:
            issues(repo)
        assert limited.value.until == Allowance.objects.get().held_until > timezone.now()
    assert len(github.requests) == 1
    Allowance.objects.update(held_until=timezone.now())
    assert issues(repo) == []
    assert Allowance.objects.get().refusals == 0


@pytest.mark.postgresql
def test_a_short_limit_is_waited_out_and_writes_take_turns(repo, github, monkeypatch):
    github.fail("issues", 429, headers={"Retry-After": 1})
    assert issues(repo) == []
    assert [status for *_, status in github.requests] == [429, 200]
    monkeypatch.setattr(client, "BETWEEN_WRITES", timedelta(minutes=1))
    first, second = client.reserve_write("a token"), client.reserve_write("a token")
    assert second - first == timedelta(minutes=1)


def test_a_missing_permission_is_no_rate_limit(repo, github):
    github.fail("issues", 403, "Resource not accessible by personal access token")
    with pytest.raises(GitHubError, match=r"not accessible .*GITHUB_TOKEN") as error:
        issues(repo)
    assert error.value.status == 403
    assert issues(repo) == []


@pytest.mark.parametrize(("token", "said"), [("ghp_expired", "Replace the token"), ("ghp_two\nlines", "Paste")])
def test_a_bad_token_is_named_and_not_shown(repo, monkeypatch, token, said):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    with pytest.raises(GitHubError, match=said) as error:
        issues(repo)
    assert "ghp_" not in str(error.value)


def test_a_forbidden_host_gets_no_request(repo, github, owner):
    record(owner, [Draft.model_validate({"text": "No.", "rule": {"kind": "forbid_host", "host": "127.0.0.1"}})])
    with pytest.raises(Forbidden):
        issues(repo)
    assert github.requests == []


def test_logs_and_reports_are_fetched_without_the_token(repo, github):
    log = "\x1b[31mFAILED adds\x1b[0m\n##[error]Exit code 1.\nCleaning up"
    run = github.run(log=log, junit={"../a/junit.xml": XML, "coverage.xml": "<coverage/>"})["id"]
    github.artifact(run, b"not a zip", name="site")
    github.artifact(run, b"not a zip", expired=True)
    assert ci.logs(repo, run) == "== tests ==\nFAILED adds\n##[error]Exit code 1."
    assert list(ci.junit_files(repo, run).values()) == [XML]
    assert [headers["Authorization"] for _, headers in github.storage.requests] == [None] * 3


def test_an_artifact_that_was_uploaded_unzipped_is_the_file_itself(repo, github):
    github.artifact(run := github.run()["id"], XML, name="junit.xml")
    github.artifact(run, b"<html></html>", name="report.html")
    assert list(ci.junit_files(repo, run).values()) == [XML]


def test_a_download_from_an_unlisted_private_host_is_refused(repo, github, settings):
    settings.LOOPCOURT_PRIVATE_HOSTS = []
    with pytest.raises(ToolError, match="private address"):
        ci.logs(repo, github.run()["id"])
    assert github.storage.requests == []


def test_a_rerun_is_a_new_attempt_whose_reports_can_be_told_apart(repo, github):
    run = github.run(log="first", junit={"a.xml": XML}, rerun={"conclusion": "success", "junit": {"b.xml": XML}})["id"]
    first = ci.junit_files(repo, run)
    ci.rerun(repo, run)
    assert (ci.get_run(repo, run).run_attempt, ci.get_run(repo, run).passed) == (2, True)
    assert "first" in ci.logs(repo, run, attempt=1)
    assert [name[-5:] for name in ci.junit_files(repo, run) if name not in first] == ["b.xml"]


@pytest.mark.parametrize(
    ("files", "said"),
    [({"a.xml": " " * 600, "b.xml": " " * 600}, "XML over"), (dict.fromkeys("abcd", ""), "more than"), (None, "zip")],
)
def test_an_artifact_past_a_limit_is_refused_by_name(repo, github, monkeypatch, files, said):
    monkeypatch.setattr(ci, "LARGEST_UNPACKED", 1000)
    monkeypatch.setattr(ci, "MOST_MEMBERS", 3)
    github.artifact(run := github.run()["id"], zipped(files) if files else zipped({"a.xml": XML})[:-9])
    with pytest.raises(GitHubError, match=f"'test-results' .*{said}"):
        ci.junit_files(repo, run)
