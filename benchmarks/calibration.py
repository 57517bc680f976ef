"""Whether weights move when they should, and only then: seeded worlds in automatic mode, with no database."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from unittest import mock

from loops.sales.calibration import control
from loops.sales.calibration.control import Figures, JoinedVerdict, Judgement, Move, WeightState, weigh
from rulings.base.intervals import Interval

WORLDS, WEEKS, MENDED_AFTER = 100, 52, 13
VENUES = [f"venue:{number}" for number in range(8)]
POOR = VENUES[0]
START = datetime(2026, 1, 4, 12, tzinfo=UTC)
OUTCOMES = [("closed-won", 1.0), ("closed-lost", 0.5), ("not-in-market", 0.0)]
USUAL_ODDS, POOR_ODDS = (15, 35, 50), (2, 10, 88)


class Step(NamedTuple):
    week: int
    venue: str
    move: Move
    is_reversal: bool


@dataclass
class World:
    steps: list[Step]

    def weeks_of_poor_moves(self, direction: int, after: int = 0) -> list[int]:
        """Return the weeks in which the poor venue's weight moved that way."""
        return [s.week for s in self.steps if s.venue == POOR and s.move.direction == direction and s.week > after]

    def poor_weight(self, week: int) -> float:
        return [1, *(step.move.new for step in self.steps if step.venue == POOR and step.week <= week)][-1]


def simulate(seed: int, poor_until: int = 0) -> World:
    """Simulate a year in which every venue is a usual one, except that the first is poor until week `poor_until`."""
    chance, world = random.Random(seed), World([])
    states = {venue: WeightState(venue) for venue in VENUES}
    verdicts: list[JoinedVerdict] = []
    for week in range(1, WEEKS + 1):
        now = START + timedelta(weeks=week)
        verdicts = [each for each in verdicts if each.at > now - control.FRESH_FOR]
        for venue in VENUES:
            odds = POOR_ODDS if venue == POOR and week <= poor_until else USUAL_ODDS
            at, channels = now - timedelta(days=3), frozenset([venue])
            for number, outcome in enumerate(chance.choices(OUTCOMES, odds, k=chance.randint(2, 6))):
                verdicts.append(JoinedVerdict(f"{venue}-{week}#{number}", at, *outcome, channels))
        for venue, before in states.items():
            states[venue] = after = calibrate(before, verdicts, now)
            if after.weight != before.weight:
                world.steps.append(Step(week, venue, Move(before.weight, after.weight), after.probation is None))
    return world


def calibrate(state: WeightState, verdicts: list[JoinedVerdict], now: datetime) -> WeightState:
    """Run the damper and then the driver, and return the state with whatever they propose applied."""
    evidence = weigh(state.name, verdicts, state.fresh_since(now))
    if back := control.walk_back(state, evidence, now):
        return replace(state, weight=back.new, changed_at=now, probation=None)
    if control.judge_probation(state, evidence, now) == Judgement.KEEP:
        state = replace(state, probation=None)
    move = control.drive(state, evidence)
    return replace(state, weight=move.new, changed_at=now, probation=move) if move else state


def simulate_without_the_interval(seed: int) -> World:
    """Simulate a year with the interval shrunk to a point, so that the gate and the dead-band alone decide."""
    with mock.patch.object(Figures, "interval", lambda self, weight: Interval(self.miss(weight), self.miss(weight))):
        return simulate(seed)


def per_venue_year(worlds: list[World], counts: Callable[[Step], bool] = lambda step: True) -> float:
    return sum(counts(step) for world in worlds for step in world.steps) / len(worlds) / len(VENUES)


def first_weeks(worlds: list[World], direction: int, after: int = 0) -> list[int]:
    """Return each world's first week with such a move, soonest first. Never counts as a week past the end."""
    return sorted([*world.weeks_of_poor_moves(direction, after), WEEKS + 1][0] - after for world in worlds)


def main() -> None:
    seeds = range(WORLDS)
    for title, run in [("Equal venues", simulate), ("Without the interval", simulate_without_the_interval)]:
        worlds = list(map(run, seeds))
        reversals = per_venue_year(worlds, lambda step: step.is_reversal)
        print(f"{title}: {per_venue_year(worlds):.3f} moves a venue-year, of which {reversals:.3f} are reversals")

    worlds = [simulate(seed, poor_until=WEEKS) for seed in seeds]
    cuts, last = first_weeks(worlds, -1), statistics.median(world.poor_weight(WEEKS) for world in worlds)
    print(f"A poor venue: first cut in week {statistics.median(cuts):g} (p90 {cuts[WORLDS * 9 // 10 - 1]}, ", end="")
    print(f"latest {cuts[-1]}), and ends at {last:.2f}")

    worlds = [simulate(seed, poor_until=MENDED_AFTER) for seed in seeds]
    then, last = ([world.poor_weight(week) for world in worlds] for week in (MENDED_AFTER, WEEKS))
    higher = sum(after > before for before, after in zip(then, last, strict=True))
    rise = statistics.median(first_weeks(worlds, 1, MENDED_AFTER))
    print(f"Mended after week {MENDED_AFTER}, at {statistics.median(then):.2f}: rises {rise:g} weeks later, ", end="")
    print(f"ends at {statistics.median(last):.2f}, and ends higher in {higher} of {WORLDS} worlds")


if __name__ == "__main__":
    main()
