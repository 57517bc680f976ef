import pytest

from loops.engine import store
from loops.engine.applying import apply_text
from loops.packs import markets
from loops.sales.brain import market
from loops.sales.brain.models import Record
from tests.sales.brain.knowledge import MARKET, add_lead
from tests.support.operating import client_of


@pytest.fixture
def client(owner):
    return client_of(owner)


def as_posted(response):
    """What a browser would send of the form on this page."""
    form = response.context["form"]
    forms = [form, *(row for rows in form.formsets.values() for row in [rows.management_form, *rows])]
    values = {field.html_name: field.value() for each in forms for field in each}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def test_a_starter_is_picked_once_and_saving_it_untouched_changes_nothing(client):
    assert "Choose a market" in client.get("/leads/").text
    first, second, *_ = markets.all()
    assert first.slug in client.get("/market/").text

    client.post("/market/start/", {"slug": first.slug})
    picked = market.current()
    client.post("/market/start/", {"slug": second.slug})
    assert client.post("/market/edit/", as_posted(client.get("/market/edit/"))).url == "/market/"

    assert picked.families and market.current() == picked
    assert store.get("market", picked.name).current.number == 1


def test_the_form_adds_changes_and_removes_and_keeps_what_it_does_not_show(client, owner):
    apply_text(owner, MARKET + "venue_weights: {news: 2}  # Ours.")
    typed = {
        **{"fit-0-DELETE": "on", "families-0-exclude": "rumour\r\n\r\nno", "half_life_days": "14"},
        **{"offers-0-name": "Audit: free", "offers-0-price": "9.50", "offers-0-cold": "on"},
    }
    client.post("/market/edit/", as_posted(client.get("/market/edit/")) | typed)

    saved = market.current()
    assert [criterion.name for criterion in saved.fit] == ["mid-sized"]
    assert (saved.families[0].exclude, saved.half_life_days, saved.venue_weights) == (["rumour", "no"], 14, {"news": 2})
    assert "$9.50" in client.get("/market/").text and saved.offers[0].cold


def test_a_fault_is_shown_at_its_field_with_all_that_was_typed(client, owner):
    apply_text(owner, MARKET)
    typed = {"fit-0-DELETE": "on", "fit-1-weight": "0", "budgeted_counts": "11", "products-0-name": "Helpdesk"}
    response = client.post("/market/edit/", as_posted(client.get("/market/edit/")) | typed)

    form = response.context["form"]
    assert "budgeted_counts" in form.errors and list(form.formsets["fit"][1].errors) == ["weight"]
    assert 'value="Helpdesk"' in response.text and not market.current().products
    incomplete = client.post("/market/edit/", {"seen": "1"})
    assert incomplete.context["form"].non_field_errors()[0] in incomplete.text


@pytest.mark.postgresql
def test_saving_over_a_newer_version_warns_first(client, owner):
    typed = as_posted(client.get("/market/edit/")) | {"one": "9"}
    apply_text(owner, MARKET)

    warned = client.post("/market/edit/", typed)
    assert "meanwhile" in warned.text and market.current().tiers.one == 5
    client.post("/market/edit/", as_posted(warned))
    assert market.current().tiers.one == 9


def test_everybody_reads_the_market_and_only_an_owner_changes_or_checks_it(owner, operator):
    client = client_of(operator)
    assert client.post("/market/start/", {"slug": markets.all()[0].slug}).status_code == 403
    apply_text(owner, MARKET)
    assert "20 to 500 people" in client.get("/market/").text
    assert {client.post("/market/edit/").status_code, client.get("/market/check/").status_code} == {403}


def test_the_check_tells_broken_from_not_deployed(client):
    add_lead("Acme")
    Record.objects.filter(kind="company").update(data={"key": "acme"})
    text = client.get("/market/check/?run=1").text
    assert [text.count(state) for state in ("Violated", "Compliant", "Not deployed")] == [1, 2, 2]
