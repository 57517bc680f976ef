"""The arithmetic of calibration, with no database and no clock.

The gate asks whether there are enough verdicts, the driver proposes a change of a weight, and the damper later keeps
that change or walks it back.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from rulings.base.formats import count, percent
from rulings.base.intervals import Interval, newcombe

GATE = 10
"""The fresh verdicts that a parameter needs, and its peers too, before its weight can move."""
FRESH_FOR = timedelta(weeks=26)
DEAD_BAND = 0.05
"""A miss that is no larger than this moves nothing."""
DOWN, UP = 0.8, 1.2
# From one Sunday's driver to the damper two Sundays on is half an hour short of two weeks, and an hour more in spring.
SHORTEST_PROBATION = timedelta(weeks=2) - timedelta(hours=2)
ENOUGH_TO_KEEP = 40


class JoinedVerdict(NamedTuple):
    """One lead's verdict, joined to the parameters that it bears on."""

    key: str
    """The lead's key and the verdict's id, as `LEAD#VERDICT`."""
    at: datetime
    status: str
    worth: float | None
    """It is None for a status to which no ruling has given a worth."""
    channels: frozenset[str]
    """The venues, families and phrases that had produced a signal for the lead by then."""
    fit: Mapping[str, bool] = {}
    """For each fit parameter, whether the lead meets its criterion. An unknown one is absent."""


class Figures(NamedTuple):
    """The number and total worth of the fresh verdicts on a parameter, and on its peers, the others of its kind."""

    verdicts: int
    worth: float
    peers: int
    peer_worth: float

    @property
    def mean(self) -> float:
        return self.worth / self.verdicts if self.verdicts else 0

    @property
    def peer_mean(self) -> float:
        return self.peer_worth / self.peers if self.peers else 0

    @property
    def gate_is_clear(self) -> bool:
        return min(self.verdicts, self.peers) >= GATE

    def miss(self, weight: float) -> float:
        """Return how much better the parameter does than this weight says that it should."""
        return round(self.mean - weight * self.peer_mean, 12)  # Or 0.55 - 0.5 would be beyond a dead-band of 0.05.

    def interval(self, weight: float) -> Interval:
        return newcombe(self.worth, self.verdicts, self.peer_worth, self.peers, scale=weight)

    def in_words(self, parameter: str) -> str:
        leads = count(self.verdicts, "lead")
        mean, peer_mean = percent(self.mean, 1), percent(self.peer_mean, 1)
        if kind_of(parameter) == "fit":  # Each of these verdicts is worth 0 or 1.
            return f"{self.worth:,.0f} of {leads} that meet it were a fit, against {peer_mean} of those that do not"
        # A channel's worth is a weighted sum, in which two lost leads equal one sale, so it is never told as a count.
        were = "was" if self.verdicts == 1 else "were on average"
        return f"{leads} {were} worth {mean} of a sale, against {peer_mean} elsewhere"


class Evidence(NamedTuple):
    keys: list[str]
    peer_keys: list[str]
    figures: Figures


class Bounds(NamedTuple):
    floor: float = 0.25
    ceiling: float = 2.0

    def clamp(self, weight: float) -> float:
        return min(max(round(weight, 6), self.floor), self.ceiling)


class Move(NamedTuple):
    old: float
    new: float

    @property
    def direction(self) -> int:
        return 1 if self.new > self.old else -1


class Dismissal(NamedTuple):
    direction: int
    keys: frozenset[str]


@dataclass(frozen=True)
class WeightState:
    """One parameter's weight, with the rulings and the history that limit its next move."""

    name: str
    weight: float = 1
    bounds: Bounds = Bounds()  # noqa: RUF009
    frozen: bool = False
    changed_at: datetime | None = None
    """The time of its last change or reversal."""
    probation: Move | None = None
    """Its last change, until that is kept or reverted."""
    dismissals: Sequence[Dismissal] = ()
    """The calibrations that people have dismissed since the weight last changed."""

    def fresh_since(self, now: datetime) -> datetime:
        return max(now - FRESH_FOR, self.changed_at or now - FRESH_FOR)


class Judgement(StrEnum):
    WAIT = "wait"
    KEEP = "keep"
    REVERT = "revert"


def verdict_key(lead: str, verdict: int) -> str:
    return f"{lead}#{verdict}"


