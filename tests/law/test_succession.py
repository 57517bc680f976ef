"""Which ruling is in force when rulings are scheduled, superseded and repealed in any order."""

import json
import re
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulings.base.errors import Refused
from rulings.law import book, exports, recording
from rulings.law.book import Book
from rulings.law.drafts import consequences, rival_of
from rulings.law.models import Ruling
from tests.cli.test_commands import cli  # noqa: F401
from tests.cli.test_rulings import rulings  # noqa: F401
from tests.law.tampering import tamper
from tests.law.test_book import rule  # noqa: F401
from tests.support.operating import client_of, words


def day(number):
    return date(2027, 3, number)


def in_force(*days):
    law = book.read()
    return [[ruling.number for ruling in law.in_force(book.end_of(day(each))).rulings] for each in days]


@pytest.fixture
def scheduled(rule):  # noqa: F811
    """It is the 1st. Ruling 1 is in force, and ruling 2 is to supersede it on the 8th."""
    rule()
    rule(supersedes=1, effective=day(8))
    return rule


NEVER_2 = "Ruling 2, which was due on 2027-03-08, never takes effect."
STILL_2 = "Ruling 2 still takes effect on 2027-03-08. Repeal it too if it should not."


@pytest.mark.postgresql
@pytest.mark.parametrize(
    ("third", "expected", "said"),
    [
        ({"supersedes": 2}, [[3], [3], [3], [3]], f"Ruling 1 is superseded by ruling 3 at once. {NEVER_2}"),
        ({"supersedes": 2, "effective": day(5)}, [[1], [3], [3], [3]], f"by ruling 3 on 2027-03-05. {NEVER_2}"),
        ({"supersedes": 2, "effective": day(8)}, [[1], [1], [3], [3]], f"by ruling 3 on 2027-03-08. {NEVER_2}"),
        ({"supersedes": 2, "effective": day(12)}, [[1], [1], [2], [3]], "2 still takes effect on 2027-03-08, and is"),
        ({"repeals": 2}, [[1], [1], [1], [1]], f"Ruling 1 stays in force. {NEVER_2}"),
        ({"repeals": 2, "effective": day(8)}, [[1], [1], [1], [1]], f"Ruling 1 stays in force. {NEVER_2}"),
        ({"repeals": 2, "effective": day(12)}, [[1], [1], [2], []], "and is repealed by ruling 3 on 2027-03-12."),
        ({"repeals": 1}, [[], [], [2], [2]], f"Ruling 1 is repealed by ruling 3 at once. {STILL_2}"),
        ({"repeals": 1, "effective": day(12)}, [[1], [1], [2], [2]], f"by ruling 2 on 2027-03-08. {STILL_2}"),
        ({"supersedes": 1, "until": day(7)}, [[3], [3], [2], [2]], STILL_2),
    ],
)
def test_a_third_ruling_does_what_its_preview_says(scheduled, third, expected, said):
    before = book.read()
    assert said in " ".join(each.sentence for each in consequences(before, scheduled(**third)))
    assert in_force(1, 5, 8, 12) == expected


@pytest.mark.postgresql
@pytest.mark.parametrize("dates", [{}, {"until": day(8)}, {"effective": day(8)}, {"effective": day(20)}])
def test_two_rulings_cannot_both_take_the_place_of_one(scheduled, dates):
    with pytest.raises(Refused, match="Supersede ruling 2"):
        scheduled(supersedes=1, **dates)


@pytest.mark.postgresql
def test_a_day_in_the_past_shows_what_was_scheduled_then(scheduled, time_machine):
    time_machine.shift(timedelta(days=1))
    scheduled(repeals=2)
    assert re.search(r"Superseded by ruling 2\D+2027-03-08", exports.as_markdown(book.end_of(day(1))))
    assert "Superseded by" not in exports.as_markdown(book.end_of(day(2)))


@pytest.mark.postgresql
def test_the_command_and_the_pages_name_the_successor_that_a_repeal_leaves(scheduled, owner, rulings):  # noqa: F811
    client = client_of(owner)
    assert STILL_2 in words(client.post("/rulings/new/", {"text": "No more.", "kind": "repeal", "repeals": 1}))
    rulings("add", file={"text": "No more.", "repeals": 1})
    assert STILL_2 in rulings.err
    for number in (1, 3):
        assert re.search(r"Ruling 2 still\D+8 Mar 2027", words(client.get(f"/rulings/{number}/")))
    assert re.search(r"Ruling 2 still\D+2027-03-08", rulings("export", "--markdown")["markdown"])


