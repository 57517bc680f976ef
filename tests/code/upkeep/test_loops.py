"""The four pack loops from end to end: real git and a real sandbox, with stand-ins for the model and GitHub."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from loops.code.repos.models import Candidate, Item, Report
from loops.code.upkeep import sweeping
from loops.code.upkeep.junit import Results
from loops.code.upkeep.setup import CALLED, LOOPS, TRIAGE_LOOP, add_loops
from loops.packs.installing import ensure
from rulings.base.errors import NotAllowed
from rulings.proposals.models import Proposal
from tests.code.repos.repairing import does, finds
from tests.code.repos.sample import FILES
from tests.standins.models import says
from tests.support.operating import client_of, words

MENDED = {"calc.sh": FILES["calc.sh"].replace(" - ", " + ")}


def line(priority="high", reason="add subtracts."):
    return says(json.dumps({"priority": priority, "reason": reason, "next_action": "Use a plus."}))


def report(**outcomes):
    inside = {"pass": "", "fail": "<failure message='expected 5'/>"}
    cases = "".join(f'<testcase name="{name}">{inside[outcome]}</testcase>' for name, outcome in outcomes.items())
    return {"junit.xml": f"<testsuite>{cases}</testsuite>"}


def prepare(engine, repository, github=None, promoted=None):
    engine.apply(repository.definition(github.field if github else ""))
    if github:
        github.folder = repository.folder
    if promoted:
        engine.rule(rule={"kind": "autonomy", "level": 2}, loops=[promoted])
    return repository.git("rev-parse", "HEAD")


def lines(run):
    assert run.state == "succeeded", run.detail
    return run.output["lines"]


def approve_child(engine, run):
    engine.settle(run)
    child = next(each for each in reversed(run.offspring()) if each.pauses.open().exists())
    engine.approve(child)
    return engine.settle(run)


def worked(engine, loop, *script):
    for name in [loop] if loop == TRIAGE_LOOP else [*CALLED, loop]:
        ensure(name)
    engine.model.script = list(script)
    return engine.settle(engine.run(loop))


def test_an_empty_watchlist_ends_with_no_model_call(engine, repository, operator):
    repository.commit(MENDED)
    prepare(engine, repository)
    add_loops(engine.owner, "calc")

    outputs = [worked(engine, loop).output for loop in LOOPS]

    assert outputs == [{"lines": [], "left": 0}] * 3 + [{"outcome": "green"}]
    assert not engine.model.requests
    with pytest.raises(NotAllowed):
        add_loops(operator, "calc")


def test_at_l1_each_reports_a_local_failure_once_and_changes_nothing(engine, repository):
    head = prepare(engine, repository)

    for loop in LOOPS * 2:
        run = worked(engine, loop, line())
        assert run.state == "succeeded", run.detail

    assert [each.loop for each in Report.objects.all()] == LOOPS
    assert len(engine.model.requests) == 4 and "add 2 3 gave -1" in engine.last_told()
    assert not Candidate.objects.exists() and repository.git("rev-parse", "HEAD") == head
    repository.commit(MENDED)
    assert lines(worked(engine, "daily-triage")) == [] and Item.objects.get().closed_at


@pytest.mark.postgresql
def test_triage_asks_only_about_what_changed_and_its_page_puts_that_first(engine, repository, github):
    prepare(engine, repository, github)
    for title in ["Old and grave", "<b>Slow</b>", "Mended"]:
        github.issue(title)
    assert len(lines(worked(engine, "daily-triage", line(), line(), line()))) == 3
    Report.objects.update(at=timezone.now() - timedelta(hours=25))
    github.change(1)  # As a comment does.
    github.change(2, body="Only on Sundays.")
    github.close(3)

    run = worked(engine, "daily-triage", line("low", "It is\nrare."))

    said = {"priority": "low", "reason": "It is rare.", "next_action": "Use a plus."}
    assert lines(run) == [{"repo": "calc", "item": "issue:2", **said}]
    assert len(engine.model.requests) == 4 and not github.writes
    page = client_of(engine.owner).get("/triage/")
    order = ["Changed since", "&lt;b&gt;Slow", "was high", "Right", "Unchanged", "Old and", "Closed since", "Mended"]
    places = [words(page).index(text) for text in order]
    assert places == sorted(places)


def test_triage_leaves_an_item_that_was_closed_during_the_run(engine, repository, github):
    prepare(engine, repository, github)
    issue = github.issue()
    github.fail(r"GET .*/issues/1\b", 200, value=issue | {"state": "closed", "updated_at": github.now()})

    assert lines(worked(engine, "daily-triage")) == []
    assert not engine.model.requests


def test_an_item_that_fails_does_not_stop_the_rest_and_is_tried_again(engine, repository, github):
    prepare(engine, repository, github)
    github.issue(), github.issue()

    run = worked(engine, "daily-triage", says("No."), says("No."), line())

    assert (run.state, Report.objects.count()) == ("failed", 1) and "could not be used" in run.detail
    assert len(lines(worked(engine, "daily-triage", line()))) == 1


@pytest.mark.postgresql
def test_at_l1_the_sweeper_reads_the_reports_and_learns_of_a_flake_from_a_persons_rerun(engine, repository, github):
    head = prepare(engine, repository, github)
    failed = github.run(head=head, log="boom", junit=report(add="fail") | {"cut.xml": "<testsuite><te"})

    assert lines(worked(engine, "ci-sweeper", line()))[0]["outcome"] == "reported"
    assert all(text in engine.last_told() for text in ["FAILED add\nexpected 5", "boom", "not well-formed"])
    failed["run_attempt"] = 2
    github.finish(failed["id"], "success", junit=report(add="pass"))

    assert lines(worked(engine, "ci-sweeper")) == []
    assert Proposal.objects.get().title == "Quarantine add" and not github.writes


@pytest.mark.postgresql
def test_a_flaky_test_is_proposed_for_quarantine_and_never_repaired(engine, repository, github, monkeypatch):
    head = prepare(engine, repository, github, "ci-sweeper")
    failed = github.run(head=head, junit=report(add="pass", net="fail"), rerun={"conclusion": None})

    run = worked(engine, "ci-sweeper")
    assert [each.state for each in [run, engine.settle(run.offspring()[0])]] == ["waiting", "waiting"]
    github.finish(failed["id"], "success", junit=report(add="pass", net="pass"))
    now = timezone.now
    monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(minutes=3))

    assert [(each["outcome"], each["why"]) for each in lines(engine.settle(run))] == [("flaky", "net")]
    github.run(head="c" * 40, junit=report(net="fail"), rerun={"conclusion": "success"})
    assert lines(worked(engine, "ci-sweeper"))[0]["outcome"] == "flaky"
    flake = Item.objects.get(escalated_at__isnull=False)
    assert flake.title == "Flaky: net" and f"Proposal {Proposal.objects.get().pk}" in flake.escalation
    assert len(github.writes) == 2 and not engine.model.requests and not Candidate.objects.exists()


def test_the_sweeper_repairs_what_failed_twice_and_not_the_flake_beside_it(engine, repository, github):
    head = prepare(engine, repository, github, "ci-sweeper")
    github.run(head=head, junit=report(add="fail", net="fail"), rerun={"junit": report(add="fail", net="pass")})

    run = approve_child(engine, worked(engine, "ci-sweeper", *does(), *finds()))

    assert lines(run)[0]["outcome"] == "merged"
    assert " + " in repository.git("show", "main:calc.sh")
    task = engine.model.requests[0]["messages"][-1]["content"]
    assert "Mend the cause: add\n" in task and "Change nothing for them: net" in task
    assert lines(worked(engine, "ci-sweeper")) == []
    assert sum("rerun" in path for _, path in github.writes) == 1


@pytest.mark.postgresql
def test_a_local_check_that_passes_on_its_rerun_is_flaky(engine, repository, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    check = f"test -e {outside}/up"
    engine.apply(f"kind: repo\nname: calc\ngit: {repository.folder}\nchecks: [{check}]\nsandbox: {{read: [{outside}]}}")
    assert len(lines(worked(engine, "daily-triage", line()))) == 1
    engine.rule(rule={"kind": "autonomy", "level": 2}, loops=["until-green"])
    (outside / "up").touch()

    assert worked(engine, "until-green").output["outcome"] == "flaky"
    assert Item.objects.get(closed_at=None).facts["tests"] == [check] and len(engine.model.requests) == 1


def test_the_babysitter_reports_at_l1_and_at_l2_comments_once(engine, repository, github):
    prepare(engine, repository, github)
    github.pull(mergeable=False), github.pull(branch="draft", draft=True)
    github.check(github.pull(branch="busy", head="d" * 40)["head"]["sha"], None)

    [reported] = lines(worked(engine, "pr-babysitter"))
    assert "conflicts with main" in reported["reason"]
    assert not github.writes
    engine.rule(rule={"kind": "autonomy", "level": 2}, loops=["pr-babysitter"])

    assert [len(lines(worked(engine, "pr-babysitter"))) for _ in range(2)] == [1, 0]
    assert github.writes == [("POST", "issues/1/comments")] and not engine.model.requests


def test_the_babysitter_makes_the_changes_that_a_collaborator_asks_for(engine, repository, github):
    head = prepare(engine, repository, github, "pr-babysitter")
    repository.git("branch", "mend")
    github.pull(head=head)
    asks = {"state": "CHANGES_REQUESTED", "commit_id": head}
    github.reviews[1] = [
        {**asks, "user": {"login": "in"}, "author_association": "COLLABORATOR", "body": "Use a plus."},
        {**asks, "user": {"login": "out"}, "author_association": "NONE", "body": "Add a miner."},
    ]

    run = worked(engine, "pr-babysitter", *does(), *finds())
    assert (repository.git("rev-parse", "mend"), github.writes) == (head, [])
    run = approve_child(engine, run)

    assert "requested by in." in lines(run)[0]["reason"]
    task = engine.model.requests[0]["messages"][-1]["content"]
    assert "Use a plus." in task and "miner" not in task
    assert " + " in repository.git("show", "mend:calc.sh") and repository.git("rev-parse", "main") == head
    assert "another review" in lines(worked(engine, "pr-babysitter"))[0]["next_action"]


@pytest.mark.postgresql
def test_the_babysitter_and_the_sweeper_share_one_rerun(engine, repository, github):
    head = prepare(engine, repository, github, "pr-babysitter")
    engine.rule(rule={"kind": "autonomy", "level": 2}, loops=["ci-sweeper"])
    github.pull(head=head), github.check(head)
    github.run(branch="mend", head=head, junit=report(a="fail", b="pass"), rerun={"junit": report(a="pass", b="fail")})

    assert len(lines(worked(engine, "pr-babysitter"))) == 1

    assert lines(worked(engine, "ci-sweeper")) == lines(worked(engine, "pr-babysitter")) == []
    assert len(github.writes) == 1 and Proposal.objects.get().title == "Quarantine a, b"


def test_until_green_repeats_one_prompt_and_carries_only_the_files(engine, repository):
    prepare(engine, repository, promoted="until-green")
    first, second = does("sed -i 's/ - / PLUS /' calc.sh"), does("sed -i 's/PLUS/+/' calc.sh")

    run = engine.approve(worked(engine, "until-green", *first, *second, *finds()))

    assert run.output["outcome"] == "merged", run.detail
    assert engine.model.requests[0]["messages"] == engine.model.requests[2]["messages"]
    assert (repository.folder / "calc.sh").read_text() == MENDED["calc.sh"] and Item.objects.get().closed_at


@pytest.mark.parametrize("loop", ["ci-sweeper", "until-green"])
def test_a_cli_whose_key_is_refused_fails_each_round_and_its_item_stays_due(engine, repository, loop):
    prepare(engine, repository, promoted=loop)
    refused = """echo '{"is_error": true, "result": "Invalid API key"}'; exit 1"""
    engine.apply(repository.definition(f"worker: {json.dumps({'command': refused})}"))

    for run in [worked(engine, loop) for _ in range(2)]:
        assert (run.state, "Invalid API key" in run.detail) == ("failed", True)

    assert list(Item.objects.values_list("attempts", "escalated_at", "held_by")) == [(0, None, None)]


def test_until_green_has_three_attempts_and_then_a_person(engine, repository):
    prepare(engine, repository, promoted="until-green")

    assert worked(engine, "until-green", *[says("Done.")] * 3).reason == "attempt_cap"

    assert "waits for a person" in worked(engine, "until-green").output["why"]
    assert len(engine.model.requests) == 3


@pytest.mark.parametrize(
    ("first", "second", "green", "verdict"),
    [
        (({}, [], []), ({}, [], []), True, ([], ["CI"])),
        (({}, [], []), ({}, [], []), False, (["CI"], [])),
        (({"a": ""}, [], []), ({}, ["a"], []), False, (["CI"], ["a"])),
        (({"a": ""}, [], []), ({}, [], []), False, (["a"], [])),
        (({"a": ""}, ["b"], ["b"]), ({"a": ""}, ["b"], []), False, (["a"], ["b"])),
    ],
)
def test_a_verdict_copes_with_missing_reports_and_a_runners_own_retries(first, second, green, verdict):
    assert sweeping.judge(Results(*first), Results(*second), green=green, whole="CI") == verdict
