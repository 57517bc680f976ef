"""One run at a time works on a goal, and three jobs are all that it gets before a person must look."""

from typing import Any

from django.db import transaction
from django.db.models import F

from loops.engine import runs, values
from loops.engine.definitions import store
from loops.engine.models import Run
from loops.goals import report
from loops.goals.board import LedgerEntry, Row
from loops.goals.editing import Actor, record, turn
from loops.goals.models import Evidence, Job, Node
from loops.packs import installing
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

MOST_TRIES = 3
OUT_OF_TRIES = f"{MOST_TRIES} jobs have not closed it."


@transaction.atomic
def start(by: User, default_loop: str = "") -> Run:
    require(by, Role.OPERATOR, "start a run")
    given = {"loop": store.get("loop", default_loop).name} if default_loop else {}
    return runs.start(by, installing.unless_removed("work-ledger").name, given)


@transaction.atomic
def take(by: Run, default_loop: str) -> dict[str, Any] | None:
    """Begin a job on the first ready goal, and give the loop to run with its input."""
    board = turn(by, "take a goal")
    report.measure_ended()
    for row in board.goals:
        goal = row.node
        if row.state != "ready" or not row.checks or not (goal.loop or default_loop):
            continue
        if goal.tries >= MOST_TRIES:  # The last was stopped, and so never finished.
            Node.objects.filter(pk=goal.pk).update(handed_back=OUT_OF_TRIES)
            continue
        Node.objects.filter(pk=goal.pk).update(tries=F("tries") + 1)
        record(by, f"took {goal}", goal)
        job = Job.objects.create(goal=goal, root_id=by.family[0])
        given = values.parse(goal.input) if goal.input else _brief(row)
        return {"job": job.pk, "goal": goal.key, "loop": goal.loop or default_loop, "input": given}
    return None


def _brief(row: Row) -> dict[str, Any]:
    failed = Evidence.objects.filter(node__in=[check.node for check in row.open_checks], passed=False).last()
    return {
        "goal": row.node.key,
        "title": row.node.title,
        "notes": row.node.notes,
        "done_when": [check.node.title for check in row.open_checks],
        "way_back": [each.node.title for each in row.way_back],
        "last_failure": failed.words if failed else "",
    }


@transaction.atomic
def hold(by: Run, job_id: int) -> Job:
    """A run that gave up let go of its goal. Resumed, it goes on only if no other has taken the goal since."""
    turn(by, "take a goal")
    if not (job := Job.objects.filter(pk=job_id).first()):
        raise Refused("Its goal has been removed from the ledger.")
    if later := Job.objects.filter(goal=job.goal_id, pk__gt=job.pk).first():
        raise Refused(f"Run {later.root_id} has taken {job.goal} since.", "Start a new run for the next goal.")
    Job.objects.filter(pk=job.pk).update(finished=False, measured=False)
    return job


@transaction.atomic
def finish(by: Run, job: Job, *, worked: bool) -> dict[str, Any]:
    """Let go of the goal, and hand it to a person if another job would not help."""
    Job.objects.filter(pk=job.pk).update(finished=True)
    row = turn(by, "finish a job")[job.goal.key]
    goal = row.node
    if row.state == "blocked" and worked:  # Finding a detour is not a failure.
        goal.tries = max(0, goal.tries - 1)
    elif row.state == "ready" and worked and not any(check.node.loop for check in row.open_checks):
        goal.handed_back = f"Run {job.run_id} has finished its work. A person must attest it."
    elif row.state == "ready" and goal.tries >= MOST_TRIES:
        goal.handed_back = OUT_OF_TRIES
    goal.save(update_fields=["tries", "handed_back"])
    record(by, f"finished with {goal}", goal)
    report.measure_ended()
    return LedgerEntry.of(row).model_dump()


@transaction.atomic
def retry(by: Actor, key: str) -> None:
    goal = turn(by, "hand a goal to the loops again", people_only=True)[key].node
    if not goal.handed_back:
        raise Refused(f"{key} is not waiting for a person, so there is nothing to hand back.")
    Node.objects.filter(pk=goal.pk).update(tries=0, handed_back="")
    record(by, f"handed {key} to the loops again", goal)