def split_verdict_key(key: str) -> tuple[str, int]:
    lead, _, verdict = key.rpartition("#")
    return lead, int(verdict)


def kind_of(parameter: str) -> str:
    return parameter.partition(":")[0]


def parameter_in_words(parameter: str) -> str:
    kind, _, name = parameter.partition(":")
    return {"phrase": f"the phrase “{name}”", "fit": f"the criterion {name}"}.get(kind, f"the {kind} {name}")


def weigh(parameter: str, verdicts: Iterable[JoinedVerdict], since: datetime) -> Evidence:
    """Sort the verdicts after `since` into the parameter's own and its peers', and add each side up."""
    own: dict[str, float] = {}
    peers: dict[str, float] = {}
    kind = kind_of(parameter)
    for key, at, status, worth, channels, fit in verdicts:
        if at <= since:
            continue
        if parameter in fit:
            (own if fit[parameter] else peers)[key] = status != "bad-fit"
        elif worth is not None and kind in _kinds_of(channels):
            (own if parameter in channels else peers)[key] = worth
    figures = Figures(len(own), math.fsum(own.values()), len(peers), math.fsum(peers.values()))
    return Evidence(list(own), list(peers), figures)


@lru_cache(4096)  # Asked for every verdict and every parameter, and most leads were found the same few ways.
def _kinds_of(channels: frozenset[str]) -> frozenset[str]:
    return frozenset(map(kind_of, channels))


def direction_of_push(figures: Figures, weight: float) -> int:
    """Return which way the evidence pushes this weight: 1, -1, or 0 if it is too little or too unsure."""
    if not figures.gate_is_clear or abs(miss := figures.miss(weight)) <= DEAD_BAND:
        return 0
    low, high = figures.interval(weight)
    return 0 if low <= 0 <= high else 1 if miss > 0 else -1


def next_weight(state: WeightState, direction: int) -> float:
    """Return where one move in this direction takes the weight."""
    return state.bounds.clamp(state.weight * (UP if direction > 0 else DOWN))


def drive(state: WeightState, evidence: Evidence) -> Move | None:
    """Return the change that the evidence calls for, if the weight is free to move."""
    if state.frozen or state.probation or not (direction := direction_of_push(evidence.figures, state.weight)):
        return None
    new = next_weight(state, direction)
    return None if new == state.weight else _unless_dismissed(state, new, evidence)


def judge_probation(state: WeightState, evidence: Evidence, now: datetime) -> Judgement:
    """Decide what becomes of the change that is on probation.

    The burden of proof is on the change: it took an interval to make it, and the dead-band is enough to undo it.
    """
    change, figures = state.probation, evidence.figures
    if state.frozen or not (change and state.changed_at) or now - state.changed_at < SHORTEST_PROBATION:
        return Judgement.WAIT
    if figures.gate_is_clear:
        support = figures.miss(change.old) * change.direction
        if support < -DEAD_BAND:
            return Judgement.REVERT
        if support > DEAD_BAND or figures.verdicts >= ENOUGH_TO_KEEP:
            return Judgement.KEEP
    return Judgement.KEEP if now - state.changed_at >= FRESH_FOR else Judgement.WAIT


def walk_back(state: WeightState, evidence: Evidence, now: datetime) -> Move | None:
    """Return the reversal of a change that has failed its probation.

    There is one even where later bounds leave no way to go, since only the reversal ends the probation.
    """
    if state.probation and judge_probation(state, evidence, now) == Judgement.REVERT:
        return _unless_dismissed(state, state.bounds.clamp(state.probation.old), evidence)
    return None


def is_pinned(state: WeightState, figures: Figures) -> bool:
    """Say whether the weight is at a bound against which the evidence still pushes."""
    bound = {-1: state.bounds.floor, 1: state.bounds.ceiling}.get(direction_of_push(figures, state.weight))
    return state.weight == bound


def _unless_dismissed(state: WeightState, new: float, evidence: Evidence) -> Move | None:
    """Return the move, unless a person dismissed one like it and fewer than `GATE` verdicts are new since."""
    move = Move(state.weight, new)
    dismissed = (each.keys for each in state.dismissals if each.direction == move.direction)
    if any(len(set(evidence.keys) - seen) < GATE for seen in dismissed):
        return None
    return move
