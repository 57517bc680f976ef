"""The YAML of `kind: loop`."""

from typing import Any, Self

from pydantic import Field, model_validator

from loops.engine.definitions.fields import Schema
from loops.engine.models import Limits
from loops.engine.steps.base import Steps
from loops.engine.values import as_text, plain
from loops.tools.schemas import conform
from rulings.base.errors import Refused
from rulings.base.specs import NamedSpec, Spec

LARGEST_INPUT = 1_000_000  # Characters of JSON.


class Cooperation(Spec):
    """Terms for an agent that runs elsewhere."""

    approval: list[str] = []
    """Its tools of which every call waits for a person."""
    silent_minutes: float = Field(10, gt=0, le=10_080)
    """A run halts as `silent` when its agent has said nothing for this long. Make it longer than the slowest call."""


class LoopSpec(NamedSpec):
    """Steps to walk in order, and the limits on one run of them."""

    input: Schema | None = None
    """A JSON Schema. It fills in defaults, refuses wrong input, and draws the form for running the loop."""
    limits: Limits = Limits()
    concurrency: int | None = Field(None, ge=1, le=10_000, strict=True)
    """The most runs of this loop that work at once. The rest stay queued. A run that waits does not count."""
    steps: Steps = []
    """A run's output is that of the last."""
    cooperative: Cooperation | None = None
    """In place of steps: the agent runs elsewhere, and asks before each call."""

    @model_validator(mode="after")
    def _runs_in_one_place(self) -> Self:
        if self.cooperative and self.steps:
            raise ValueError("A cooperative loop runs elsewhere, so it has no steps. Remove one or the other.")
        if self.cooperative and self.concurrency:
            raise ValueError("A cooperative loop's runs are never queued, so none can be held. Remove 'concurrency'.")
        if not (self.cooperative or self.steps):
            raise ValueError("'steps' is missing. Add them, or `cooperative: {}` for an agent that runs elsewhere.")
        return self

    def accept(self, given: Any) -> Any:
        """Return the input as a run would get it, or raise `Refused`."""
        try:
            value = plain({} if given is None else given)
            if len(as_text(value)) > LARGEST_INPUT:
                raise ValueError(f"It is longer than {LARGEST_INPUT:,} characters. Have a tool fetch the bulk instead.")
            return value if self.input is None else conform(self.input, value)
        except ValueError as error:
            raise Refused(f"The loop '{self.name}' cannot take this input. {error}") from None
