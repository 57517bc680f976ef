"""Who moves a weight, and what becomes of a calibration."""

from datetime import timedelta

import pytest

from loops.sales.brain import corrections
from loops.sales.brain.models import Ranking
from loops.sales.calibration import cycle, decisions, parameters, tools
from loops.sales.calibration.models import Calibration
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from rulings.feedback.models import Verdict
from rulings.people.models import Activity
from tests.sales.brain.knowledge import add_lead
from tests.sales.calibration.judging import (
    IDLE,
    WON,
    apply_pending,
    give_verdict,
    good_and_poor,
    judge,
    pending,
    rule,
    weight,
)

pytestmark = pytest.mark.postgresql

POOR = "venue:poor"
TWO_WEEKS = timedelta(weeks=2)


@pytest.fixture
def poor_leads(owner, clock):
    return good_and_poor(owner)


@pytest.fixture
def cut(poor_leads):
    cycle.damp_and_drive()
    return pending(POOR)


@pytest.fixture
def applied(operator, cut):
    return apply_pending(operator, POOR)


def state(calibration):
    calibration.refresh_from_db()
    return calibration.state


def the_tables_turn(by):
    judge(by, "good", IDLE, 10)
    judge(by, "poor", WON, 10)


def test_a_change_waits_with_its_evidence_and_a_second_run_changes_nothing(cut, poor_leads):
    assert (cut.old, cut.new, cut.figures) == (1, 0.8, (10, 0, 10, 10))
    cited = Verdict.objects.filter(status=IDLE)
    assert set(cut.evidence) == {f"{each.about.removeprefix('lead:')}#{each.pk}" for each in cited}
    assert ("calibration:pending", 2) in [(notice.key, notice.count) for notice in notices.current()]
    before = list(Calibration.objects.values())
    assert cycle.damp_and_drive().changes == []
    assert list(Calibration.objects.values()) == before and parameters.weights() == {}


def test_an_operator_applies_what_they_saw_once_and_the_leads_reorder(
    cut, operator, teammate, django_capture_on_commit_callbacks
):
    add_lead("Birch", venue="good")
    add_lead("Acme", venue="poor")
    ranked = Ranking.objects.filter(imported=False).order_by("-heat").values_list("key", flat=True)
    assert list(ranked.all()) == ["acme", "birch"]
    for forbidden in [decisions.apply, decisions.dismiss]:
        with pytest.raises(NotAllowed):
            forbidden(teammate, cut, cut.digest)
    with pytest.raises(Refused, match="digest"):
        decisions.apply(operator, cut, "another")
    with django_capture_on_commit_callbacks(execute=True):
        assert decisions.apply(operator, cut, cut.digest).applied_by == "operator"
    with pytest.raises(Refused, match="already applied"):
        decisions.apply(operator, cut, cut.digest)
    with pytest.raises(NotAllowed):
        decisions.revert(teammate, cut)
    assert parameters.weights() == {POOR: 0.8} and list(ranked.all()) == ["birch", "acme"]
    assert Activity.objects.filter(subject=f"calibration:{cut.pk}").count() == 1


def test_a_pending_change_can_be_applied_after_its_verdicts_have_aged_out(cut, operator, clock):
    clock.shift(timedelta(weeks=27))
    assert apply_pending(operator, POOR).state == "applied"


def test_a_changed_verdict_supersedes_what_cites_it_and_the_same_again_does_not(cut, poor_leads, operator):
    give_verdict(poor_leads[0], IDLE)
    assert state(cut) == "pending"
    give_verdict(poor_leads[0], WON)
    assert state(cut) == "superseded"
    with pytest.raises(Refused, match=r"superseded.*verdict"):
        decisions.apply(operator, cut, cut.digest)


def test_a_changed_verdict_on_a_lead_that_was_merged_in_supersedes_too(poor_leads, operator):
    corrections.merge_leads(operator, add_lead("Twin"), poor_leads[0])
    cycle.damp_and_drive()
    cut = pending(POOR)
    give_verdict("twin", WON)
    assert state(cut) == "superseded"


def test_merging_two_cited_leads_supersedes_since_they_are_one_verdict(cut, poor_leads, operator):
    corrections.merge_leads(operator, *poor_leads[:2])
    assert state(cut) == "superseded"


def test_a_change_is_refused_if_its_peers_have_since_done_as_badly(cut, operator):
    judge(operator, "good", IDLE, 60)
    with pytest.raises(Refused, match="no longer support"):
        apply_pending(operator, POOR)
    assert (state(cut), weight(POOR)) == ("superseded", 1)


def test_a_run_on_new_verdicts_replaces_a_pending_change_even_in_the_same_week(cut, operator):
    judge(operator, "poor", IDLE, 1)
    cycle.damp_and_drive()
    assert (state(cut), len(pending(POOR).evidence)) == ("superseded", 11)


def test_a_dismissed_change_returns_only_on_ten_further_verdicts(cut, operator):
    assert decisions.dismiss(operator, cut, cut.digest, " A bad month. ").why == "A bad month."
    for further, returns in [(0, False), (9, False), (1, True)]:
        judge(operator, "poor", IDLE, further)
        cycle.damp_and_drive()
        assert bool(pending(POOR)) == returns


