"""People's words are kept verbatim, and beat the machine's at one merge point."""

import json

import pytest

from loops.sales.brain import corrections
from loops.sales.brain.reading import Brain
from loops.sales.notes import answers, notes
from rulings.feedback.models import Note
from tests.sales.brain.knowledge import add_lead
from tests.standins.models import says

pytestmark = pytest.mark.postgresql

WORDS = "  we LOST em {{ 7 * 7 }} <b>perdu</b>\r\n\n"


def known(field):
    found = Brain().lead("acme").fields[field]
    return found.value, found.source


def test_a_verdict_beats_the_models_reading_and_the_note_stays_as_it_was_typed(engine):
    add_lead("Acme")
    engine.model.script = [says(json.dumps({"statuses": ["bad-fit"]}))]
    note = notes.add(engine.owner, "acme", WORDS, here=True)
    assert known("status") == ("bad-fit", "derived")
    answers.answer(engine.owner, note, note.readings.get().pk, "closed-lost")
    assert (known("status"), Note.objects.get().text) == (("closed-lost", "person"), WORDS)


def test_a_correction_beats_whatever_the_machine_writes_later_until_it_is_withdrawn(teammate):
    add_lead("Acme", industry="Mining")
    correction = corrections.correct(teammate, "acme", "industry", "Software")
    add_lead("Acme", industry="Oil")
    assert known("industry") == ("Software", "person")
    corrections.withdraw(teammate, correction)
    assert known("industry") == ("Oil", "machine")
