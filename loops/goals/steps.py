"""The `next_goal` and `confirm_check` steps. Each runs loops that the ledger names, as child runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from loops.engine import runs, values
from loops.engine.definitions import store
from loops.engine.definitions.fields import Template
from loops.engine.exceptions import Failure, StepFailure
from loops.engine.leases import holding
from loops.engine.steps.actions import DEEPEST, Call, CallStep
from loops.engine.steps.base import Step
from loops.engine.walk import Place
from loops.goals import jobs, proving
from loops.goals.board import Board
from loops.goals.models import Job
from rulings.errors import Refused
from rulings.specs import Spec


class NextGoal(Spec):
    """Run a loop on the first ready goal, then its checks. The output is the goal, or null if none is ready."""

    loop: Template = ""
    """For goals that name no loop of their own. Without it, those are left to people."""


class NextGoalStep(Step):
    kind = "next_goal"
    next_goal: NextGoal

    def walk(self, place: Place) -> Any:
        if done := place.walk.journal.find(f"{place.path}/.outcome"):
            return done.body.result
        place.walk.checkpoint()
        run = place.walk.run
        with _refusals_fail(place):
            taken = _once(place, "goal", lambda: jobs.take(run, values.as_text(place.render(self.next_goal.loop))))
            if taken is None:
                return None
            with holding(place.walk.lease):
                job = jobs.hold(run, taken["job"])
        try:
            with _refusals_fail(place):
                self._work(place, job, taken)
        except Failure:
            with holding(place.walk.lease):
                jobs.finish(run, job, worked=False)
            raise
        return _once(place, "outcome", lambda: jobs.finish(run, job, worked=True))

    def summary(self) -> str:
        return "from the work ledger"

    def _work(self, place: Place, job: Job, taken: dict[str, Any]) -> None:
        with holding(place.walk.lease):
            job.run_id = _start(place / "work", taken["loop"], taken["input"])
            job.save(update_fields=["run"])
        _wait(place / "work", taken["loop"])

        def due() -> list[str]:
            checks = Board()[taken["goal"]].open_checks
            return [check.node.key for check in checks if check.node.loop and not check.blockers]

        for number, key in enumerate(place.note("checks", due), 1):
            _confirm(place / f"check-{number}", key)


class ConfirmCheckStep(Step):
    kind = "confirm_check"
    confirm_check: Template
    """Run the loop of the ledger's check with this key, and file the evidence. The output has `passed` and `words`."""

    def walk(self, place: Place) -> Any:
        with _refusals_fail(place):
            return _confirm(place, values.as_text(place.render(self.confirm_check)))

    def summary(self) -> str:
        return self.confirm_check


def _confirm(place: Place, key: str) -> dict[str, Any]:
    asked = place.note("asked", lambda: proving.question(proving.open_check(Board(), key, by_code=True).node))
    child = _start(place, asked["loop"], values.parse(asked["input"] or "{}"))

    def judge() -> dict[str, Any]:
        evidence = proving.judge(place.walk.run, asked, runs.get(child))
        return {"passed": evidence.passed, "words": evidence.words}

    if not place.walk.journal.find(f"{place.path}/.evidence"):
        with suppress(StepFailure):  # A loop that fails is a check that fails.
            _wait(place, asked["loop"])
    return _once(place, "evidence", judge)


def _start(place: Place, loop: str, given: Any) -> int:
    """Journalled as a `call` step would. The input is not a template, since an agent may have written some of it."""

    def start() -> dict[str, Any]:
        parent = runs.get(place.walk.run.pk)
        if len(parent.family) > DEEPEST:
            raise Refused(f"Loops call each other more than {DEEPEST} deep.")
        return {"run": runs.create_child(parent, place.path, store.get("loop", loop), given).pk, "loop": loop}

    return _once(place, "call", start)["run"]


def _wait(place: Place, loop: str) -> None:
    CallStep.model_construct(id="child", call=Call.model_construct(loop=loop)).walk(place)


def _once(place: Place, name: str, do: Callable[[], Any]) -> Any:
    """The ledger and the journal change together, or neither does."""
    with holding(place.walk.lease):
        return place.note(name, do)


@contextmanager
def _refusals_fail(place: Place) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise place.failure(str(refusal)) from None
