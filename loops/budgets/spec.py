"""The YAML of `kind: budget`."""

from decimal import Decimal
from typing import ClassVar, Self

from pydantic import Field, model_validator

from rulings.base.specs import NamedSpec, Zone
from rulings.base.time import Period
from rulings.references import LoopName


class BudgetSpec(NamedSpec):
    """A cap on what model calls may use in a day, week or month."""

    defined_in: ClassVar[str] = "budget"
    """The kind of the definition that holds it."""
    noun: ClassVar[str] = "budget"
    """What stands before its name in a sentence."""

    period: Period = "day"
    """By the calendar."""
    timezone: Zone | None = None
    """Where the period starts at midnight. Leave it out for the console's zone."""
    usd: Decimal | None = Field(None, ge=0, le=10**9)
    """The most to spend in one period."""
    tokens: int | None = Field(None, ge=0, le=10**15)
    """Input and output together. Input that is read from a provider's cache does not count."""
    loops: list[LoopName] = []
    """The loops that share this budget. Leave it out for all of them."""

    @model_validator(mode="after")
    def _caps_something(self) -> Self:
        if self.usd is None and self.tokens is None:
            raise ValueError("This budget caps nothing. Give it 'usd', 'tokens' or both.")
        return self

    @property
    def cause(self) -> str:
        """The `cause` of a run that this budget halted."""
        return f"budget:{self.name}"

    @property
    def title(self) -> str:
        return f"The budget '{self.name}'"

    @property
    def label(self) -> str:
        """Its name in a list, where a budget and a loop may have the same."""
        return self.name

    def get_absolute_url(self) -> str:
        return f"/budgets/{self.name}/"


class DailyCap(BudgetSpec):
    """The budget that a gateway loop has by its `usd_a_day`. It has the loop's name."""

    defined_in = "loop"
    noun = "daily cap of"

    @property
    def cause(self) -> str:
        return f"daily-cap:{self.name}"

    @property
    def title(self) -> str:
        return f"The daily cap of the loop '{self.name}'"

    @property
    def label(self) -> str:
        return f"{self.name} (daily cap)"

    def get_absolute_url(self) -> str:
        return f"/loops/{self.name}/daily-cap/"
