"""Which verdicts count, and for what."""

from datetime import timedelta

import pytest
from django.utils import timezone

from loops.engine.applying import apply_text
from loops.sales.brain import corrections
from loops.sales.brain.reading import Brain
from loops.sales.calibration import cycle, parameters
from loops.sales.calibration.cycle import VerdictSnapshot
from tests.sales.brain.knowledge import MARKET, add_lead, add_signal
from tests.sales.calibration.judging import (
    IDLE,
    LOST,
    UNFIT,
    WON,
    apply_pending,
    give_verdict,
    judge,
    judge_found,
    rule,
)

pytestmark = [pytest.mark.usefixtures("db", "clock"), pytest.mark.slow]


def verdicts():
    return VerdictSnapshot(timezone.now()).verdicts


def figures(parameter):
    [(_, evidence)] = VerdictSnapshot(timezone.now()).parameters([parameter])
    return evidence.figures


@pytest.mark.postgresql
def test_a_verdict_counts_once_for_each_channel_that_had_found_the_lead_by_then():
    add_lead("Acme", signals=3)
    add_signal("acme", venue="forum", type="pain", phrase="Fed Up")
    give_verdict("acme", WON)
    add_signal("acme", venue="late", type="hiring", phrase="is hiring")
    [verdict] = verdicts()
    assert verdict.channels == {
        *("venue:news", "family:funding", "phrase:raises"),
        *("venue:forum", "family:pain", "phrase:fed up"),
    }
    assert figures("venue:news") == (1, 1, 0, 0)


@pytest.mark.postgresql
def test_the_latest_status_counts_and_saying_it_again_is_no_new_evidence():
    add_lead("Acme")
    give_verdict("acme", WON)
    give_verdict("acme", "in-conversation")
    [first] = verdicts()
    give_verdict("acme", "in-conversation")
    assert verdicts() == [first] and first.worth == 0.5


def test_verdicts_go_stale_after_26_weeks(operator, clock):
    judge(operator, "fair", WON, 2)
    clock.shift(timedelta(weeks=26, minutes=-1))
    assert figures("venue:fair").verdicts == 2
    clock.shift(timedelta(minutes=2))
    assert figures("venue:fair").verdicts == 0


@pytest.mark.postgresql
def test_merged_leads_are_one_verdict_for_the_channels_of_both(operator):
    give_verdict([add_lead("Acme"), add_lead("Acme Labs", venue="forum")], LOST)
    [imported] = judge(operator, "fair", WON, 1)
    for other in ["acme-labs", imported]:
        corrections.merge_leads(operator, other, "acme")
    [verdict] = verdicts()
    assert verdict.status == WON
    assert {"venue:news", "venue:forum", "venue:fair"} <= verdict.channels


def test_the_boards_of_one_source_share_a_weight(owner):
    for board in ["acme", "birch"]:
        apply_text(owner, f"{{kind: venue, name: {board}, source: lever, url: 'http://127.0.0.1/{board}'}}")
    add_signal(add_lead("Acme", venue="acme", signals=0), venue="acme", channel="lever")
    give_verdict("acme", WON)
    judge(owner, "birch", LOST, 1)
    assert parameters.names() == ["venue:lever"]
    assert figures("venue:lever") == (2, 1.5, 0, 0)


def test_each_status_has_its_worth_until_a_ruling_gives_it_another(owner):
    rule(owner, "taxonomy", status="went-quiet", meaning="They stopped answering.", question="Did they?")
    for status in [WON, LOST, "in-conversation", UNFIT, IDLE, "went-quiet"]:
        judge(owner, "fair", status, 1)
    assert [each.worth for each in verdicts()] == [1, 0.5, 0.5, 0, 0, None]
    assert figures("venue:fair")[:2] == (5, 2)
    rule(owner, "verdict_worth", status="Went quiet", worth=0.25)
    rule(owner, "verdict_worth", status=LOST, worth=0)
    assert figures("venue:fair")[:2] == (6, 1.75)


def test_a_criterion_gains_weight_if_the_leads_that_meet_it_escape_bad_fit(owner):
    apply_text(owner, MARKET)
    [met, *_] = judge_found("news", IDLE, 10, industry="Software")
    judge_found("news", UNFIT, 10, industry="Mining")
    judge_found("news", UNFIT, 1)  # Its industry is unknown, so it is on neither side.
    [change] = cycle.damp_and_drive().changes
    assert change.figures == (10, 10, 10, 0)
    assert (change.parameter, change.old, change.new) == ("fit:software", 1, 1.2)
    assert change.sentence.startswith("Raise") and "criterion software" in change.sentence
    apply_pending(owner, "fit:software")
    assert [term.weight for term in Brain().lead(met).score.fit_terms] == [pytest.approx(3 * 1.2), 1]


def test_venues_families_and_phrases_move_on_verdicts_not_yield_and_multiply_the_markets_weights(owner):
    apply_text(owner, f"{MARKET}venue_weights: {{forum: 0.5}}")
    for venue in ["news", "forum", "busy"]:
        judge(owner, venue, WON, 0)
    add_lead("Unjudged", venue="busy", signals=12)
    judge_found("news", WON, 10)
    for key in (poor := [add_lead(f"Poor {n}", signals=0) for n in range(10)]):
        add_signal(key, venue="forum", type="pain", phrase="Fed up")
    give_verdict(poor, IDLE)
    down, up = ["venue:forum", "family:pain", "phrase:fed up"], ["venue:news", "family:funding", "phrase:raises"]
    moves = {each.parameter: each.new for each in cycle.damp_and_drive().changes}
    assert moves == dict.fromkeys(down, 0.8) | dict.fromkeys(up, 1.2)
    for parameter in down:
        apply_pending(owner, parameter)
    [term] = Brain().lead(poor[0]).score.intent_terms
    assert (term.venue, term.family, term.phrase) == (0.5 * 0.8, 0.8, 0.8)


def test_the_next_run_supersedes_a_change_to_a_criterion_that_the_market_has_dropped(owner):
    apply_text(owner, MARKET)
    judge_found("news", IDLE, 10, industry="Software")
    judge_found("news", UNFIT, 10, industry="Mining")
    [change] = cycle.damp_and_drive().changes
    apply_text(owner, MARKET.replace("name: software", "name: tech"))
    assert [each.parameter for each in cycle.damp_and_drive().changes] == ["fit:tech"]
    change.refresh_from_db()
    assert change.state == "superseded"
