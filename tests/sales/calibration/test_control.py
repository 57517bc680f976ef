"""The rule itself, with no database."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import calibration as simulation
from loops.sales.calibration import control
from loops.sales.calibration.control import (
    Bounds,
    Dismissal,
    Evidence,
    Figures,
    JoinedVerdict,
    Judgement,
    Move,
    WeightState,
    weigh,
)
from tests.sales.calibration.judging import SUNDAY

WEEK = timedelta(weeks=1)
OURS = WeightState("venue:ours")
LOWERED = replace(OURS, weight=0.8, changed_at=SUNDAY, probation=Move(1, 0.8))


def evidence(worth, verdicts, peer_worth, peers):
    return Evidence([f"lead-{n}#{n}" for n in range(verdicts)], [], Figures(verdicts, worth, peers, peer_worth))


def test_the_interval_is_newcombes_with_the_peers_side_scaled():
    figures = Figures(70, 56, 80, 48)
    assert figures.interval(1) == pytest.approx((0.0524, 0.3339), abs=1e-4)  # The first example of his paper.
    assert figures.interval(0.5) == pytest.approx((0.3804, 0.5945), abs=1e-3)  # By hand, from the Wilson intervals.


@pytest.mark.parametrize(
    ("weight", "counted", "expected"),
    [
        (1, (2, 14, 51, 100), 0.8),
        (1, (10, 10, 0, 10), 1.2),
        (1, (9, 9, 0, 500), None),
        (1, (500, 500, 0, 9), None),
        pytest.param(1, (3, 10, 5, 10), None, id="unsure"),
        pytest.param(1, (5500, 10_000, 5000, 10_000), None, id="sure, and at the edge of the dead-band"),
        (1, (5510, 10_000, 5000, 10_000), 1.2),
        pytest.param(0.5, (250, 1000, 500, 1000), None, id="as poor as its weight says"),
        pytest.param(0.5, (400, 1000, 500, 1000), 0.6, id="poor, but better than its weight says"),
        (0.3, (0, 100, 90, 100), 0.25),
        (1.9, (100, 100, 0, 100), 2),
        (2, (100, 100, 0, 100), None),
    ],
)
def test_the_driver_takes_one_step_on_a_miss_that_is_both_large_and_sure(weight, counted, expected):
    move = control.drive(replace(OURS, weight=weight), evidence(*counted))
    assert move == (expected and Move(weight, expected))


@pytest.mark.parametrize(
    ("weeks", "counted", "expected"),
    [
        (1, (10, 10, 0, 10), Judgement.WAIT),
        (2, (9, 9, 0, 10), Judgement.WAIT),
        pytest.param(2, (6, 10, 5, 10), Judgement.REVERT, id="no interval is needed"),
        (2, (4, 10, 5, 10), Judgement.KEEP),
        pytest.param(2, (19.5, 39, 5, 10), Judgement.WAIT, id="measured from the weight before"),
        (2, (20, 40, 5, 10), Judgement.KEEP),
        (25, (0, 0, 0, 0), Judgement.WAIT),
        (26, (0, 0, 0, 0), Judgement.KEEP),
        (26, (40, 40, 5, 10), Judgement.REVERT),
    ],
)
def test_the_damper_keeps_reverts_or_waits(weeks, counted, expected):
    assert control.judge_probation(LOWERED, evidence(*counted), SUNDAY + weeks * WEEK) == expected


def test_a_dismissal_holds_back_only_a_move_the_same_way():
    seen = evidence(0, 10, 10, 10)
    standing = replace(OURS, dismissals=[Dismissal(-1, frozenset(seen.keys))])
    assert control.drive(standing, seen) is None
    assert control.drive(standing, evidence(10, 10, 0, 10)) == Move(1, 1.2)


# Mostly all or nothing, since middling weeks would seldom move a weight.
batches = st.tuples(st.integers(0, 14), st.sampled_from([0, 0, 0.5, 1, 1]))
gaps = st.sampled_from([0, 1, 7, 7, 7, 13, 14, 190]).map(lambda days: timedelta(days=days, seconds=2))
bounds = st.builds(Bounds, st.sampled_from([0.25, 0.7, 0.9, 1]), st.sampled_from([1, 1.1, 1.3, 2]))


@given(bounds, st.lists(st.tuples(gaps, batches, batches), min_size=8, max_size=25))
def test_no_history_moves_a_weight_out_of_bounds_under_the_gate_twice_on_one_verdict_or_in_dwell(bounds, history):
    standing, now, verdicts, spent = replace(OURS, bounds=bounds), SUNDAY, [], set()
    for gap, *arrivals in history:
        for channel, (number, worth) in zip(["venue:ours", "venue:theirs"], arrivals, strict=True):
            at = now + timedelta(seconds=1)
            verdicts += [
                JoinedVerdict(f"l#{len(verdicts) + n}", at, "", worth, frozenset([channel])) for n in range(number)
            ]
        now += gap
        before, standing = standing, simulation.calibrate(standing, verdicts, now)
        assert simulation.calibrate(standing, verdicts, now) == standing
        assert bounds.floor <= standing.weight <= bounds.ceiling
        if standing.weight != before.weight:
            unspent = [each for each in verdicts if each.key not in spent and now - each.at < 26 * WEEK]
            ours = sum("venue:ours" in each.channels for each in unspent)
            assert ours >= 10 and len(unspent) - ours >= 10
            assert not before.probation or now - before.changed_at >= 2 * WEEK
            spent = {each.key for each in verdicts}


@given(st.lists(st.sets(st.sampled_from(["venue:ours", "venue:a", "venue:b", "family:ours"]))))
def test_a_verdict_is_a_channels_own_or_its_peers_and_never_both(found_by):
    verdicts = [JoinedVerdict(str(n), SUNDAY, "", 1, frozenset(channels)) for n, channels in enumerate(found_by)]
    own, peers, _ = weigh("venue:ours", verdicts, SUNDAY - WEEK)
    assert own == [each.key for each in verdicts if "venue:ours" in each.channels]
    assert peers == [each.key for each in verdicts if each.channels & {"venue:a", "venue:b"} and each.key not in own]


@given(st.integers(0, 30), st.integers(0, 30), st.integers(0, 400))
def test_nothing_moves_a_frozen_weight(won, peers_won, days):
    counted, now = evidence(won, 30, peers_won, 30), SUNDAY + timedelta(days=days)
    assert control.drive(replace(OURS, frozen=True), counted) is None
    assert control.walk_back(replace(LOWERED, frozen=True), counted, now) is None


def test_in_simulated_worlds_equal_venues_rest_and_a_poor_one_falls_and_climbs_again_once_mended():
    assert simulation.per_venue_year([simulation.simulate(seed) for seed in range(4)]) <= 0.5
    assert simulation.per_venue_year([simulation.simulate_without_the_interval(0)]) > 5
    worlds = [simulation.simulate(seed, poor_until=13) for seed in range(3)]
    assert simulation.first_weeks(worlds, -1)[1] <= 4
    assert all(world.poor_weight(13) < world.poor_weight(52) for world in worlds)
