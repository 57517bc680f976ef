import json
from datetime import timedelta
from itertools import product

import pytest
from django.utils import timezone

from loops.engine import applying, runs, store, worker
from loops.engine.models import Run
from loops.sales.brain import corrections
from loops.sales.brain.models import Ranking
from loops.sales.brain.reading import Brain
from loops.sales.notes import answers, notes
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from rulings.feedback import taxonomy
from rulings.feedback.models import Note, Reading, Verdict
from tests.cli.test_commands import cli  # noqa: F401
from tests.sales.brain.knowledge import add_lead
from tests.standins.models import fails, says

QUIET = {"kind": "taxonomy", "status": "Went Quiet", "meaning": "They stopped answering.", "question": "Gone quiet?"}


def reads(*statuses, **more):
    return says(json.dumps({"statuses": statuses, **more}))


def lead(key="acme"):
    return Brain().lead(key)


def asked():
    return [(notice.key, notice.count, notice.link) for notice in notices.current() if notice.topic == "note"]


@pytest.fixture
def write(engine):
    add_lead("Acme", industry="retail")

    def write(text, *replies, **more):
        engine.model.script += replies
        return notes.add(engine.owner, "acme", text, here=True, **more)

    return write


@pytest.mark.postgresql
def test_a_note_is_kept_exactly_with_no_model_and_bad_ones_are_refused(teammate, viewer):
    add_lead("Acme")
    text = "  {{ 7 * 7 }} <b>perdu</b>\r\n\n"
    assert Note.objects.get(pk=notes.add(teammate, "Acme", text).pk).text == text
    for bad, cause in [("a\0b", "Character 2 .* NUL"), (" \n", "empty"), ("x" * 10_001, "most is 10,000")]:
        with pytest.raises(Refused, match=cause):
            notes.add(teammate, "acme", bad)
    with pytest.raises(NotAllowed):
        notes.add(viewer, "acme", "Won.")
    assert Note.objects.count() == 1
    assert asked() == [("note:unanswered", 1, "/leads/acme/#notes")]


def test_three_plain_questions_reach_every_status():
    def end(path):
        return next(place for n in range(4) if isinstance(place := taxonomy.follow_answers("".join(path[:n])), str))

    assert set(map(end, product("yn", repeat=3))) == {status.name for status in taxonomy.DEFAULT_STATUSES}


@pytest.mark.postgresql
def test_only_the_answer_makes_a_verdict_and_it_is_taken_once(write, engine):
    note = write('we lost them {{ 7 * 7 }} "}', reads("Closed Lost", "bad_fit"))
    assert json.loads(engine.model.requests[0]["messages"][-1]["content"].split("\n")[0])["note"] == note.text
    assert lead().verdict is None
    saw = note.readings.get().pk
    with pytest.raises(Refused, match="read again"):
        answers.answer(engine.owner, note, saw + 1, "bad-fit")
    assert answers.answer(engine.owner, note, saw, "bad-fit").how == "picked"
    with pytest.raises(Refused, match="has been answered"):
        answers.answer(engine.owner, note, saw, "closed-lost")
    assert (Ranking.objects.get().shelf, asked()) == (Ranking.Shelf.DEMOTED, [])


@pytest.mark.postgresql
def test_saying_more_reads_both_notes_and_counts_against_the_first_reading(write, engine):
    first = write("it is over", reads("closed-lost"))
    second = write("no, they signed", reads("closed-won"), saw=first.readings.get().pk)
    assert "it is over" in engine.last_told()
    assert answers.answer(engine.owner, second, second.readings.get().pk, "closed-won").how == "corrected"
    assert answers.measure_accuracy().confusion == {("closed-lost", "closed-won"): 1}


@pytest.mark.postgresql
def test_a_correction_waits_for_a_yes(write, engine):
    note = write("They have 1,200 people.", reads(field="size", value="1,200"))
    assert lead().get("size") is None
    answers.apply_correction(engine.owner, note, note.readings.get().pk)
    assert (lead().get("size"), lead().verdict) == (1200, None)


@pytest.mark.parametrize(
    "reply",
    [reads("won-ish"), reads(field="size", value="200"), reads(unfit="they vanished"), fails(401), fails(503, 600)],
)
def test_an_invention_a_failure_or_an_outage_leaves_plain_questions(write, engine, reply):
    note = write("They have 1,200 people.", reply)
    asking = notes.open_question(lead())
    assert (asking.reading, asking.is_being_read, len(engine.model.requests)) == (None, False, 1)
    assert answers.answer(engine.owner, note, None, "not-in-market").how == "answered"


