"""The parameters that have a weight, the kinds of ruling that govern them, and the state of each.

Those rulings are policy: the Analyst obeys them, and never adjusts one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Literal, Self, TypeVar

from django.utils import timezone
from pydantic import Field, ValidationInfo, field_validator, model_validator

from loops.engine import store
from loops.sales.brain import market
from loops.sales.calibration.control import Bounds, Dismissal, Move, WeightState, kind_of, parameter_in_words
from loops.sales.calibration.models import Calibration, Parameter, Week
from loops.sales.venues.spec import VenueSpec
from rulings.base.errors import suggest
from rulings.base.specs import invalid
from rulings.feedback import taxonomy
from rulings.law import book
from rulings.law.models import Ruling
from rulings.law.rules import STORED, PolicyRule, Rule, Tools

KINDS = ("venue", "family", "phrase", "fit")
WORTH = {"closed-won": 1, "closed-lost": 0.5, "in-conversation": 0.5, "bad-fit": 0, "not-in-market": 0}

R = TypeVar("R", bound=Rule)


class ParameterRule(PolicyRule):
    parameter: str = Field("*", min_length=1, max_length=300, examples=["venue:hn-hiring"])
    """A parameter's name, or a pattern in which * stands for anything, such as venue:*."""

    @field_validator("parameter")
    @classmethod
    def _could_name_one(cls, parameter: str) -> str:
        kind, colon, _ = parameter.casefold().partition(":")
        if "*" not in kind and not (colon and kind in KINDS):
            raise ValueError(f"Write its kind first, as in venue:hn-hiring. The kinds are: {', '.join(KINDS)}.")
        return parameter

    def covers(self, parameter: str) -> bool:
        only_stars = self.parameter.replace("[", "[[]").replace("?", "[?]")  # A phrase may have either in it.
        return fnmatchcase(parameter.casefold(), only_stars.casefold())

    def warnings(self, tools: Tools) -> Iterator[str]:
        if not any(map(self.covers, known := names())):
            yield f"'{self.parameter}' matches no parameter. {suggest(self.parameter, known)}"

    @property
    def in_words(self) -> str:
        if "*" not in self.parameter:
            return f"The weight of {parameter_in_words(self.parameter)}"
        return "Every weight" if self.parameter == "*" else f"Every weight named like {self.parameter}"


class BoundsRule(ParameterRule):
    """A weight stays between these, in place of 0.25 and 2. Where several rulings cover it, it keeps to all."""

    kind = "bounds"
    title = "Bound a weight"

    floor: float | None = Field(None, ge=0.01, le=1, examples=[0.5])
    """The lowest that it may be. Give this, a ceiling or both."""
    ceiling: float | None = Field(None, ge=1, le=10, examples=[1.5])
    """The highest that it may be."""

    @model_validator(mode="after")
    def _bounds_something(self) -> Self:
        if self.floor is None and self.ceiling is None:
            raise invalid({("floor",): "Give a floor, a ceiling or both."})
        return self

    def sentence(self) -> str:
        sides = [("above", self.floor), ("below", self.ceiling)]
        return f"{self.in_words} stays {' and '.join(f'at or {side} {at:g}' for side, at in sides if at)}."


class Freeze(ParameterRule):
    """The weight stays where it is: no change is proposed, applied or reverted, and no later bound moves it."""

    kind = "freeze"
    title = "Freeze a weight"

    def sentence(self) -> str:
        return f"{self.in_words} stays as it is."


class CalibrationMode(PolicyRule):
    """Whether changes and reversals wait for an operator. The latest such ruling counts."""

    kind = "calibration_mode"
    title = "Choose who applies calibrations"

    mode: Literal["manual", "automatic"]
    """With manual, they wait."""

    @field_validator("mode")
    @classmethod
    def _has_been_earned(cls, mode: str, info: ValidationInfo) -> str:
        if mode == "automatic" and info.context != STORED and not Week.objects.with_a_clear_gate().exists():
            raise ValueError(
                "No weekly calibration has had the verdicts to clear a gate, so there is nothing to trust it on yet. "
                "The Calibrations page shows how near each gate is. If one is clear, run `loopcourt calibrate` first."
            )
        return mode

    def sentence(self) -> str:
        if self.mode == "automatic":
            return "Changes of weights, and their reversals, are applied without waiting for a person."
        return "Changes of weights, and their reversals, wait for an operator."


class VerdictWorth(PolicyRule):
    """What a verdict counts for when channels are compared. The latest such ruling counts."""

    kind = "verdict_worth"
    title = "Say what a verdict is worth"

    status: str = Field(max_length=64, examples=["in-conversation"])
    """The verdict's name."""
    worth: float = Field(ge=0, le=1, examples=[0.25])
    """From 0, a wasted lead, to 1, a sale."""

    @field_validator("status")
    @classmethod
    def _is_a_status(cls, text: str, info: ValidationInfo) -> str:
        if info.context == STORED:
            return text
        if status := taxonomy.status_named(text):
            return status
        raise ValueError(f"There is no status {text!r}. {suggest(text, taxonomy.current().statuses)}")

    def sentence(self) -> str:
        return f"A verdict of {self.status} is worth {self.worth:g}."