def test_contrary_verdicts_leave_a_reversal_waiting_after_two_weeks_and_not_before(applied, operator, clock):
    the_tables_turn(operator)
    clock.shift(timedelta(days=13))
    cycle.damp_and_drive()
    assert pending(POOR) is None
    clock.shift(timedelta(hours=23, minutes=30))
    [reversal] = cycle.damp().changes
    assert (reversal.reverses, reversal.new, weight(POOR)) == (applied, 1, 0.8)
    cycle.damp_and_drive()
    assert apply_pending(operator, POOR) == reversal
    cycle.damp_and_drive()
    assert (state(applied), weight(POOR), pending(POOR)) == ("reverted", 1, None)


def test_a_dismissed_reversal_returns_only_on_ten_further_verdicts(applied, operator, clock):
    the_tables_turn(operator)
    clock.shift(TWO_WEEKS)
    [reversal] = cycle.damp().changes
    decisions.dismiss(operator, reversal, reversal.digest)
    cycle.damp_and_drive()
    assert (state(applied), pending(POOR)) == ("applied", None)
    judge(operator, "poor", WON, 10)
    assert cycle.damp().changes[0].reverses == applied


@pytest.fixture
def second_cut(applied, operator, clock):
    """The driver is run with no damper before it, as when that is late or has failed."""
    good_and_poor(operator)
    clock.shift(TWO_WEEKS)
    assert cycle.damp_and_drive().kept == [applied]
    return pending(POOR)


def test_the_next_step_rests_on_verdicts_since_the_last(applied, second_cut):
    assert (state(applied), second_cut.old, second_cut.new) == ("kept", 0.8, 0.64)
    assert not set(applied.evidence) & set(second_cut.evidence)


def test_reverting_supersedes_a_pending_step_from_the_old_weight(applied, second_cut, operator):
    reversal = decisions.revert(operator, applied)
    assert (weight(POOR), state(second_cut)) == (1, "superseded") and "has changed" in second_cut.why
    for spent in [applied, reversal, second_cut]:
        with pytest.raises(Refused, match="applied or kept"):
            decisions.revert(operator, spent)


@pytest.mark.parametrize(
    ("which", "states", "left"), [(0, ["reverted", "reverted"], 1), (1, ["kept", "reverted"], 0.8)]
)
def test_reverting_a_change_undoes_the_later_ones_with_it(applied, second_cut, operator, which, states, left):
    both = [applied, apply_pending(operator, POOR)]
    decisions.revert(operator, both[which])
    assert (list(map(state, both)), weight(POOR)) == (states, left)


def test_one_ruling_lets_the_machine_apply_and_revert_and_another_takes_that_back(cut, owner, clock):
    rule(owner, "calibration_mode", mode="automatic")
    cycle.damp_and_drive()
    assert (state(cut), cut.applied_by, weight(POOR)) == ("applied", "ruling 1", 0.8)
    the_tables_turn(owner)
    clock.shift(TWO_WEEKS)
    cycle.damp_and_drive()
    assert (state(cut), set(parameters.weights().values())) == ("reverted", {1})
    rule(owner, "calibration_mode", mode="manual")
    good_and_poor(owner)
    cycle.damp_and_drive()
    assert (pending(POOR).new, weight(POOR)) == (0.8, 1)


def test_automatic_mode_cannot_be_ruled_before_a_gate_has_cleared(owner):
    judge(owner, "good", WON, 10)
    judge(owner, "poor", IDLE, 9)
    tools.calibrate_now(owner)
    with pytest.raises(ValueError, match="clear a gate"):
        rule(owner, "calibration_mode", mode="automatic")


def test_a_freeze_supersedes_what_waits_and_stops_people_too(applied, owner, django_capture_on_commit_callbacks):
    rise = pending("venue:good")
    with django_capture_on_commit_callbacks(execute=True):
        rule(owner, "freeze", parameter="Venue:*")
    assert (state(rise), cycle.damp_and_drive().changes) == ("superseded", [])
    with pytest.raises(Refused, match=r"freezes.*poor"):
        decisions.revert(owner, applied)


def test_the_tightest_bounds_hold_at_once_and_shorten_a_step(applied, owner, django_capture_on_commit_callbacks):
    rise = pending("venue:good")
    with django_capture_on_commit_callbacks(execute=True):
        rule(owner, "bounds", floor=0.9, ceiling=1.1)
        rule(owner, "bounds", parameter=POOR, floor=0.5)
    assert (weight(POOR), state(rise)) == (0.9, "superseded")
    assert [each.new for each in cycle.damp_and_drive().changes] == [1.1]


def test_a_wrong_cut_that_later_bounds_have_already_undone_still_leaves_probation(applied, owner, clock):
    rule(owner, "bounds", parameter=POOR, floor=1)
    the_tables_turn(owner)
    clock.shift(TWO_WEEKS)
    cycle.damp_and_drive()
    apply_pending(owner, POOR)
    the_tables_turn(owner)
    cycle.damp_and_drive()
    assert (state(applied), pending(POOR).new) == ("reverted", 1.2)
