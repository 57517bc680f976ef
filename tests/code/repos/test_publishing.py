"""No candidate leaves the machine before the approval or the ruling that allows it."""

from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
from django.utils import timezone

from loops.code.repos.merging import STARTS_CI
from loops.code.repos.models import Candidate, Item
from loops.engine import pauses
from loops.packs import installing
from tests.code.repos.repairing import does, finds, prepare, repair
from tests.code.repos.sample import FIX
from tests.support.operating import client_of, words

FORMAT_1 = Path(__file__).parent / "format1"
WORKFLOW = f"{FIX}; mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml"
OPENED_AND_MERGED = [("POST", "pulls"), ("PUT", "pulls/1/merge")]


@pytest.fixture
def has_left(repository, github):
    """Whether GitHub has been written to, or the repository holds the latest candidate's files under any name."""
    github.folder = repository.folder

    def has_left():
        objects = repository.git("cat-file", "--batch-all-objects", "--batch-check")
        return bool(github.writes) or Candidate.objects.last().tree in objects

    return has_left


def keep_as_edited(engine, loop):
    engine.apply((FORMAT_1 / f"{loop}.yaml").read_text().replace("max_turns: 40", "max_turns: 41"))


def publish_only(engine, tool):
    edit = {"id": "edit", "tool": {"name": "command", "args": {"run": FIX}}}
    args = {"candidate": "{{ steps.work.output.candidate }}"}
    return engine.run_steps(
        {"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": [edit]}},
        {"id": "check", "tool": {"name": "check_candidate", "args": args}},
        {"id": "pull", "tool": {"name": tool, "args": args}},
        name="repair",
    )


@pytest.mark.parametrize("loop", ["repair", "until-green"])
def test_an_edited_format_1_loop_pushes_only_after_its_one_approval(engine, repository, github, has_left, loop):
    prepare(engine, repository, level=1, more=github.field)
    installing.ensure("sweep-failure")
    keep_as_edited(engine, loop)
    engine.rule(rule={"kind": "autonomy", "level": 2}, loops=[loop])
    engine.model.script = [*does(WORKFLOW), *finds()]

    run = engine.settle(engine.run(loop, {"repo": "calc", "item": "task:add"} if loop == "repair" else {}))
    assert "CI and workflow files" in run.pauses.get().why
    assert not has_left()

    assert engine.approve(run).output["outcome"] == "merged"
    assert github.writes == OPENED_AND_MERGED
    assert repository.git("rev-parse", "main^{tree}") == Candidate.objects.get().tree


def test_a_denied_change_never_leaves_and_a_format_1_loop_still_ends(engine, repository, github, has_left):
    prepare(engine, repository, more=github.field)
    keep_as_edited(engine, "repair")
    run = repair(engine, does(), finds())

    pauses.deny(engine.owner, run.pauses.get())

    assert engine.settle(run).output["outcome"] == "denied"
    assert not has_left()


@pytest.mark.parametrize("tool", ["publish_candidate", "github_open_pull"])
def test_a_loop_that_only_opens_a_pull_request_asks_first_and_shows_the_diff(
    engine, repository, github, has_left, tool
):
    prepare(engine, repository, more=github.field)
    run = publish_only(engine, tool)
    pause = run.pauses.get()
    assert STARTS_CI in pause.why and not has_left()
    page = words(client_of(engine.owner).get(pause.get_absolute_url()))
    assert "calc.sh" in page and "Approve and push" in page and "Approve and merge" not in page
    assert "code change" in pauses.reviewed_alone([pause])[pause.pk]
    Item.objects.update(title="Retitled after the freezing")

    run = engine.approve(run)

    candidate = Candidate.objects.get()
    assert (run.output, github.writes) == (candidate.pull["link"], [("POST", "pulls")])
    pushed = repository.git("log", "-1", "--format=%P%n%T%n%s", candidate.pull["head"])
    assert pushed.splitlines() == [candidate.base, candidate.tree, "Mend add"]


