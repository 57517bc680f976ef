"""The `repeat` step, which is a closed loop of attempts and checks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from loops.engine.checks import Checks, Ends, Subject
from loops.engine.exceptions import StepFailure
from loops.engine.loop_spec import OpenSteps, Outputs, Step, every_step, walk_each
from loops.engine.models import Entry, Reason
from loops.engine.models.journal import RELAYED
from loops.engine.spec_fields import scope
from loops.engine.steps.actions import ToolStep
from loops.engine.steps.agent import AgentStep
from loops.engine.values import as_text, plain, shorten
from loops.engine.walk import Place
from rulings.base import formats
from rulings.base.errors import suggest
from rulings.base.specs import Spec, invalid

FEEDBACK = "feedback"
LONGEST_FEEDBACK = 16_000
HELD_OUT_FAILED = "A held-out check failed."


class Repeat(Spec):
    """Try, check, and try again. It ends verified, or as `attempt_cap`. The output is that of the last of `steps`."""

    attempts: int = Field(3, ge=1, le=50)
    """A resume allows as many again."""
    steps: OpenSteps
    """One attempt, in a fresh context. Templates can read `attempt`, from 1."""
    verify: OpenSteps | None = None
    """Steps that gather evidence for the checks, such as a test run. Nothing of theirs can be carried."""
    check: Checks = []
    """Their reasons are the feedback."""
    held_out: Checks = []
    """They must pass too, and the next attempt hears only that one failed."""
    carry: list[str] = [FEEDBACK]
    """All that crosses to the next attempt: `feedback`, and the outputs of any of `steps`, by id."""
    escalate: OpenSteps | None = None
    """Walked before the run halts, with `feedback` to read."""

    @model_validator(mode="wrap")
    @classmethod
    def _in_one_scope(cls, data: Any, read: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if isinstance(data, dict) and data.get("attempts", 1) in (None, 0):
            raise invalid({("attempts",): "A repeat must be bounded. Give it from 1 to 50 attempts."})
        with scope(info, "attempt", "carried"):
            return read(data)

    @field_validator("escalate", mode="wrap")
    @classmethod
    def _reads_the_feedback(cls, data: Any, read: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        with scope(info, FEEDBACK):
            return read(data)

    @model_validator(mode="after")
    def _is_a_closed_loop(self) -> Self:
        if not (self.check or self.held_out):
            raise ValueError("A repeat needs a check that can fail. Give it 'check' or 'held_out'.")
        if any(isinstance(check, Ends) for check in [*self.check, *self.held_out]):
            raise ValueError("'ends' judges a whole run, so here it would always give the same answer. Use another.")
        can_cross = [FEEDBACK, *(step.id for step in self.steps)]
        for index, name in enumerate(self.carry):
            if name not in can_cross:
                raise invalid({("carry", index): f"'{name}' cannot be carried. {suggest(name, can_cross)}"})
        offered = {tool for step in every_step(self.steps) if isinstance(step, AgentStep) for tool in step.agent.tools}
        for step in every_step(self.verify or []):
            if self.held_out and isinstance(step, ToolStep) and step.tool.name in offered:
                why = f"An agent here has {step.tool.name} too, so it could try the held-out check. Take the tool away."
                raise invalid({("verify",): why})
        return self


class RepeatStep(Step):
    kind = "repeat"
    repeat: Repeat

    def walk(self, place: Place) -> Outputs:
        carried: dict[str, Any] = dict.fromkeys(self.repeat.carry)
        for number in count(1):
            attempt = (place / f"attempt-{number}").knowing(attempt=number, carried=carried)
            worked = walk_each(self.repeat.steps, replace(attempt, briefing=_briefing(carried) or place.briefing))
            output = worked[self.repeat.steps[-1].id]["output"]
            verdict = self._judge(attempt, worked, output)
            if verdict["passed"]:
                break
            if number % self.repeat.attempts == 0:  # A resume buys as many attempts again.
                self._give_up(place, attempt.knowing(steps=worked), number, verdict)
            crossing = {**{step: seen["output"] for step, seen in worked.items()}, FEEDBACK: verdict[FEEDBACK]}
            carried = {name: crossing[name] for name in self.repeat.carry}
        return Outputs(output, {"attempts": number})

    def parts(self) -> dict[str, Sequence[Step]]:
        parts = {"attempt": self.repeat.steps, "verify": self.repeat.verify, "escalate": self.repeat.escalate}
        return {label: steps for label, steps in parts.items() if steps}

    def summary(self) -> str:
        return f"up to {formats.count(self.repeat.attempts, 'attempt')}"

    def _judge(self, attempt: Place, worked: dict[str, Any], output: Any) -> dict[str, Any]:
        seen = walk_each(self.repeat.verify or [], attempt.knowing(steps=worked))

        def run_checks() -> dict[str, Any]:
            entries = [entry for step in self.repeat.steps for entry in _done_at(attempt / step.id)]
            subject = Subject.of_entries(output, entries, names=attempt.knowing(steps=seen).visible())
            reasons, withheld = (
                [shorten(reason, LONGEST_FEEDBACK) for check in checks for reason in check.reasons(subject)]
                for checks in (self.repeat.check, self.repeat.held_out)
            )
            feedback = shorten("\n".join([*reasons, HELD_OUT_FAILED] if withheld else reasons), LONGEST_FEEDBACK)
            return plain({"passed": not (reasons or withheld), FEEDBACK: feedback, "held_out": withheld})

        return attempt.note("check", run_checks)

    def _give_up(self, place: Place, attempt: Place, number: int, verdict: dict[str, Any]) -> None:
        walk_each(self.repeat.escalate or [], attempt.knowing(feedback=verdict[FEEDBACK]))
        if not attempt.resumed_since("attempt_cap"):
            why = f"Step {place.path} failed its check {formats.count(number, 'time')}. {verdict[FEEDBACK]}"
            raise StepFailure(shorten(why, 1000), reason=Reason.ATTEMPT_CAP)


def _done_at(place: Place) -> list[Entry]:
    """Return the entries under this place, with everything that the loops called from there did."""
    own = [entry for entry in place.walk.journal.under(place.path) if not entry.is_relayed]
    if any(entry.kind == Entry.Kind.TOOL for entry in own):  # A coding CLI's turns are written beside the walk.
        own += place.walk.run.entries.under(place.path).filter(kind=Entry.Kind.MODEL, path__contains=RELAYED)
    children = {entry.body.result["run"] for entry in own if entry.path.endswith("/.call")}
    if not children:
        return own
    called = [run for run in place.walk.run.offspring() if children.intersection(run.family)]
    return [*own, *Entry.objects.filter(run__in=called, set_aside=False).select_related("body")]


def _briefing(carried: dict[str, Any]) -> str:
    def part(name: str, value: Any) -> str:
        heading = "Why it did not pass" if name == FEEDBACK else f"What its step '{name}' gave"
        return f"{heading}:\n{as_text(value)}"

    parts = [part(name, value) for name, value in carried.items() if value is not None]
    return "\n\n".join(["An earlier attempt at this did not pass its check.", *parts]) if parts else ""