def test_a_slow_or_stopped_reader_leaves_plain_questions(write, engine):
    notes.add(engine.owner, "acme", "Hm.")
    assert notes.open_question(lead()).is_being_read
    Note.objects.update(at=timezone.now() - notes.WAIT_FOR_READER)
    assert not notes.open_question(lead()).is_being_read
    runs.stop_everything(engine.owner)
    assert write("Again.") == notes.open_question(lead()).note
    assert not notes.open_question(lead()).is_being_read


def test_a_note_does_not_bring_back_a_reader_that_the_owner_removed(write, engine):
    write("They signed.", reads("won"))
    applying.remove(engine.owner, "loop", "read-note")
    note = write("Or not.")
    assert (note.question.run, len(engine.model.requests), store.defined("loop").exists()) == (None, 1, False)


@pytest.mark.postgresql
def test_a_new_version_rereads_in_batches_and_touches_no_verdict(write, engine, monkeypatch):
    monkeypatch.setattr(notes, "BATCH", 1)
    verdict = answers.confirm(engine.owner, write("lost", reads("closed-lost")), "closed-lost")
    write("They  Ghosted us", reads(unfit="they ghosted"))
    assert ([each.unfit for each in answers.unfit_readings()], asked()) == (["They  Ghosted"], [])
    engine.model.respond = lambda body: reads("went-quiet")
    ruling = engine.rule(rule=QUIET)
    assert Run.objects.live().count() == 1
    worker.work_until_idle()
    assert [each.statuses for each in Reading.objects.filter(taxonomy=2)] == [["went-quiet"]] * 2
    assert "They stopped answering." in json.dumps(engine.model.requests[-1])
    assert (list(Verdict.objects.all()), lead().get("status"), list(answers.unfit_readings())) == (
        [verdict],
        "closed-lost",
        [],
    )
    assert [status.question for status in notes.open_question(lead()).offered] == ["Gone quiet?"]

    engine.rule(repeals=ruling.number)
    engine.rule(rule={"kind": "taxonomy", "status": "bad-fit", "retire": True})
    assert [len(each.statuses) for each in taxonomy.versions()] == [5, 6, 5, 4]
    assert notes.open_question(lead()).offered == []


def test_a_status_added_by_ruling_can_demote_and_goes_on_doing_so_once_retired(write, engine):
    engine.rule(rule=QUIET)
    answers.confirm(engine.owner, write("Ghosted.", reads("went-quiet")), "went-quiet")
    assert Ranking.objects.get().shelf == Ranking.Shelf.OPEN
    engine.rule(rule=QUIET | {"demotes": True})
    assert Ranking.objects.get().shelf == Ranking.Shelf.DEMOTED
    engine.rule(rule={"kind": "taxonomy", "status": "went-quiet", "retire": True})
    assert lead().demoted


def test_the_reader_page_opens_a_ruling_on_the_taxonomy(client, owner):
    client.force_login(owner)
    assert 'href="/rulings/new/?kind=taxonomy"' in client.get("/reader/").text
    assert client.get("/rulings/new/?kind=taxonomy").context["form"]["kind"].value() == "taxonomy"


@pytest.mark.postgresql
def test_a_conversation_is_asked_about_after_thirty_days(teammate):
    for name, days in [("Acme", 30), ("Fresh", 29), ("Twin", 40)]:
        at = timezone.now() - timedelta(days=days)
        Verdict.objects.create(about=f"lead:{add_lead(name)}", status="in-conversation", how="imported", at=at)
    assert asked() == [("note:talking", 2, "/reader/#waiting")]
    corrections.merge_leads(teammate, "twin", "fresh")
    assert asked() == [("note:talking", 1, "/leads/acme/#notes")]
    answers.still_talking(teammate, "acme")
    assert asked() == []
    with pytest.raises(Refused, match="newer verdict"):
        answers.still_talking(teammate, "acme")


def test_notes_on_the_command_line(write, engine, cli):  # noqa: F811
    engine.model.script += [reads("closed-won"), fails(401)]
    note = cli("notes", "add", "acme", "Signed!")
    assert (note["text"], note["readings"]) == ("Signed!", ["closed-won"])
    assert cli("notes", "confirm", note["id"], "Closed_Won")["how"] == "accepted"
    assert cli("notes", "confirm", note["id"], "bad fit")["how"] == "corrected"
    cli("notes", "confirm", note["id"], "closed-wno", status=1)
    assert "Did you mean 'closed-won'?" in cli.err
    assert (lead().verdict.status, answers.measure_accuracy().right, answers.measure_accuracy().answered) == (
        "bad-fit",
        0,
        1,
    )
    assert cli("notes", "add", "acme", "More.")["readings"] == []
