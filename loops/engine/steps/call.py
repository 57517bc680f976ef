from typing import Any, Self

from pydantic import ValidationInfo, model_validator

from loops.engine import runs
from loops.engine.definitions import store
from loops.engine.definitions.fields import Templated
from loops.engine.exits import Blocked, Exit, Failure, Halt, StepFailure
from loops.engine.leases import holding
from loops.engine.models import Reason, Run, State, WaitsFor
from loops.engine.scripts import OFF_SCRIPT
from loops.engine.steps.base import Step
from loops.engine.transitions import EVERYTHING
from loops.engine.walk import Place
from rulings.errors import Refused
from rulings.specs import Known, LoopName, Spec, invalid

DEEPEST = 10


class Call(Spec):
    """Run another loop, and wait for its output. What it spends counts against this run's limits too."""

    loop: LoopName
    """Its current version is run."""
    input: Templated = {}
    """Every string in it is a template."""

    @model_validator(mode="after")
    def _does_not_lead_back(self, info: ValidationInfo) -> Self:
        if isinstance(info.context, Known) and (cycle := info.context.cycles.get(self.loop)):
            raise invalid({("loop",): f"This makes a cycle: {' calls '.join(cycle)}. To do a thing again, use repeat."})
        return self


class CallStep(Step):
    kind = "call"
    call: Call

    def walk(self, place: Place) -> Any:
        if done := place.walk.journal.find(f"{place.path}/.returned"):
            return done.body.result
        place.walk.checkpoint()
        with holding(place.walk.lease) as family:  # A child that ends must take this lock to nudge us.
            child = runs.get(place.note("call", lambda: self._start(place, family[-1]))["run"])
            if child.gave_up and child.parent_resumes < family[-1].resumes:
                runs.revive(child, f"Run {family[-1].pk} was resumed.", released=family[-1].released)
        if child.state == State.SUCCEEDED:
            return place.note("returned", lambda: child.output)
        if child.is_live:
            raise Blocked(WaitsFor.CHILD, f"Step {place.path} waits for {child} of {child.loop}.")
        raise _passed_up(child)

    def calls(self) -> str:
        return self.call.loop

    def summary(self) -> str:
        return self.call.loop

    def _start(self, place: Place, parent: Run) -> dict[str, Any]:
        if len(parent.family) > DEEPEST:
            raise place.failure(f"Loops call each other more than {DEEPEST} deep.")
        try:
            loop = store.get("loop", self.call.loop)
            child = runs.create_child(parent, place.path, loop, place.render(self.call.input))
        except Refused as refusal:
            raise place.failure(str(refusal)) from None
        return {"run": child.pk, "loop": loop.name}


def _passed_up(child: Run) -> Exit:
    """The child's own trouble fails the step. Trouble that would meet any step of the parent halts it."""
    why = f"Run {child.pk} of {child.loop} {child.state}. {child.detail}"
    reason = Reason(child.reason) if child.reason else None
    shared = {EVERYTHING, OFF_SCRIPT, *(f"run:{ancestor}" for ancestor in child.ancestors)}
    if reason and (reason in (Reason.BUDGET, Reason.LAW_UNVERIFIED) or child.cause in shared):
        halt = Halt(reason, why, cause=child.cause, output=child.output)
        halt.next_call = child.next_call
        return halt
    return (Failure if child.cause.startswith((OFF_SCRIPT, "model:")) else StepFailure)(
        why, reason=reason, cause=child.cause
    )