def test_the_approval_of_one_candidate_pushes_no_other(engine, repository, github, has_left):
    prepare(engine, repository, more=github.field)
    run = publish_only(engine, "publish_candidate")
    other = Candidate.objects.get()
    other.pk, other.item = None, Item.objects.create(repo="calc", key="task:other", kind="task")
    other.save()

    run = engine.approve(run, {"candidate": other.name})

    assert "Nobody was asked" in run.detail and not has_left()


def test_at_l3_the_allowlist_lets_a_change_leave_unasked(engine, repository, github, has_left):
    prepare(engine, repository, level=3, allow=["*"], more=github.field)
    assert repair(engine, does(), finds()).output["outcome"] == "merged"
    assert github.writes == OPENED_AND_MERGED


def test_at_l3_the_code_of_a_local_action_stays_until_it_is_approved(engine, repository, github, has_left):
    repository.commit({"tools/greet/action.yml": "runs: {using: node20, main: index.js}\n"})
    prepare(engine, repository, level=3, allow=["*"], more=github.field)
    run = repair(engine, does(f"{FIX}; echo 1 > tools/greet/index.js; echo 1 > tools/greeting.js"), finds())
    why = run.pauses.get().why
    assert "local actions" in why and "tools/greet/index.js" in why and "greeting.js" not in why
    assert not has_left()


def test_at_l3_a_ruling_that_holds_the_merge_holds_the_push(engine, repository, github, has_left):
    prepare(engine, repository, level=3, allow=["*"], more=github.field)
    engine.rule(rule={"kind": "require_approval", "tool": "merge_candidate"})
    assert repair(engine, does(), finds()).state == "waiting"
    assert not has_left()


@pytest.fixture
def later(engine):
    """Moves the clock on, and gives the run as it then stands."""
    with time_machine.travel(timezone.now()) as clock:

        def move(run, minutes):
            clock.shift(timedelta(minutes=minutes))
            return engine.settle(run)

        yield move


def test_a_merge_waits_for_required_checks_with_no_worker(engine, repository, github, has_left, later):
    prepare(engine, repository, more=github.field)
    run = repair(engine, does(), finds())
    github.fail("PUT", 405, 'Required status check "test" is expected.')

    run = engine.approve(run)
    assert (run.state, run.waits_for, '"test" is expected' in run.detail) == ("waiting", "time", True)

    assert later(run, minutes=1).output["outcome"] == "merged"
    assert (run.pauses.count(), Candidate.objects.get().approved_by) == (1, engine.owner.username)
    assert github.writes == [*OPENED_AND_MERGED, OPENED_AND_MERGED[1]]


@pytest.mark.parametrize(
    ("answer", "minutes"),
    [
        ("2 of 2 required status checks have not succeeded: 1 expected and 1 failing.", 1),
        ('Required status check "test" is queued.', 61),
    ],
)
def test_a_merge_gives_up_on_checks_that_fail_or_take_an_hour(
    engine, repository, github, has_left, later, answer, minutes
):
    prepare(engine, repository, more=github.field)
    run = repair(engine, does(), finds())
    github.fail("PUT", 405, 'Required status check "test" is expected.')
    github.fail("PUT", 405, answer)

    run = later(engine.approve(run), minutes=minutes)

    assert (run.state, answer in run.detail) == ("failed", True)
    assert engine.approve(engine.resume(run)).output["outcome"] == "merged"


def test_a_pull_request_is_replaced_if_its_base_moves_while_ci_runs(engine, repository, github, has_left, later):
    prepare(engine, repository, more=github.field)
    run = repair(engine, does(), finds(), finds())
    github.fail("PUT", 405, 'Required status check "test" is in progress.')
    engine.approve(run)
    repository.commit({"README": "Sums.\n"})

    run = later(run, minutes=1)

    assert (run.state, [pull["state"] for pull in github.issues.values()]) == ("waiting", ["closed"])
    assert engine.approve(run).output["outcome"] == "merged"
