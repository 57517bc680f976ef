import re
from datetime import date, timedelta

import pytest
import time_machine
from django.utils import timezone

from loops.sales.brain.reading import Brain
from loops.sales.calibration import detectors, tools
from loops.sales.calibration.control import Evidence, Figures, WeightState
from loops.sales.calibration.detectors import AnsweredReading, UnfitNote
from loops.sales.calibration.models import Calibration
from loops.sales.calibration.parameters import Policy
from loops.sales.calibration.sunday_note import TroubledVenue
from rulings.feedback import taxonomy
from rulings.law import recording
from rulings.proposals import answers, filing
from rulings.proposals.models import Proposal
from tests.sales.calibration.sundays import answer, judge, lopsided, silence, unfit
from tests.support.operating import client_of

STATUSES = {status.name: status for status in taxonomy.DEFAULT_STATUSES}


def proposed():
    assert tools.run_sunday().week.report["unchecked"] == []
    return list(Proposal.objects.open())


def accept(engine, proposal):
    [ruling] = recording.record(engine.owner, [proposal.draft])
    answers.accept(engine.owner, proposal, proposal.digest, ruling)


def reject(engine, proposal):
    answers.reject(engine.owner, proposal, proposal.digest, "It stays.")


def bound(engine, parameter, **sides):
    return engine.rule(rule={"kind": "bounds", "parameter": parameter, **sides})


def test_a_weight_at_the_usual_ceiling_gets_a_ruling_of_its_own(engine):
    pushing = Evidence(["a#1"], [], Figures(20, 20, 20, 0))
    assert not list(detectors.find_pinned_weight(WeightState("venue:good", weight=1.9), pushing, [], None))
    assert not list(detectors.find_pinned_weight(WeightState("venue:good", weight=2, frozen=True), pushing, [], None))
    [case] = detectors.find_pinned_weight(WeightState("venue:good", weight=2), pushing, [], 7)
    assert case.evidence == ["verdict:1", "calibration:7"]
    recording.record(engine.owner, [case.suggestion])
    assert Policy(timezone.now()).bounds("venue:good") == (0.25, 3)


def test_accepting_frees_a_pinned_weight_as_far_as_the_other_rulings_allow(engine):
    lopsided(engine)
    bound(engine, "venue:*", floor=0.7)
    holding = bound(engine, "venue:poor", floor=1, ceiling=1.5)
    [proposal] = proposed()
    assert proposal.ruling == holding.number
    assert not Calibration.objects.filter(parameter="venue:poor").exists()
    accept(engine, proposal)
    assert Policy(timezone.now()).bounds("venue:poor") == (0.7, 1.5)
    assert proposed() == []
    cut = Calibration.objects.pending().get(parameter="venue:poor")
    assert cut.new == 0.8
    assert "from 1.00 to 0.80" in filing.exhibits([f"calibration:{cut.pk}"])[0].detail


def test_no_ruling_is_suggested_where_two_hold_the_weight(engine):
    lopsided(engine)
    bound(engine, "*", floor=1)
    bound(engine, "venue:poor", floor=1)
    [proposal] = proposed()
    assert proposal.draft is None
    assert "rulings 1, 2" in proposal.argument


@pytest.mark.parametrize(
    ("kind", "values", "still_excluded"),
    [
        ("allow_values", ["software"], True),
        ("forbid_values", ["retail", "arms"], True),
        ("forbid_values", ["retail"], False),
    ],
)
def test_accepting_lets_in_the_leads_that_were_won_and_no_others(engine, kind, values, still_excluded):
    engine.rule(rule={"kind": kind, "values": values})
    [arms] = judge(engine, "news", "closed-lost", 1, industry="arms")
    won = judge(engine, "news", "closed-won", 1, industry="Online retail")
    assert proposed() == []
    won += judge(engine, "news", "closed-won", 1, industry="retail")
    [proposal] = proposed()
    assert (
        f"{Brain().lead(won[0]).name} is closed-won, said ana"
        in client_of(engine.owner).get(proposal.get_absolute_url()).text
    )
    accept(engine, proposal)
    assert [bool(lead.excluded_by) for lead in Brain().leads([*won, arms])] == [False, False, still_excluded]
    assert proposed() == []


