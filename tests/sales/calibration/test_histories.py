"""Whatever people and the machine do, in whatever order, through the real services."""

from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from random import Random

import pytest

from loops.sales.calibration import cycle, decisions
from loops.sales.calibration.control import split_verdict_key
from loops.sales.calibration.models import Calibration
from rulings.base.errors import Refused
from rulings.feedback.models import Verdict
from tests.sales.calibration.judging import IDLE, WON, give_verdict, good_and_poor, judge, rule, weight

FLOOR, CEILING = 0.7, 1.3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_every_weight_is_the_end_of_an_unbroken_chain_of_lawful_moves(owner, clock, seed):
    chance, leads = Random(seed), good_and_poor(owner)
    rule(owner, "bounds", floor=FLOOR, ceiling=CEILING)
    cycle.damp_and_drive()
    by_hand = set()

    def verdicts_arrive():
        for venue, status in zip(["good", "poor"], chance.choice([(WON, IDLE), (WON, IDLE), (IDLE, WON)]), strict=True):
            leads.extend(judge(owner, venue, status, chance.choice([4, 10, 12])))

    def someone_decides():
        for each in Calibration.objects.pending():
            with suppress(Refused):
                chance.choice([decisions.apply] * 3 + [decisions.dismiss])(owner, each, each.digest)

    def someone_reverts():
        if changes := list(Calibration.objects.in_effect()):
            by_hand.add(decisions.revert(owner, chance.choice(changes)))

    def a_run_and_a_second():
        clock.shift(timedelta(days=chance.choice([0, 7, 7, 14])))
        cycle.damp_and_drive()
        after_one = list(Calibration.objects.values())
        cycle.damp_and_drive()
        assert list(Calibration.objects.values()) == after_one

    surprises = [
        someone_reverts,
        lambda: give_verdict(chance.choice(leads), chance.choice([WON, IDLE])),
        lambda: rule(owner, "calibration_mode", mode=chance.choice(["automatic", "manual"])),
    ]
    for _ in range(7):
        for action in chance.sample([verdicts_arrive, a_run_and_a_second, chance.choice(surprises)], 3):
            action()
        someone_decides()

    given_at = dict(Verdict.objects.values_list("pk", "at"))
    made = Calibration.objects.exclude(applied_at=None).order_by("applied_at")
    assert len(set(made) - by_hand) >= 3
    for parameter in ["venue:good", "venue:poor"]:
        moves = list(made.filter(parameter=parameter))
        assert [*(move.old for move in moves), weight(parameter)] == [1, *(move.new for move in moves)]
        for move in moves:
            assert FLOOR <= move.new <= CEILING
            assert move in by_hand or min(len(move.evidence), len(move.peer_evidence)) >= 10
        for last, move in pairwise(moves):
            assert all(
                given_at[split_verdict_key(key)[1]] > last.applied_at for key in move.evidence + move.peer_evidence
            )
            assert move in by_hand or last.reverses or move.applied_at - last.applied_at >= timedelta(weeks=2)