class Policy:
    """What the law says of calibration at one moment."""

    def __init__(self, now: datetime) -> None:
        self._law = book.current()
        in_force = self._law.in_force(now).rulings
        self.bounding, self._freezing = _rules_of(BoundsRule, in_force), _rules_of(Freeze, in_force)
        self.worth = {**WORTH, **{rule.status: rule.worth for _, rule in _rules_of(VerdictWorth, in_force)}}
        modes = _rules_of(CalibrationMode, in_force)
        self.mode_ruling = modes[-1][0] if modes else None
        self.automatic = bool(modes) and modes[-1][1].mode == "automatic"

    def bounds(self, parameter: str) -> Bounds:
        return _bounds(parameter, self.bounding)

    def weight(self, parameter: str, learned: float) -> float:
        """Return the learned weight, held within its bounds.

        A frozen weight keeps the bounds that it had when it was frozen, so none that begins or ends moves it.
        """
        bounding = self.bounding
        if freeze := self._frozen_since(parameter):
            bounding = [each for each in _rules_of(BoundsRule, self._law.rulings) if self._held_until(each[0], freeze)]
        return _bounds(parameter, bounding).clamp(learned)

    def frozen_by(self, parameter: str) -> Ruling | None:
        return next((ruling for ruling, rule in self._freezing if rule.covers(parameter)), None)

    def _frozen_since(self, parameter: str) -> Ruling | None:
        """Return the first of the freezes that have covered the parameter without a break until now."""
        if first := self.frozen_by(parameter):
            for ruling, rule in reversed(_rules_of(Freeze, self._law.rulings)):
                if rule.covers(parameter) and self._held_until(ruling, first):
                    first = ruling
        return first

    def _held_until(self, earlier: Ruling, later: Ruling) -> bool:
        """Say whether the earlier ruling was in force when the later one began."""
        ends_at = self._law.ends_at(earlier)
        return _order(earlier) < _order(later) and earlier.starts_at < ends_at >= later.starts_at


def _bounds(parameter: str, bounding: Iterable[tuple[Ruling, BoundsRule]]) -> Bounds:
    rules, usual = [rule for _, rule in bounding if rule.covers(parameter)], Bounds()
    return Bounds(
        max((rule.floor for rule in rules if rule.floor), default=usual.floor),
        min((rule.ceiling for rule in rules if rule.ceiling), default=usual.ceiling),
    )


def _order(ruling: Ruling) -> tuple[datetime, int]:
    return ruling.starts_at, ruling.number


def _rules_of(kind: type[R], rulings: Iterable[Ruling]) -> list[tuple[Ruling, R]]:
    ours = [(ruling, rule) for ruling in rulings if isinstance(rule := ruling.enforced_rule, kind)]
    return sorted(ours, key=lambda each: _order(each[0]))


def names() -> list[str]:
    """Return the parameters of the venues and the market as they are now, and any other that has moved."""
    ours = market.current()
    found = {
        *(f"venue:{venue.channel}" for venue in store.all_of(VenueSpec)),
        *(f"family:{family.name}" for family in ours.families),
        *(f"phrase:{phrase.casefold()}" for family in ours.families for phrase in family.phrases),
        *(f"fit:{criterion.name}" for criterion in ours.fit),
        *Parameter.objects.values_list("name", flat=True),
    }
    return sorted(found, key=lambda name: (KINDS.index(kind_of(name)), name))


def weights() -> dict[str, float]:
    """Return the weights that have moved. A bound holds while it is ruled, and what was learned outlasts it."""
    learned = dict(Parameter.objects.values_list("name", "value"))
    if not learned:
        return {}
    policy = Policy(timezone.now())
    return {name: policy.weight(name, value) for name, value in learned.items()}


def weight_states(policy: Policy, of: Iterable[str] | None = None) -> list[WeightState]:
    moved = Parameter.objects.in_bulk()
    on_probation = Calibration.objects.on_probation().values_list("parameter", "old", "new")
    probation = {name: Move(old, new) for name, old, new in on_probation}
    dismissals = defaultdict(list)
    dismissed = Calibration.objects.filter(state=Calibration.State.DISMISSED)
    for name, at, old, new, keys in dismissed.values_list("parameter", "closed_at", "old", "new", "evidence"):
        if name not in moved or (at and at > moved[name].changed_at):
            dismissals[name].append(Dismissal(Move(old, new).direction, frozenset(keys)))
    return [
        WeightState(
            name,
            weight=policy.weight(name, moved[name].value if name in moved else 1.0),
            bounds=policy.bounds(name),
            frozen=policy.frozen_by(name) is not None,
            changed_at=moved[name].changed_at if name in moved else None,
            probation=probation.get(name),
            dismissals=dismissals[name],
        )
        for name in (names() if of is None else of)
    ]
