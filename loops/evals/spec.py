"""`kind: eval`: cases that one loop should pass."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from loops.engine.checks import Check, ScoredChecks
from loops.engine.pauses import ASK_USER
from loops.engine.rehearsals import Script
from rulings.base.specs import Location, NamedSpec, invalid
from rulings.references import LoopName

MOST_CASES = 200
MOST_REPEATS = 20
MOST_RUNS = 1000  # Cases times repeats.


class Case(Script):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    """What reports call it."""
    input: Any = {}
    """What the run is given."""
    checks: ScoredChecks = []
    """The checks of this case alone."""
    held_out: bool = False
    """Whether it is reported apart, as a case that the loop was not tuned on."""

    @property
    def script(self) -> Script:
        return Script(**{field: getattr(self, field) for field in Script.model_fields})

    @model_validator(mode="after")
    def _answers_questions_with_answers(self) -> Self:
        for field in ("fixtures", "approvals"):
            for index, call in enumerate(getattr(self, field)):
                if call.tool == ASK_USER:
                    raise invalid({(field, index): f"{ASK_USER} takes no {field}. List the replies under 'answers'."})
        return self


class EvalSpec(NamedSpec):
    """Cases to rehearse a loop on, each with checks that can fail."""

    loop: LoopName
    """The loop to rehearse."""
    repeats: int = Field(1, ge=1, le=MOST_REPEATS)
    """How many times each case is run."""
    checks: ScoredChecks = []
    """The checks of every case, which come before its own."""
    cases: list[Case] = Field(min_length=1, max_length=MOST_CASES)
    """The cases. Each has an input, a script for the tools and people, and checks."""

    def case(self, name: str) -> Case:
        return next(case for case in self.cases if case.name == name)

    def checks_of(self, case: Case) -> list[Check]:
        return [*self.checks, *case.checks]

    @model_validator(mode="after")
    def _every_case_is_distinct_and_can_fail(self) -> Self:
        problems: dict[Location, str] = {}
        for index, case in enumerate(self.cases):
            if self.case(case.name) is not case:
                problems["cases", index, "name"] = f"Another case is called '{case.name}'. Rename one."
            elif not any(check.mandatory for check in self.checks_of(case)):
                problems["cases", index] = f"'{case.name}' has no check that could fail it. Add one under 'checks'."
        if len(self.cases) * self.repeats > MOST_RUNS:
            problems[("repeats",)] = f"Cases times repeats can be at most {MOST_RUNS:,}. Lower it, or split the eval."
        if problems:
            raise invalid(problems)
        return self
