import json
import re
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from playwright.sync_api import expect

from rulings.law import chain, exports
from rulings.law.drafts import Draft
from rulings.law.models import Ruling
from rulings.law.recording import record, restore
from tests.conftest import PASSWORD
from tests.law.tampering import tamper
from tests.standins.models import says
from tests.support.browser import sign_in
from tests.support.operating import client_of, echo_step, paused_run, words

MARKUP = "<img src=x onerror=alert(1)>"
ABOVE_100 = {"kind": "forbid_tool", "tool": "refund", "when": "args.amount > 100"}
NO_ECHO = {"kind": "forbid_tool", "tool": "echo"}


def refund(engine, amount):
    return paused_run(engine, ("refund", {"order": "A1", "amount": amount}))


def test_an_owner_previews_records_and_supersedes_a_ruling_and_reads_the_law_of_the_day_before(page, engine):
    def sign(number):
        page.get_by_label("Your password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"Ruling {number} is recorded, and is in force.")).to_be_visible()

    sign_in(page, engine.owner)
    with time_machine.travel(timezone.now() - timedelta(days=1)):
        yesterday = timezone.localdate()
        engine.approve(refund(engine, 40))
        large = engine.approve(refund(engine, 250))
        page.goto("/rulings/")
        page.get_by_role("link", name="New ruling").click()
        page.get_by_label("What do you rule?").fill(" No refund above 100.\nNone. ")
        page.get_by_label("Require approval").check()
        page.get_by_role("combobox", name="Tool").fill("refund")
        page.get_by_role("combobox", name="Argument").fill("amount")
        page.get_by_role("textbox", name="Value").fill("100")
        page.get_by_label("Forbid a tool").check()
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#preview")).to_contain_text("this would have refused 1 call in 1 loop")
        expect(page.locator(f"#preview a[href^='/runs/{large.pk}/#entry-']")).to_be_visible()
        assert not Ruling.objects.exists()
        sign(1)
        assert list(Ruling.objects.values_list("text", "rule")) == [(" No refund above 100.\nNone. ", ABOVE_100)]
        refused = refund(engine, 120)

    assert ("refund", "A1", 120) not in engine.effects
    page.goto(refused.get_absolute_url())
    page.locator("#timeline").get_by_role("link", name="ruling 1").click()
    expect(page.locator("#citations")).to_contain_text("Refused refund in refunds")
    page.get_by_role("link", name="Supersede").click()
    page.get_by_label("What do you rule?").fill("No refund above 200.")
    page.get_by_role("textbox", name="Value").fill("200")
    page.get_by_role("button", name="Preview").click()
    sign(2)

    page.goto("/rulings/")
    expect(page.get_by_role("article")).to_contain_text(["its amount is above 200"])
    page.get_by_label("As of").fill(yesterday.isoformat())
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("article")).to_contain_text(["No refund above 100."])
    expect(page.get_by_role("main")).not_to_contain_text("above 200")


@pytest.mark.postgresql
def test_tabs_search_and_exports_sort_rulings_and_hostile_text_stays_text(engine, viewer):
    today, client = timezone.localdate(), client_of(viewer)
    engine.rule("Be brief.")
    engine.rule(MARKUP, rule=ABOVE_100 | {"when": f"args.order == '{MARKUP}'"}, loops=["refunds"])
    engine.rule("Later.", effective=today + timedelta(days=3))
    engine.rule("Be kind.", supersedes=1)

    def numbers(**query):
        return [article.ruling.number for article in client.get("/rulings/", query).context["articles"]]

    assert [tab.count for tab in client.get("/rulings/").context["tabs"]] == [2, 1, 1, 4]
    assert [numbers(), numbers(state="ended"), numbers(q="REFUND"), numbers(q="ruling 4")] == [[2, 4], [1], [2], [4]]
    assert [numbers(loop="other"), numbers(as_of=today + timedelta(days=3))] == [[4], [2, 3, 4]]
    assert "Superseded by ruling 4" in words(client.get("/rulings/1/"))
    assert "Advisory" in words(client.get("/rulings/4/"))
    assert "supersedes=" not in client.get("/rulings/4/").text
    for address in ["/rulings/", "/rulings/2/", "/rulings/print/", "/rulings/new/?supersedes=2"]:
        text = client_of(engine.owner).get(address).text
        assert "&lt;img src=x" in text and MARKUP not in text
    assert chain.first_fault(*exports.read_file(client.get("/rulings/export.json").text)) is None
    assert len(json.loads(client.get("/rulings/export.json").text)["entries"]) == 4
    assert "Be kind." in client.get("/rulings/export.md").text
    assert "Be kind." not in client.get("/rulings/export.md", {"as_of": today - timedelta(days=1)}).text


