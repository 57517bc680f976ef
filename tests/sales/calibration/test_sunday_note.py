import json
from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine
from django.utils import timezone

from loops.sales.brain import ranking
from loops.sales.calibration import decisions, detectors, sunday_figures, sunday_note, tools
from loops.sales.calibration.models import Calibration, Week
from loops.sales.venues import managing
from loops.sales.venues.models import Sweep
from rulings.feedback.models import Note, Reading, Verdict
from tests.sales.brain.knowledge import add_lead
from tests.sales.calibration.sundays import answer, judge, lopsided, silence
from tests.sales.venues.test_importing import take
from tests.support.operating import client_of

WEEK = timedelta(weeks=1)


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(datetime(2027, 3, 7, 9, tzinfo=UTC)) as traveller:
        yield traveller


def held():
    tools.run_sunday()
    return Week.objects.first().note


@pytest.mark.postgresql
def test_four_verdicts_make_a_full_report(engine):
    judge(engine, "news", "closed-won", 4)
    silence(engine, "quiet")
    answer("bad-fit", "bad-fit", about="lead:gone")
    Verdict.objects.filter(about="lead:gone").update(at=timezone.now() - 30 * WEEK)
    answer("bad-fit", "not-in-market", about="lead:gone")
    Reading.objects.create(note=Note.objects.create(about="lead:gone", text="Ghosted", author="ana"), unfit="Ghosted")
    ruling = engine.rule(rule={"kind": "forbid_tool", "tool": "echo"})

    text = sunday_note.render(held())

    for line in [
        "Four verdicts, ten needed, no change.",
        "For the venue news: 4 verdicts, and 0 on its peers. Each must reach 10.",
        "news: rank 1, 4 verdicts, mean worth 100%. Not swept.",
        "quiet is silent. It has been swept for 20 days with no signal.",
        "The reader was right on 1 of the 2 readings answered so far. Words in 1 note fit no status.",
        "gone: not-in-market",
        f"ruling 1: {ruling.hash}",
    ]:
        assert line in text
    assert json.loads(json.dumps(Week.objects.get().report))["verdicts"] == 4


def test_verdicts_decide_the_rank_whatever_the_yield(engine):
    judge(engine, "loud", "bad-fit", 3, signals=5)
    judge(engine, "sound", "closed-won", 1)
    for name, signals in [("untried", 5), ("barren", 0)]:
        managing.ensure_inbox(engine.owner, name)
        add_lead(name, venue=name, signals=signals)
    for name in ["loud", "sound", "untried", "barren"]:
        for run, error in enumerate(["", "", "Timed out."]):
            Sweep.objects.create(venue_id=name, run=run, error=error)
    ranking.refresh()

    found = [(each.name, each.rank, each.proxy_yield) for each in held().channels]

    assert found == [("sound", 1, 0.5), ("loud", 2, 1.5), ("untried", None, 0.5), ("barren", None, 0)]


def test_a_verdict_given_before_any_signal_joins_to_no_channel(engine):
    judge(engine, "news", "closed-won", 1)
    [lead] = judge(engine, "news", "bad-fit", 1, signals=0)
    assert [(stray.lead, stray.status) for stray in held().strays.latest] == [(lead, "bad-fit")]


@pytest.mark.postgresql
def test_a_later_run_in_the_week_loses_nothing_that_moved(engine):
    lopsided(engine)
    before = held()
    assert (before.verdicts, before.moved, before.waiting) == (20, 0, 2) and "two changes waiting" in before.headline
    engine.rule(rule={"kind": "calibration_mode", "mode": "automatic"})
    first = held()
    judge(engine, "good", "closed-won", 1)
    second = held()
    assert (second.verdicts, second.moved, second.waiting) == (21, 2, 0) and "two changes made" in second.headline
    assert second.changes == first.changes
    assert Week.objects.count() == 1


def test_what_is_applied_after_the_note_is_in_the_next_and_only_that(engine, clock):
    lopsided(engine)
    held()
    cut = Calibration.objects.get(parameter="venue:poor")
    decisions.apply(engine.owner, cut, cut.digest)
    clock.shift(WEEK)
    report = held()
    assert [(each.parameter, each.fate) for each in report.changes if each.moved] == [
        ("venue:poor", f"Applied by {engine.owner.username}")
    ]
    assert report.new_verdicts == 0
    clock.shift(WEEK)
    assert held().moved == 0


@pytest.mark.postgresql
def test_a_fault_in_one_detector_spares_the_calibration_the_others_and_the_note(engine, monkeypatch):
    lopsided(engine)
    for _ in range(5):
        answer("bad-fit", "not-in-market")
    monkeypatch.setattr(detectors, "find_pinned_weight", lambda *args: Week.objects.create(sunday=date(2020, 1, 5)))
    report = held()
    assert (report.waiting, len(report.proposals)) == (2, 1)
    [search] = report.unchecked
    assert "pinned" in search and search in sunday_note.render(report)


def test_a_fault_in_the_note_does_not_undo_the_calibration(engine, monkeypatch):
    lopsided(engine)
    monkeypatch.setattr(sunday_figures, "_strays", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tools.calibrate_now(engine.owner)
    assert Calibration.objects.pending().count() == 2


@pytest.mark.postgresql
def test_the_pages_show_each_note_and_each_week_that_has_none(engine, viewer, clock):
    assert "No Sunday note yet" in client_of(viewer).get("/sunday/").text
    lopsided(engine)
    silence(engine, "broken", error="<b>Refused</b>")
    report = held()
    clock.shift(2 * WEEK + timedelta(days=1))
    client = client_of(viewer)

    listed = client.get("/sunday/weeks/").text
    assert (listed.count("No note."), listed.count(report.headline)) == (2, 1)
    page = client.get("/sunday/2027-03-03/", follow=True).text
    assert all(change.sentence in page for change in report.changes) and "1.00 to 0.80" in page
    assert "&lt;b&gt;Refused" in page
    assert client.get("/sunday/2027-03-07/?as=text").text == sunday_note.render(report)
    assert "No note for this week" in client.get("/sunday/2027-03-14/").text
    assert {client.get(f"/sunday/{day}/").status_code for day in ["2027-02-30", "9999-12-31", "soon"]} == {404}


@pytest.mark.postgresql
def test_imported_verdicts_are_new_once_whatever_dates_they_bear(engine, clock):
    def import_some(*names):
        take(
            engine.owner, "name,venue,date,verdict\n" + "".join(f"{name},crm,2027-01-05,closed-won\n" for name in names)
        )

    import_some("Acme", "Globex")
    assert held().new_verdicts == 2
    clock.shift(WEEK)
    import_some("Acme", "Hooli")
    assert [held().new_verdicts, held().new_verdicts] == [1, 1]
    clock.shift(WEEK)
    assert (held().new_verdicts, held().verdicts) == (0, 3)

    week = Week.objects.first()
    del week.report["last_verdict"]  # As format 1 wrote it.
    week.save()
    clock.shift(WEEK)
    import_some("Initech")
    assert held().new_verdicts == 1
