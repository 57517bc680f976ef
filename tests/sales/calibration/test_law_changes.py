import re
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loops.sales.calibration import cycle, decisions
from loops.sales.calibration.control import JoinedVerdict, weigh
from loops.sales.calibration.models import Calibration, Parameter
from loops.sales.calibration.parameters import WORTH, Policy
from rulings.law import book
from rulings.law.drafts import Draft
from rulings.law.recording import record
from tests.sales.calibration.judging import IDLE, LOST, SUNDAY, WON, good_and_poor, judge, pending, weight
from tests.support.operating import client_of

pytestmark = pytest.mark.slow

DAY = timedelta(days=1)
MONDAY = (SUNDAY + DAY).date()
FREEZE = {"kind": "freeze", "parameter": "venue:poor"}


@pytest.fixture
def rule(owner, clock, django_capture_on_commit_callbacks):
    def record_one(rule=None, **fields):
        with django_capture_on_commit_callbacks(execute=True):
            return record(owner, [Draft.model_validate({"text": "So ruled.", "rule": rule, **fields})])[0]

    return record_one


def worth(status, worth):
    return {"kind": "verdict_worth", "status": status, "worth": worth}


def floor(at):
    return {"kind": "bounds", "parameter": "venue:*", "floor": at}


@pytest.mark.postgresql
def test_two_lost_leads_are_not_told_as_a_buyer(owner, clock):
    judge(owner, "good", WON, 10)
    judge(owner, "poor", LOST, 2)
    judge(owner, "poor", IDLE, 8)
    cycle.damp_and_drive()
    assert pending("venue:poor").sentence == (
        "Lower the venue poor from 1.00 to 0.80: 10 leads were on average worth 10% of a sale, against 100% elsewhere."
    )


@given(*[st.lists(st.sampled_from(list(WORTH)), min_size=2, max_size=30)] * 2)
def test_a_sentence_counts_only_leads_and_gives_their_worth_as_a_mean(ours, theirs):
    sides = [(status, "venue:a") for status in ours] + [(status, "venue:b") for status in theirs]
    verdicts = [
        JoinedVerdict(
            f"lead#{number}", SUNDAY, status, WORTH[status], frozenset([venue]), {"fit:a": venue == "venue:a"}
        )
        for number, (status, venue) in enumerate(sides)
    ]
    channel, fit = (weigh(name, verdicts, SUNDAY - DAY).figures.in_words(name) for name in ["venue:a", "fit:a"])
    mean = (ours.count(WON) + (ours.count(LOST) + ours.count("in-conversation")) / 2) / len(ours)
    said = re.fullmatch(rf"{len(ours)} leads were on average worth ([\d.]+)% of a sale, against .*", channel)
    assert float(said[1]) == pytest.approx(100 * mean, abs=0.501)
    assert fit.startswith(f"{len(ours) - ours.count('bad-fit')} of {len(ours)} leads that meet it were a fit")


@pytest.mark.postgresql
@pytest.mark.parametrize(("status", "left"), [(IDLE, 0), (WON, 0), (LOST, 2)])
def test_a_new_worth_supersedes_the_calibrations_that_counted_it_on_either_side(owner, rule, status, left):
    good_and_poor(owner)
    cycle.damp_and_drive()
    rule(worth(status, 0.2))
    assert Calibration.objects.pending().count() == left
    assert left or status in Calibration.objects.first().why


def test_so_does_a_worth_for_a_status_that_had_none(owner, rule):
    rule({"kind": "taxonomy", "status": "went-quiet", "meaning": "They stopped.", "question": "Did they stop?"})
    good_and_poor(owner)
    judge(owner, "poor", "went-quiet", 5)
    cycle.damp_and_drive()
    rule(worth("went-quiet", 0.5))
    assert pending("venue:poor") is None


@pytest.mark.parametrize(
    ("law", "dates"),
    [
        (worth(IDLE, 0.1), {"effective": MONDAY}),
        (worth(IDLE, 0.1), {"until": SUNDAY.date()}),
        (FREEZE, {"effective": MONDAY}),
        (floor(0.9), {"effective": MONDAY}),
        (floor(0.9), {"until": SUNDAY.date()}),
    ],
)
def test_a_ruling_that_begins_or_ends_by_its_date_supersedes_too(owner, rule, clock, law, dates):
    good_and_poor(owner)
    rule(law, **dates)
    cycle.damp_and_drive()
    decisions.supersede_by_date()
    assert pending("venue:poor")
    clock.shift(DAY)
    page = client_of(owner).get("/calibrations/")
    assert pending("venue:poor") is None
    assert "venue:poor" not in [each.parameter for each, *_ in page.context["pending"]]


def test_a_bound_that_begins_or_ends_leaves_a_frozen_weight_until_the_freeze_ends(rule):
    Parameter.objects.create(name="venue:poor", value=0.4, changed_at=timezone.now())
    first = rule(floor(0.5))
    freeze = rule(FREEZE)
    rule(floor(0.9))
    rule(repeals=first.number)
    renewed = rule(FREEZE, supersedes=freeze.number)
    assert weight("venue:poor") == 0.5
    rule(repeals=renewed.number)
    assert weight("venue:poor") == 0.9


RULES = st.sampled_from([FREEZE, FREEZE, floor(0.5), floor(0.7), floor(0.9)])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(RULES, st.integers(1, 8), st.integers(0, 4)), max_size=6, unique_by=lambda each: each[1]))
def test_whatever_begins_and_ends_a_weight_is_frozen_in_place_or_else_within_its_bounds(db, dated):
    rulings = []
    for rule, start, days in dated:
        dates = {"effective": (SUNDAY + start * DAY).date(), "until": (SUNDAY + (start + days) * DAY).date()}
        draft = Draft.model_validate({"text": "So ruled.", "rule": rule, **dates})
        rulings.append(draft.as_next_in(book.Book(list(rulings)), "owner", SUNDAY))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(book, "current", lambda: book.Book(rulings))
        expected = 0.3
        for day in range(14):
            today = [rule for rule, start, days in dated if start <= day <= start + days]
            if FREEZE not in today:
                expected = max([0.3, *(rule["floor"] for rule in today)])
            assert Policy(SUNDAY + day * DAY).weight("venue:poor", 0.3) == expected
