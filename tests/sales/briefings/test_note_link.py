import json
from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from loops.engine import worker
from loops.sales.briefings import recipients
from loops.sales.notes import notes
from rulings.feedback.models import Note, Question, Verdict
from rulings.feedback.taxonomy import QUESTION_TREE
from rulings.people import accounts
from tests.sales.brain.knowledge import add_lead
from tests.standins.models import says
from tests.web.test_every_page import every_table


@pytest.fixture
def link(teammate):
    return recipients.make_note_link(teammate, add_lead("Acme"))


@pytest.fixture
def phone():
    return Client(enforce_csrf_checks=True)


def test_a_link_takes_a_note_and_the_answer_to_its_reading_as_its_recipient(engine, link, phone):
    engine.model.script = [says(json.dumps({"statuses": ["in-conversation"]}))]
    reading = phone.post(link, {"text": "Demo on <b>Friday</b>\r\nwith Jo"}, follow=True)
    assert (reading["Refresh"], "<textarea" in reading.text) == ("1", False)
    worker.work_until_idle()
    asked, note = phone.get(link), Note.objects.get()
    assert "&lt;b&gt;Friday" in asked.text
    assert 'value="in-conversation"' in asked.text

    done = phone.post(link, {"note": note.pk, "saw": note.readings.get().pk, "status": "in-conversation"}, follow=True)

    assert (note.author, note.text) == ("teammate", "Demo on <b>Friday</b>\nwith Jo")
    assert Verdict.objects.values_list("about", "by", "how").get() == ("lead:acme", "teammate", "accepted")
    assert 'class="message ok"' in done.text and 'class="message ok"' not in asked.text


def test_a_scanners_visit_changes_nothing_and_the_address_goes_nowhere(link, phone):
    before = every_table()
    visits = [phone.head(link), phone.get(link, {"text": "Won", "status": "closed-won"}), phone.get(link)]
    assert [visit.status_code for visit in visits] == [200] * 3
    assert every_table() == before
    assert (visits[-1]["Referrer-Policy"], "no-store" in visits[-1]["Cache-Control"]) == ("no-referrer", True)


def test_a_link_opens_nothing_but_its_own_leads_box(link, phone, owner):
    notes.add(owner, "acme", "An earlier confidence")
    elsewhere = notes.add(owner, add_lead("Globex"), "Lost")
    page = phone.post(link, {"text": "Called", "lead": "globex"}, follow=True)
    assert "confidence" not in page.text
    assert Note.objects.get(text="Called").about == "lead:acme"
    assert "not about Acme" in phone.post(link, {"note": elsewhere.pk, "status": "closed-won"}).text
    assert not Verdict.objects.exists()
    assert not phone.cookies
    assert phone.get("/leads/acme/").url.startswith("/sign-in/")


@pytest.mark.postgresql
def test_an_altered_or_expired_link_is_dead_and_gives_the_words_back(link, phone, owner):
    others_number = recipients.make_note_link(owner, "acme").partition("-")[0]
    altered = [f"{others_number}-{link.partition('-')[2]}", link[:-3] + "/", "/note/1/", f"/note/{'9' * 40}-x/"]
    assert [phone.get(each).status_code for each in altered] == [410] * 4
    with time_machine.travel(timezone.now() + recipients.LINK_LIFETIME - timedelta(minutes=1)) as clock:
        assert phone.get(link).status_code == 200
        clock.shift(timedelta(minutes=2))
        late = phone.post(link, {"text": "Long call"})
    assert (late.status_code, "Long call" in late.text, "Acme" in late.text) == (410, True, False)
    assert not Note.objects.exists()


def test_links_end_for_good_with_the_account_the_role_or_the_mailbox(link, phone, owner, teammate):
    accounts.deactivate(owner, teammate)
    accounts.reactivate(owner, teammate)
    assert phone.get(link).status_code == 410
    link = recipients.make_note_link(teammate, "acme")
    accounts.change_role(owner, teammate, "operator")
    assert phone.get(link).status_code == 200
    accounts.change_role(owner, teammate, "viewer")
    accounts.change_role(owner, teammate, "teammate")
    assert phone.get(link).status_code == 410
    link = recipients.make_note_link(teammate, "acme")
    teammate.email = "new@example.org"
    teammate.save()
    assert phone.get(link).status_code == 410


@pytest.mark.postgresql
def test_a_link_writes_only_so_often_and_a_refused_note_is_not_lost(link, phone, monkeypatch):
    monkeypatch.setattr(recipients, "WRITES_AN_HOUR", 3)
    replies = [phone.post(link, {"text": text}) for text in ["One", "x" * 10_001, "Two", "Three"]]
    assert [reply.status_code for reply in replies] == [302, 400, 302, 429]
    assert "x" * 10_001 in replies[1].text
    assert "\nThree</textarea>" in replies[3].text
    with time_machine.travel(timezone.now() + timedelta(minutes=61)):
        phone.post(link, {"text": "Three"})
    assert list(Note.objects.values_list("text", flat=True)) == ["One", "Two", "Three"]


@pytest.mark.postgresql
def test_a_question_is_answered_once_and_may_be_left(link, phone):
    phone.post(link, {"text": "Will call"})
    note = Note.objects.get()
    assert QUESTION_TREE.yes.question in phone.get(link, {"note": note.pk, "answers": "y"}).text
    phone.post(link, {"note": note.pk, "decline": ""})
    assert "has been answered" in phone.post(link, {"note": note.pk, "status": "bad-fit"}).text
    assert (Question.objects.get().state, Verdict.objects.count()) == ("declined", 0)
