import json
from datetime import timedelta
from urllib.parse import parse_qs

from django.utils import timezone
from playwright.sync_api import expect

from loops.engine import worker
from loops.sales.brain.models import Ranking
from loops.sales.brain.reading import Brain
from loops.sales.notes import notes
from rulings.feedback.models import Note, Verdict
from tests.sales.brain.knowledge import MARKET, add_lead
from tests.standins.models import says
from tests.support.browser import sign_in
from tests.support.operating import client_of


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_on_a_slow_link_escape_takes_an_answer_back_and_moving_the_focus_does_not(page, teammate):
    add_lead("Acme")
    notes.add(teammate, "acme", "Maybe.")
    sign_in(page, teammate)
    page.goto("/leads/acme/")
    checks, meant = [], page.get_by_role("button", name="No", exact=True).get_attribute("value")
    page.route("**/signed-in/", lambda route: checks.append(route))
    with page.expect_request("**/signed-in/"):
        press(page, "Nothing to say yet")
    page.keyboard.press("Escape")
    with page.expect_request("**/signed-in/"):
        press(page, "No")
    page.get_by_role("button", name="Nothing to say yet").focus()
    with page.expect_response(lambda response: response.request.method == "POST") as answered:
        for check in checks:
            check.continue_()
    assert parse_qs(answered.value.request.post_data, keep_blank_values=True) == {"status": [meant]}


def test_we_lost_them_gets_two_readings_and_the_one_picked_demotes_the_lead(page, engine, teammate, monkeypatch):
    monkeypatch.setattr(notes, "WAIT_FOR_READER", timedelta(hours=1))
    engine.apply(MARKET)
    add_lead("Acme", industry="software")
    engine.model.script.append(says(json.dumps({"statuses": ["closed-lost", "bad-fit"]})))
    sign_in(page, teammate)
    page.goto("/leads/acme/")
    box = page.get_by_label("What happened with Acme?")
    box.fill("we lost them")
    press(page, "Save note")
    expect(box).to_be_empty()
    box.fill("half a thought")
    worker.work_until_idle()

    expect(page.get_by_role("button", name="Were they a real prospect who decided against us?")).to_be_visible()
    assert not Verdict.objects.exists()
    press(page, "Are they the wrong kind of company for us?")
    expect(page.locator("#notes")).to_contain_text("teammate picked it from two readings")
    expect(box).to_have_value("half a thought")
    assert Ranking.objects.get().shelf == Ranking.Shelf.DEMOTED
    page.goto("/reader/")
    expect(page.locator(".stats > div").first).to_contain_text("100%1 of 1 reading")


def test_a_late_reading_waits_behind_a_button_and_its_correction_for_a_yes(page, engine, teammate, monkeypatch):
    monkeypatch.setattr(notes, "WAIT_FOR_READER", timedelta())
    add_lead("Acme", industry="software")
    engine.model.script.append(says(json.dumps({"statuses": [], "field": "industry", "value": "dentistry"})))
    notes.add(teammate, "acme", "They are in dentistry.")
    sign_in(page, teammate)
    page.goto("/leads/acme/")
    expect(page.locator("#asked")).to_have_text("Are they the kind of company we sell to?")
    worker.work_until_idle()
    press(page, "The reader has answered. Show")
    press(page, "Yes, correct it")
    expect(page.locator("#main")).to_contain_text("The industry is now dentistry.")
    assert Brain().lead("acme").get("industry") == "dentistry"


def test_with_no_model_plain_questions_make_the_verdict(page, teammate):
    add_lead("Acme")
    notes.add(teammate, "acme", "Maybe next year.")
    sign_in(page, teammate)
    page.goto("/leads/acme/")
    for question, answer in [
        ("Are they the kind of company we sell to?", "Yes"),
        ("Have they chosen who to buy from?", "Yes"),
        ("Did they choose us?", "Back"),
        ("Have they chosen who to buy from?", "No"),
        ("Are they interested in buying now?", "No"),
    ]:
        expect(page.locator("#asked")).to_have_text(question)
        expect(page.locator(".htmx-settling")).to_have_count(0)
        press(page, answer)
    expect(page.locator("#notes")).to_contain_text("not-in-market")
    assert Brain().lead("acme").verdict.how == "answered"


def test_a_refused_note_comes_back_whole_and_a_viewer_can_only_read(teammate, viewer):
    add_lead("Acme")
    text = "<b>" + "x" * 10_000
    refused = client_of(teammate).post("/notes/", {"lead": "acme", "text": text}).text
    assert "10,003" in refused
    assert f"&lt;b&gt;{'x' * 10_000}</textarea>" in refused
    assert not Note.objects.exists()

    note = notes.add(teammate, "acme", "<i>Signed</i>")
    client_of(viewer).post(f"/notes/{note.pk}/answer/", {"status": "closed-won"})
    seen = client_of(viewer).get("/leads/acme/").text
    assert "&lt;i&gt;Signed" in seen
    assert 'id="note-form"' not in seen
    assert not Verdict.objects.exists()


def test_the_reader_page_shows_who_is_waiting_and_each_version(engine):
    add_lead("Acme")
    engine.model.script.append(says(json.dumps({"statuses": ["closed-won"]})))
    note = notes.add(engine.owner, "acme", "Signed", here=True)
    at = timezone.now() - timedelta(days=31)
    Verdict.objects.create(about=f"lead:{add_lead('Slow')}", status="in-conversation", how="imported", at=at)
    engine.rule("We sell to all.", rule={"kind": "taxonomy", "status": "bad-fit", "retire": True})
    client = client_of(engine.owner)
    shown = client.get("/reader/").text
    assert [words for words in ["“Signed”", ">Slow<", "Version 2", "We sell to all."] if words not in shown] == []
    assert "/notes/still-talking/" in client.get("/leads/slow/").text

    unseen = client.get("/notes/question/", {"lead": "acme", "note": note.pk, "answers": "y"}).text
    assert "Have they chosen" in unseen
    assert 'name="saw"' not in unseen
