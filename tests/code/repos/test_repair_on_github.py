from loops.code.github.forge import GitHubForge
from loops.code.repos.models import Candidate, Item
from loops.engine import pauses
from tests.code.repos.repairing import does, finds, prepare, repair


def test_a_change_whose_base_moved_before_its_approval_is_not_pushed_and_is_asked_about_again(
    engine, repository, github
):
    github.folder = repository.folder
    prepare(engine, repository, more=github.field)
    github.issue()
    Item.objects.create(repo="calc", key="issue:1", kind="issue", facts={"number": 1}, updated_at=github.began)

    run = repair(engine, does(), finds(), finds(), item="issue:1")
    assert (run.state, github.writes) == ("waiting", []), run.detail

    repository.commit({"README": "Sums.\n"})
    run = engine.approve(run)
    assert (run.state, github.writes, repository.git("branch", "--list", "loopcourt/*")) == ("waiting", [], ""), (
        run.detail
    )

    assert engine.approve(run).output["outcome"] == "merged"
    merged = Candidate.objects.get(state="merged")
    assert repository.git("rev-parse", "main", "main^{tree}").split() == [merged.landed_as, merged.tree]
    assert github.issues[2]["merge_commit_sha"] == merged.landed_as
    assert merged.landed_as in github.comments[1][0]["body"]


def waiting_for_approval(engine, repository, github):
    github.folder = repository.folder
    prepare(engine, repository, more=github.field)
    return repair(engine, does(), finds())


def test_a_host_forbidden_to_the_loop_alone_stops_its_merge(engine, repository, github):
    run = waiting_for_approval(engine, repository, github)
    engine.rule(rule={"kind": "forbid_host", "host": "127.0.0.1"}, loops=["repair"])
    asked = len(github.requests)

    run = engine.approve(run)

    assert "127.0.0.1" in run.detail
    assert (len(github.requests), repository.git("rev-parse", "main").strip()) == (asked, Candidate.objects.get().base)


def test_a_loop_that_fell_to_l1_does_not_close_its_pull_request(engine, repository, github):
    run = waiting_for_approval(engine, repository, github)
    github.fail("PUT", 405, "At least 1 approving review is required by reviewers with write access.")
    run = engine.resume(engine.approve(run))
    pauses.deny(engine.owner, run.pauses.open().get())
    engine.rule(rule={"kind": "autonomy", "level": 1}, loops=["repair"])

    assert engine.settle(run).output["outcome"] == "denied"
    assert github.issues[1]["state"] == "open"


def test_a_task_stays_open_for_a_person_if_its_base_moved_during_the_merge(engine, repository, github, monkeypatch):
    run = waiting_for_approval(engine, repository, github)
    monkeypatch.setattr(GitHubForge, "merge_pull", lambda *args: repository.commit({"README": "Sums.\n"}))

    engine.approve(run)

    item = Item.objects.get(key="task:add")
    assert item.escalated_at and Candidate.objects.get().landed_as[:7] in item.escalation
    assert item.closed_at is None


def test_a_pull_requests_repair_that_is_not_on_its_branch_is_not_pushed_straight_to_main(engine, repository, github):
    github.folder = repository.folder
    prepare(engine, repository, more=github.field)
    Item.objects.create(repo="calc", key="pull:9", kind="pull", facts={"branch": "feature"})

    engine.approve(repair(engine, does(), finds(), item="pull:9"))

    assert Candidate.objects.get().pull["number"] == 1
