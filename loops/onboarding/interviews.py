"""The interview as the owner sees it: the pauses of one run, in order."""

from dataclasses import dataclass

from loops.engine import pauses
from loops.engine.definitions import store
from loops.engine.definitions.loop import LoopSpec
from loops.engine.models import Pause, Run
from loops.engine.steps.actions import WaitStep
from loops.engine.steps.base import every_step
from loops.onboarding import plans
from loops.onboarding.models import Plan
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

SKIPPED = "Skipped."


@dataclass(frozen=True)
class Progress:
    answered: list[Pause]
    asking: Pause | None
    suggestion: str
    total: int

    @property
    def done(self) -> int:
        return len(self.answered)


def progress(plan: Plan, run: Run) -> Progress:
    asked = list(run.pauses.filter(kind=Pause.Kind.QUESTION).select_related("entry"))
    answered = [pause for pause in asked if pause.outcome in (Pause.Outcome.ANSWERED, Pause.Outcome.DENIED)]
    asking = next((pause for pause in asked if pause.is_open), None)
    steps = every_step(store.read(LoopSpec, run.version).steps)
    total = sum(isinstance(step, WaitStep) and bool(step.wait.person) for step in steps)
    return Progress(answered, asking, plan.suggestions.get(asking.entry.path, "") if asking else "", total)


def answer(by: User, pause_id: str, text: str, seen: str) -> None:
    require(by, Role.OWNER, "set up the market")
    pause, plan = pauses.get(pause_id), plans.current()
    if not plan or pause.run != plan.interview:
        raise Refused("That question belongs to no interview that is under way.", "Reload the page.")
    pauses.answer(by, pause, text, seen)
