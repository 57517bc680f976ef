import json

import pytest
from django.core import serializers

from loops.code.github import forge, syncing
from loops.code.github.client import GitHub, GitHubError
from loops.code.github.models import Answer
from loops.code.repos.models import Candidate
from loops.code.repos.spec import RepoSpec
from loops.engine import store
from loops.engine.models import Entry
from tests.code.repos.sample import FIX, Repository, an_item
from tests.standins.github import TOKEN

L2 = {"kind": "autonomy", "level": 2}


@pytest.fixture
def repository(engine, github, tmp_path):
    repository = Repository(tmp_path / "calc")
    github.folder = repository.folder
    engine.apply(repository.definition(github.field))
    return repository


def step(name, id=None, **args):
    return {"id": id or name, "tool": {"name": name, "args": args}}


def changed(command=FIX):
    an_item()
    work = {"repo": "calc", "item": "task:add", "steps": [step("command", run=command)]}
    return {"id": "work", "working_copy": work}


def of_candidate(name):
    return step(name, candidate="{{ steps.work.output.candidate }}")


def test_reading_works_at_l1_and_never_stores_the_token(engine, repository, github):
    github.pull(body=f"My token is {TOKEN}"), github.issue(), github.check("a" * 40)
    github.reviews[1] = [{"state": "CHANGES_REQUESTED", "user": None}, {"path": "calc.sh", "body": "Why?"}]
    run = engine.run_steps(
        step("github_list", repo="calc"),
        step("github_read", repo="calc", number=1),
        {"id": "both", "transform": ["{{ steps.github_list.output }}", "{{ steps.github_read.output }}"]},
    )
    listed, read = run.output
    assert [each["number"] for each in listed["found"]] == [2]
    assert read["checks"] == [{"name": "tests", "conclusion": "failure"}]
    assert (read["reviews"][0]["state"], read["review_comments"][0]["body"]) == ("CHANGES_REQUESTED", "Why?")
    assert read["text"] == "My token is [redacted]"
    assert TOKEN not in serializers.serialize("json", [*Entry.objects.all(), *Answer.objects.all()])


def test_writing_takes_l2_and_an_open_item(engine, repository, github):
    github.issue(labels=["old"])
    writes = (
        step("github_comment", repo="calc", number=1, text="Seen."),
        step("github_label", repo="calc", number=1, labels=["bug"]),
    )
    assert ["At L1" in engine.run_steps(each).detail for each in writes] == [True, True]
    assert github.writes == []
    engine.rule(rule=L2)
    assert engine.run_steps(*writes).output == ["old", "bug"]
    github.close(1)
    assert "has been closed" in engine.run_steps(*writes).detail
    assert [comment["body"] for comment in github.comments[1]] == ["Seen."]


def test_an_order_to_a_bot_needs_approval(engine, repository, github):
    github.pull()
    engine.rule(rule=L2)
    for order in [
        step("github_comment", repo="calc", number=1, text="Fine.\n/merge"),
        step("github_label", repo="calc", number=1, labels=["automerge"]),
    ]:
        assert engine.run_steps(order).pauses.open().get().kind == "approval"
    assert github.writes == []


@pytest.mark.parametrize("how", ["hung up", "502"])
def test_a_comment_whose_answer_is_lost_is_not_sent_again(engine, repository, github, how):
    github.issue()
    engine.rule(rule=L2)
    github.lose_answer("POST") if how == "hung up" else github.fail("POST", 502)
    run = engine.run_steps(step("github_comment", repo="calc", number=1, text="Seen."))
    assert run.pauses.open().get().kind == "uncertain"
    assert len(github.writes) == 1


def test_a_ruling_on_one_loop_keeps_it_from_the_api(engine, repository, github):
    listing = step("github_list", repo="calc")
    assert engine.run_steps(listing).state == "succeeded"
    github.requests.clear()
    engine.rule(rule={"kind": "forbid_host", "host": "127.0.0.1"}, loops=["test"])
    assert engine.run_steps(listing).state != "succeeded"
    assert github.requests == []


@pytest.mark.parametrize(("command", "rule", "said"), [("touch a", L2, "not passed"), (FIX, None, "At L1")])
def test_no_pull_request_is_opened_unverified_or_at_l1(engine, repository, github, command, rule, said):
    engine.rule(rule=rule)
    run = engine.run_steps(changed(command), of_candidate("check_candidate"), of_candidate("github_open_pull"))
    assert said in run.detail
    assert (github.writes, repository.git("branch", "--list", "loopcourt/*")) == ([], "")


@pytest.mark.postgresql
def test_a_candidate_lands_once_though_answers_are_lost_and_ci_is_remembered(engine, repository, github):
    engine.rule(rule=L2)
    github.lose_answer("POST .*pulls"), github.lose_answer("PUT")
    run = engine.run_steps(changed(), *map(of_candidate, ["check_candidate", "github_open_pull", "merge_candidate"]))
    assert github.writes == []
    assert engine.approve(run).pauses.open().get().tool == "merge_candidate"
    assert engine.approve(run).state == "succeeded"
    assert github.writes == [("POST", "pulls"), ("PUT", "pulls/1/merge")]
    candidate = Candidate.objects.get()
    assert repository.git("rev-parse", "main", "main^{tree}").split() == [candidate.landed_as, candidate.tree]

    github.check(candidate.pull["head"], "success"), github.check(candidate.landed_as, "failure")
    syncing.sync(repo := store.named(RepoSpec, "calc"))
    assert [(each.candidate, each.commit) for each in syncing.contradicting_verdicts()] == [
        (candidate, candidate.landed_as)
    ]
    github.check(candidate.landed_as, "success")
    syncing.sync(repo)
    assert (candidate.ci_verdicts.count(), syncing.contradicting_verdicts().count()) == (3, 0)


@pytest.mark.postgresql
def test_a_pull_request_is_merged_only_at_the_verified_head(engine, repository, github):
    repository.git("switch", "--create", "mend")
    verified = repository.commit({"a": "1"})
    hub = forge.GitHubForge(GitHub(store.named(RepoSpec, "calc")))
    number, _ = hub.open_pull("mend", "main", "Mend", "")
    before_the_push = json.loads(json.dumps(github.issues[number]))
    repository.commit({"a": "2"})
    with pytest.raises(GitHubError, match="Someone has pushed"):
        hub.merge_pull(number, verified)
    github.fail("GET .*pulls/1", 200, value=before_the_push)
    with pytest.raises(GitHubError, match="Head branch was modified"):
        hub.merge_pull(number, verified)
    hub.close_pull(number, "Cancelled."), hub.close_pull(number, "Cancelled.")
    assert (github.issues[number]["merged_at"], len(github.comments[number])) == (None, 1)
