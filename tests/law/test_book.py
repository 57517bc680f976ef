"""Recording rulings, and which of them stand on a given day."""

from datetime import UTC, date, datetime, timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from rulings.base.documents import Invalid, parse_documents
from rulings.base.errors import Refused
from rulings.law import book
from rulings.law.book import Book, RulingStatus
from rulings.law.drafts import Draft, drafts_in
from rulings.law.models import Ruling
from rulings.law.recording import record
from rulings.people.models import Activity
from rulings.workspace.preferences import set_time_zone

pytestmark = pytest.mark.postgresql


@pytest.fixture
def rule(owner, time_machine):
    time_machine.move_to("2027-03-01T12:00:00Z", tick=False)
    return lambda text="So ruled.", **fields: record(owner, [Draft.model_validate({"text": text, **fields})])[0]


def statuses(day):
    return [status for _, status in book.read().as_of(book.end_of(date(2027, 3, day)))]


def test_the_owners_words_are_kept_exactly(rule):
    text = "  No refunds.\r\n\t«Ever» <b>{{ x }}</b> 🙅  "
    rule(text)
    assert (Ruling.objects.get().text, book.read().fault) == (text, None)
    assert Activity.objects.get().did == "recorded ruling 1"


def test_the_law_can_be_read_as_of_any_day(rule, time_machine):
    rule()
    rule(until="2027-03-02")
    time_machine.shift(timedelta(days=1))
    rule(supersedes=1, effective="2027-03-04")
    time_machine.shift(timedelta(days=3))
    rule(repeals=3)
    assert statuses(1) == ["in_force", "in_force"]
    assert statuses(3) == ["in_force", "expired", "upcoming"]
    assert statuses(4) == ["superseded", "expired", "in_force"]
    assert statuses(5) == ["superseded", "expired", "repealed", "repeal"]


def test_a_ruling_that_is_repealed_before_it_begins_supersedes_nothing(rule):
    rule()
    rule(supersedes=1, effective="2027-03-10")
    rule(repeals=2)
    assert statuses(20) == ["in_force", "repealed", "repeal"]


def test_a_rulings_dates_stay_in_the_zone_it_was_recorded_in(rule, owner):
    set_time_zone(owner, "Pacific/Auckland")
    ruling = rule(effective="2027-03-03")
    set_time_zone(owner, "America/Los_Angeles")
    assert (ruling.recorded_on, book.read().get(1).starts_at) == (
        date(2027, 3, 2),
        datetime(2027, 3, 2, 11, tzinfo=UTC),
    )


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"effective": "2027-02-28"}, "before it is recorded"),
        ({"effective": "2027-03-05", "until": "2027-03-04"}, "before it takes effect"),
        ({"supersedes": 9}, "There is no ruling 9"),
        ({"supersedes": 1}, "already superseded by ruling 2"),
    ],
)
def test_a_batch_with_one_impossible_ruling_records_none(rule, owner, fields, why):
    rule()
    rule(supersedes=1)
    with pytest.raises(Refused, match=why):
        record(owner, [Draft(text="Fine."), Draft(text="Not fine.", **fields)])
    assert (len(book.current().rulings), book.current().fault) == (2, None)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("rule: {kind: forbid_tools, tool: refund}", "Did you mean 'forbid_tool'?"),
        ("rule: {kind: forbid_tool, tol: refund}", "Did you mean 'tool'?"),
        ("rule: {kind: forbid_tool, tool: refund, when: 'amount > 1'}", "write args.amount"),
        ("rule: {kind: forbid_tool, tool: refund, when: 'args.amount >'}", "not a valid expression"),
        ("rule: {kind: forbid_host, host: 'two words'}", "is not a host"),
        ("rule: {kind: spend_cap}", "caps nothing"),
        ("effective: 03/04/2027", "more than one date"),
        ("supersede: 1", "Did you mean 'supersedes'?"),
    ],
)
def test_a_wrong_ruling_is_refused_with_its_line(line, why):
    with pytest.raises(Invalid) as refused:
        drafts_in(parse_documents("law.yaml", f"text: So ruled.\n{line}\n"))
    assert [(problem.line, why in problem.cause) for problem in refused.value.problems] == [(2, True)]


def test_apply_never_records_a_ruling(engine):
    for text in ("text: No refunds.", "{kind: ruling, name: x, text: No refunds.}"):
        with pytest.raises(Invalid, match="rulings add"):
            engine.apply(text)


STEPS = st.lists(
    st.tuples(st.integers(0, 3), st.none() | st.integers(0, 4), st.integers(0, 8), st.booleans()), max_size=8
)


@pytest.mark.django_db
@given(STEPS)
def test_a_new_ruling_never_changes_what_the_law_was_before_it(steps):
    law, now = Book([]), timezone.now().replace(hour=12)
    moments = [now + timedelta(hours=11 * n) for n in range(40)]
    for delay, lasts, target, repeal in steps:
        now += timedelta(days=1)
        effective = now.date() + timedelta(delay)
        fields = {"until": None if lasts is None else effective + timedelta(lasts), "supersedes": target or None}
        draft = {"text": "x", "effective": effective, **({"repeals": target} if repeal and target else fields)}
        try:
            ruling = Draft.model_validate({k: v for k, v in draft.items() if v}).as_next_in(law, "owner", now)
        except Refused:
            continue
        before = [law.as_of(moment) for moment in moments if moment < now]
        law = Book([*law.rulings, ruling])
        assert [law.as_of(moment) for moment in moments if moment < now] == before
        for moment in moments:
            in_force = law.in_force(moment).rulings
            assert in_force == [each for each in law.rulings if law.status(each, moment) == RulingStatus.IN_FORCE]
            assert not {each.supersedes for each in in_force} & {each.number for each in in_force}