def test_a_question_is_not_asked_again_because_its_suggestion_has_grown(engine):
    engine.rule(rule={"kind": "allow_values", "values": ["software"]})
    judge(engine, "news", "closed-won", 2, industry="retail")
    proposed()
    judge(engine, "news", "closed-won", 1, industry="mining")
    [proposal] = proposed()
    assert len(proposal.evidence) == 3
    reject(engine, proposal)
    judge(engine, "news", "closed-won", 1, industry="farming")
    assert proposed() == []
    judge(engine, "news", "closed-won", 1, industry="farming")
    assert "farming" in proposed()[0].draft.rule.values


def test_accepting_rewords_the_status_that_was_misread_and_starts_the_count_again(engine):
    for _ in range(4):
        answer("bad-fit", "not-in-market")
    assert proposed() == []
    answer("not-in-market", "bad-fit")
    [proposal] = proposed()
    accept(engine, proposal)
    assert STATUSES["not-in-market"].meaning in taxonomy.current().statuses["bad-fit"].meaning
    for _ in range(5):
        answer("bad-fit", "not-in-market")  # Read under the old wording.
    assert proposed() == []


def test_rare_mix_ups_and_picks_between_two_are_no_confusion():
    wrong = [AnsweredReading(number, ["bad-fit"], "closed-lost") for number in range(5)]
    picked = [AnsweredReading(9, ["bad-fit", "closed-lost"], "closed-lost")]
    assert list(detectors.find_confused_statuses(wrong + picked * 20, STATUSES))
    assert not list(detectors.find_confused_statuses(wrong + picked * 21, STATUSES))


def test_accepting_gives_a_word_its_status(engine):
    unfit("They went quiet", "Went quiet on us.", "They were acquired")
    assert proposed() == []
    unfit("went quiet after the demo")
    [proposal] = proposed()
    assert filing.exhibits(proposal.evidence)[0].detail == "“They went quiet”"
    accept(engine, proposal)
    assert taxonomy.status_named("went quiet")
    assert proposed() == []


def test_a_rejected_word_does_not_return_in_another_wording(engine):
    unfit(*["went quiet"] * 3)
    reject(engine, *proposed())
    unfit("all quiet")
    assert proposed() == []


def test_a_word_must_be_said_of_several_leads_and_need_not_make_a_name():
    assert not list(detectors.find_missing_statuses([UnfitNote(n, "lead:a", "ghosted") for n in range(3)], STATUSES))
    [case] = detectors.find_missing_statuses([UnfitNote(n, f"lead:{n}", "пропали") for n in range(3)], STATUSES)
    assert "“пропали”" in case.title and case.suggestion is None


@pytest.mark.postgresql
def test_venues_that_stay_in_trouble_are_raised_once(engine):
    lopsided(engine)
    silence(engine, "quiet")
    with time_machine.travel(timezone.now()) as clock:
        for _ in range(2):
            assert proposed() == []
            clock.shift(timedelta(weeks=1))
        found = proposed()
        titles = {len(each.evidence): each.title for each in found}
        assert len(found) == 2 and re.search("poor.*misleading", titles[11]) and re.search("quiet.*silent", titles[1])
        reject(engine, found[0])
        answers.accept(engine.owner, found[1], found[1].digest, None)
        clock.shift(timedelta(weeks=1))
        assert proposed() == []


@pytest.mark.parametrize(("health", "snoozed"), [("failing", False), ("silent", True)])
def test_a_failing_or_snoozed_venue_is_no_matter_of_policy(health, snoozed):
    venue = TroubledVenue(name="a", health=health, cause="", since=date(2027, 1, 3), snoozed=snoozed)
    assert not list(detectors.find_lasting_trouble(venue, date(2027, 3, 7), []))


def test_with_no_room_a_proposal_waits_for_the_next_cycle(engine, monkeypatch):
    unfit(*["ghosted"] * 3)
    with monkeypatch.context() as patch:
        patch.setattr(filing, "MOST_PENDING", 0)
        assert proposed() == []
    assert len(proposed()) == 1
