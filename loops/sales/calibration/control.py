"""The gate, the driver and the damper: when a weight moves, and when it walks back. No database, and no clock."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from rulings.base.intervals import Interval, newcombe

# MERGED evidence: What the verdicts say about one parameter. Pure functions of plain values.


class JoinedVerdict(NamedTuple):
    """One lead's verdict, joined to the parameters that it bears on."""

    key: str
    """`LEAD#VERDICT`: see `key_of`."""
    at: datetime
    status: str
    worth: float | None
    """None for a status to which no ruling has given a worth."""
    channels: frozenset[str]
    """The venues, families and phrases that had produced a signal for it by then."""
    fit: Mapping[str, bool] = {}
    """For each fit parameter, whether the lead meets its criterion. An unknown one is absent."""


class Figures(NamedTuple):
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

    def miss(self, weight: float) -> float:
        """How much better it does than this weight says that it should."""
        return round(self.mean - weight * self.peer_mean, 12)  # Or 0.55 - 0.5 would be beyond a dead-band of 0.05.

    def interval(self, weight: float) -> Interval:
        return newcombe(self.worth, self.verdicts, self.peer_worth, self.peers, scale=weight)


class Evidence(NamedTuple):
    keys: list[str]
    peer_keys: list[str]
    figures: Figures


def verdict_key(lead: str, verdict: int) -> str:
    return f"{lead}#{verdict}"


def split_verdict_key(key: str) -> tuple[str, int]:
    lead, _, verdict = key.rpartition("#")
    return lead, int(verdict)


def kind_of(parameter: str) -> str:
    return parameter.partition(":")[0]


def weigh(parameter: str, verdicts: Iterable[JoinedVerdict], since: datetime) -> Evidence:
    """The verdicts after `since` on the parameter, and on its peers."""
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


# MERGED control: The gate, the driver and the damper: when a weight moves, and when it walks back. No database, and
# no clock.


GATE = 10
FRESH_FOR = timedelta(weeks=26)
DEAD_BAND = 0.05
DOWN, UP = 0.8, 1.2
# From one Sunday's driver to the damper two Sundays on is half an hour short of two weeks, and an hour more in spring.
DWELL = timedelta(weeks=2) - timedelta(hours=2)
ENOUGH_TO_KEEP = 40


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
    """Where one parameter stands."""

    name: str
    weight: float = 1
    bounds: Bounds = Bounds()  # noqa: RUF009
    frozen: bool = False
    changed_at: datetime | None = None
    """Of its last change or reversal."""
    probation: Move | None = None
    """Its last change, until that is kept or reverted."""
    dismissals: Sequence[Dismissal] = ()
    """What people have dismissed since it last changed."""

    def fresh_since(self, now: datetime) -> datetime:
        return max(now - FRESH_FOR, self.changed_at or now - FRESH_FOR)


class Judgement(StrEnum):
    WAIT = "wait"
    KEEP = "keep"
    REVERT = "revert"


def gate_is_clear(figures: Figures) -> bool:
    return min(figures.verdicts, figures.peers) >= GATE


def direction_of_push(figures: Figures, weight: float) -> int:
    """Which way the evidence pushes this weight: 1, -1, or 0 if it is too little or too unsure."""
    if not gate_is_clear(figures) or abs(miss := figures.miss(weight)) <= DEAD_BAND:
        return 0
    low, high = figures.interval(weight)
    return 0 if low <= 0 <= high else 1 if miss > 0 else -1


def next_weight(standing: WeightState, direction: int) -> float:
    """Where one move in that direction takes the weight."""
    return standing.bounds.clamp(standing.weight * (UP if direction > 0 else DOWN))


def drive(standing: WeightState, evidence: Evidence) -> Move | None:
    if standing.frozen or standing.probation or not (direction := direction_of_push(evidence.figures, standing.weight)):
        return None
    new = next_weight(standing, direction)
    return None if new == standing.weight else _unless_dismissed(standing, new, evidence)


def judge_probation(standing: WeightState, evidence: Evidence, now: datetime) -> Judgement:
    """The burden of proof is on the change: it took an interval to make it, and the dead-band is enough to undo it."""
    change, figures = standing.probation, evidence.figures
    if standing.frozen or not (change and standing.changed_at) or now - standing.changed_at < DWELL:
        return Judgement.WAIT
    if gate_is_clear(figures):
        support = figures.miss(change.old) * change.direction
        if support < -DEAD_BAND:
            return Judgement.REVERT
        if support > DEAD_BAND or figures.verdicts >= ENOUGH_TO_KEEP:
            return Judgement.KEEP
    return Judgement.KEEP if now - standing.changed_at >= FRESH_FOR else Judgement.WAIT


def walk_back(standing: WeightState, evidence: Evidence, now: datetime) -> Move | None:
    """Even where later bounds leave no way to go, since only the reversal ends the probation."""
    if standing.probation and judge_probation(standing, evidence, now) == Judgement.REVERT:
        return _unless_dismissed(standing, standing.bounds.clamp(standing.probation.old), evidence)
    return None


def is_pinned(standing: WeightState, figures: Figures) -> bool:
    """It is at a bound, and the evidence still pushes."""
    bound = {-1: standing.bounds.floor, 1: standing.bounds.ceiling}.get(direction_of_push(figures, standing.weight))
    return standing.weight == bound


def _unless_dismissed(standing: WeightState, new: float, evidence: Evidence) -> Move | None:
    move = Move(standing.weight, new)
    dismissed = (each.keys for each in standing.dismissals if each.direction == move.direction)
    if any(len(set(evidence.keys) - seen) < GATE for seen in dismissed):
        return None
    return move
