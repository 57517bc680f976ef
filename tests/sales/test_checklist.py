"""An owner with no model, from a market to the first briefing."""

import re

import pytest
from django.utils import timezone

from loops.packs import markets
from loops.sales.briefings import recipients
from loops.sales.cards import weekly
from loops.sales.cards.models import MOST_A_WEEK, Card
from loops.sales.team import agents
from loops.sales.venues import managing
from rulings.law.drafts import Draft
from rulings.law.models import Ruling
from rulings.law.recording import record
from rulings.people import accounts, links
from tests.conftest import PASSWORD
from tests.sales.brain.knowledge import add_lead
from tests.support.operating import client_of, words


def left(client):
    checklist = client.get("/").context["checklist"]
    return [step.key for step in checklist.left] if checklist else []


@pytest.mark.postgresql
def test_today_leads_an_owner_through_what_is_missing_and_then_goes_quiet(owner):
    client = client_of(owner)
    assert left(client) == []
    markets.install(owner, "growing-companies")
    assert left(client) == ["venues", "ruling", "team", "briefing", "agents", "mail"]

    assert client.post("/venues/-/add-inbox/", {"name": "Trade Shows"}).url == "/venues/trade-shows/"
    assert left(client)[0] == "leads"
    add_lead("Acme")
    assert "Next: who is never a lead" in words(client.get("/venues/trade-shows/"))
    record(owner, [Draft(text="No casinos.", rule={"kind": "forbid_values", "values": ["casino"]})])
    seller = accounts.add_user(owner, "seller", "teammate", "seller@example.org")
    recipients.choose(owner, ["seller"])
    agents.install(owner)
    assert left(client) == ["mail"] and left(client_of(seller)) == []
    assert "Finish setting up" in client.get("/").text

    quiet = client.post("/welcome/skip/", {"step": "mail"}, follow=True).text
    assert "Finish setting up" not in quiet


def test_the_preview_of_an_exclusion_names_its_leads_and_counts_those_it_cannot_judge(owner):
    add_lead("Lucky", industry="online casino")
    add_lead("Acme", industry="software")
    add_lead("Mystery")
    typed = {
        "text": "No.",
        "kind": "forbid_values",
        "forbid_values-field": "industry",
        "forbid_values-values": "casino",
    }
    page = client_of(owner).post("/rulings/new/?kind=forbid_values", typed)
    assert re.search(r"3 leads\D+exclude 1: Lucky", words(page))
    assert re.search(r"industry\D+1 lead\D+unknown", words(page)) and not Ruling.objects.exists()
    assert page.text.index("Exclude some leads") < page.text.index("Other kinds") < page.text.index("Forbid a tool")


def test_the_briefing_is_previewed_with_the_leads_that_sending_would_pick_and_writes_no_card(owner):
    markets.install(owner, "growing-companies")
    for number in range(MOST_A_WEEK + 1):
        add_lead(f"Firm {number}")
    client = client_of(owner)
    before = client.get("/briefings/cards.html").text
    assert f"{MOST_A_WEEK} leads to call" in before and not Card.objects.exists()
    weekly.pick(timezone.now(), run=1)
    assert client.get("/briefings/cards.html").text == before


def test_a_missing_address_is_typed_where_recipients_are_chosen_and_a_bad_one_loses_nothing(owner, teammate):
    client, typed = client_of(owner), {"address-of-owner": "me@example.org", "address-of-teammate": "them@nowhere"}
    refused = client.post("/briefings/recipients/", typed).text
    assert re.search("teammate: [^<]*email address", refused) and all(each in refused for each in typed.values())
    assert accounts.find_user("owner").email == ""
    client.post("/briefings/recipients/", typed | {"address-of-teammate": ""})
    assert [user.email for user in recipients.current()] == ["me@example.org"]


def test_an_invited_teammate_lands_on_the_leads(owner, client):
    add_lead("Acme")
    link = links.invite(owner, "seller", "teammate")
    assert client.post(link, {"password": PASSWORD, "again": PASSWORD}).url == "/leads/"


def test_an_owner_is_told_when_an_invitation_opens_only_on_this_computer(owner, settings):
    for name, url, told in [("near", "http://127.0.0.1:8000", True), ("far", "https://console.example.org", False)]:
        settings.LOOPCOURT_URL = url
        page = client_of(owner).post("/people/invite/", {"username": name, "role": "teammate"})
        assert ('href="/go-live/"' in page.text) is told


def test_each_sample_address_is_taken_for_the_source_that_it_stands_for(owner):
    samples = re.findall(r"<code>([^< ]+/[^< ]+)</code>", client_of(owner).get("/venues/-/add/").text)
    sources = ["feed", "greenhouse", "lever", "ashby", "hackernews", "reddit"]
    assert [managing.guess(sample).source for sample in samples] == sources