@pytest.mark.postgresql
def test_a_chain_reads_the_same_everywhere_and_after_a_restore(scheduled, owner, rulings):  # noqa: F811
    rulings("add", file={"text": "Sooner.", "supersedes": 2})
    export = json.dumps(exports.as_json())
    tamper("UPDATE law_ruling SET supersedes = NULL WHERE number = 2")
    recording.restore(owner, export)
    listed = [(each["status"], each["ended_by"], each["ended_on"]) for each in rulings("list")]
    assert listed == [("superseded", 3, "2027-03-01")] * 2 + [("in_force", None, None)]
    client = client_of(owner)
    assert "Supersedes ruling 2 and ruling 1" in words(client.get("/rulings/"))
    assert "Never takes effect" in words(client.get("/rulings/2/"))


def takes_effect(ruling, recorded):
    """The plain model, which defines each ruling's fate by those of the later ones, and keeps no state."""
    return all(later.starts_at > ruling.starts_at for later in enders(ruling, recorded))


def enders(ruling, recorded):
    def reaches(later, named):
        if named is ruling:
            return True
        passes_on = later.supersedes and named.replaces and named.number > ruling.number
        return passes_on and not takes_effect(named, recorded) and reaches(later, recorded[named.replaces - 1])

    later_ones = (later for later in recorded[ruling.number :] if later.replaces)
    return [each for each in later_ones if reaches(each, recorded[each.replaces - 1]) and takes_effect(each, recorded)]


def modelled(recorded, moments):
    terms = [
        (each, [later.starts_at for later in enders(each, recorded)] + [each.ends_at or book.NEVER])
        for each in recorded
        if not each.repeals
    ]
    return [[each.number for each, ends in terms if each.starts_at <= at < min(ends)] for at in moments]


STEPS = st.lists(
    st.tuples(
        st.sampled_from([0, 0, 0, 1, 2]),  # Days since the last ruling.
        st.integers(0, 4),  # Days until it takes effect.
        st.none() | st.none() | st.integers(0, 3),  # Days from its first to its last.
        st.sampled_from(["supersedes", "supersedes", "repeals"]),
        st.sampled_from([1, 1, 2, 3]),  # How far back the ruling that it names is.
    ),
    min_size=3,
    max_size=7,
)


@settings(max_examples=300)
@given(STEPS)
def test_any_history_agrees_with_the_plain_model(steps):
    """Forks are recorded too, since a stored book may hold one."""
    now = datetime(2027, 3, 1, 12, tzinfo=UTC)
    law = Book([Ruling(number=1, recorded_at=now, effective=now.date(), time_zone="UTC")])
    moments = [now + timedelta(hours=12 * n, minutes=30) for n in range(44)]
    for waited, delay, lasts, verb, back in steps:
        now += timedelta(days=waited, minutes=1)
        named = law.rulings[-min(back, len(law.rulings))]
        if law.status(named, now) not in ("in_force", "upcoming"):
            continue
        first = now.date() + timedelta(delay)
        last = None if lasts is None or verb == "repeals" else first + timedelta(lasts)
        terms = {"recorded_at": now, "effective": first, "until": last, "time_zone": "UTC", verb: named.number}
        new = Ruling(number=len(law.rulings) + 1, **terms)
        before, law = law, Book([*law.rulings, new])

        was, expected = modelled(before.rulings, moments), modelled(law.rulings, moments)
        assert [[each.number for each in law.in_force(at).rulings] for at in moments] == expected
        past = [at for at in moments if at < now]
        assert [law.as_of(at) for at in past] == [before.as_of(at) for at in past]
        if new.supersedes:
            crowds = any(
                new.number in each and len(each) > max(len(old), 1) for old, each in zip(was, expected, strict=True)
            )
            assert bool(rival_of(before, new)) == crowds
        named_in_preview = " ".join(each.sentence for each in consequences(before, new))
        for number in {number for each in expected[len(past) :] for number in each} - {new.number}:
            assert f"Ruling {number} " in named_in_preview