@pytest.mark.postgresql
def test_junk_in_the_address_is_answered_and_never_crashes(engine):
    engine.rule()
    client = client_of(engine.owner)
    for junk in ["", "\0", "-1", "²", "9" * 30, "9999-12-31", "0001-01-01", MARKUP]:
        query = dict.fromkeys(["q", "loop", "state", "as_of", "page"], junk)
        for address in ["/rulings/", "/rulings/print/", "/rulings/1/"]:
            assert client.get(address, query).status_code == 200
        assert client.get("/rulings/export.md", query).status_code == (400 if junk else 200)
        for name in ["supersedes", "repeals", "pause", "run", "proposal"]:
            assert client.get("/rulings/new/", {name: junk}).status_code == 400
    assert {client.get(f"/rulings/{number}/").status_code for number in (0, 2, 10**30)} == {404}


@pytest.mark.postgresql
def test_a_thick_book_is_paged_and_takes_no_more_queries_than_a_thin_one(engine, monkeypatch):
    monkeypatch.setattr("rulings.law.book.READ_AGAIN_AFTER", 60)
    client = client_of(engine.owner)
    engine.rule(rule=NO_ECHO)
    engine.run_steps(echo_step(1))

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert "Refused 1 call" in words(client.get("/rulings/"))
        return len(captured)

    thin = queries()
    record(engine.owner, [Draft(text=f"Number {n}.", rule=ABOVE_100) for n in range(60)])
    assert queries() == thin
    assert len(client.get("/rulings/?page=2").context["articles"]) == 11
    assert len(client.get("/rulings/print/").context["articles"]) == 61


@pytest.mark.postgresql
def test_a_broken_chain_is_on_every_page_and_what_cannot_be_trusted_is_withheld(engine, viewer):
    client = client_of(viewer)
    engine.rule("Sound.")
    engine.rule("Second.")
    assert Ruling.objects.last().hash in client.get("/rulings/").text
    tamper("UPDATE law_ruling SET text = 'Forged.' WHERE number = 2")
    for address in ["/rulings/", "/rulings/2/", "/rulings/print/"]:
        said = words(client.get(address))
        assert "at ruling 2" in said and "loopcourt rulings restore" in said and "Forged" not in said
    assert "fails verification" in words(client.get("/budgets/"))


@pytest.mark.postgresql
def test_a_run_links_the_rulings_that_advised_paused_and_halted_it(engine):
    client = client_of(engine.owner)
    engine.rule("Be brief.")
    engine.rule("Ask me first.", rule={"kind": "require_approval", "tool": "echo"})
    engine.model.script = [says("Hello.")]
    run = engine.run_steps({"id": "greet", "generate": {"prompt": "Greet."}}, echo_step(1))
    said = words(client.get(run.get_absolute_url()))
    assert "Advised by ruling 1." in said and "Paused by ruling 2." in said
    assert re.search("Ruling 2 [a-z ]+: Ask me first", words(client.get(run.pauses.get().get_absolute_url())))
    assert "Ruling 2: Ask me first." in words(client.get("/loops/test/"))

    engine.rule("Never.", rule=NO_ECHO)
    engine.settle(run)
    assert "Paused by ruling 2. Refused by ruling 3." in words(client.get(run.get_absolute_url()))
    assert 'href="/rulings/3/"' in client.get("/halts/").text


def test_an_edit_that_a_ruling_forbids_is_turned_back_before_the_decision_is_spent(engine, operator):
    engine.rule("No refund above 100.", rule=ABOVE_100)
    engine.rule("Dollars only.", rule=ABOVE_100 | {"when": "args.currency != 'USD'"})
    run = refund(engine, 40)
    pause, client = run.pauses.get(), client_of(operator)

    def edit(amount):
        args = json.dumps({"order": "A1", "amount": amount})
        return client.post(pause.get_absolute_url(), {"decision": "edit", "digest": pause.digest, "args": args})

    said = words(edit(512))
    assert "No refund above 100." in said and "512" in said and run.pauses.get().is_open
    assert edit(60).status_code == 302
    engine.settle(run)
    assert engine.effects == [("refund", "A1", 60)]


@pytest.mark.postgresql
@pytest.mark.parametrize("table", ["law_ruling", "law_head"])
def test_a_dropped_table_is_a_fault_on_every_page_even_before_the_first_ruling(engine, table):
    client, export = client_of(engine.owner), json.dumps(exports.as_json())
    if connection.vendor == "postgresql":  # One that a tool left behind must not pass for the real one.
        connection.cursor().execute(f"CREATE TEMP TABLE IF NOT EXISTS {table} AS SELECT * FROM {table}")
    tamper(f"DROP TABLE {table}")
    try:
        for address in ["/rulings/", "/rulings/1/", "/rulings/new/", "/proposals/", "/budgets/", "/"]:
            assert "fails verification" in words(client.get(address))
    finally:
        restore(engine.owner, export, accept_loss=True)
    assert "fails verification" not in words(client.get("/rulings/"))
