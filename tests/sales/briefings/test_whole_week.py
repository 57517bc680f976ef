"""From Monday's sweep to Sunday's note, with nothing started but by its schedule or by a person's tap."""

import json
import re

import pytest
from django.test import Client

from loops.engine import worker
from loops.mail import deliveries
from loops.sales.calibration import sunday_note
from loops.sales.calibration.models import Week
from loops.sales.team import agents
from rulings import notices
from rulings.feedback.models import Verdict
from tests.sales.brain.knowledge import MARKET
from tests.sales.briefings.sent_mail import MONDAY, at_provider, at_smtp, brief, live_until
from tests.standins.models import says
from tests.standins.web import running_site

SELLING = """
competitors: [{name: Initech}]
offers: [{name: A short audit, cold: true}]
"""
FEED = """<feed xmlns="http://www.w3.org/2005/Atom"><title>News</title>
<entry><id>1</id><title>Acme raises $5M to hire engineers</title><link href="https://news.example/acme"/>
  <updated>2027-02-27T09:00:00Z</updated></entry>
</feed>"""
POST = {
    "id": "1",
    "title": "A year with Initech",
    "selftext": "Their invoices never add up.",
    "author": "sample-critic",
}
CARD = {
    "why_now": "Acme raised $5M.",
    "ask_for": "the founder",
    "hook": "Hiring is hard. Would a short audit help?",
    "offer": "A short audit",
}


def model_at_work(body):
    asked = json.dumps(body["messages"])
    if "battle card" in asked:
        return says(json.dumps(CARD))
    if "salesperson's note" in asked:
        return says(json.dumps({"statuses": ["in-conversation"]}))
    return says("{}")  # What else is asked of it fails, and the week goes on.


@pytest.fixture
def monday(clock, engine, settings):
    """Gives the function that lives through the morning."""
    with running_site() as site:
        settings.LOOPCOURT_PRIVATE_HOSTS = [site.host]
        engine.model.respond = model_at_work
        engine.apply(MARKET + SELLING)
        listing = json.dumps({"data": {"children": [{"data": POST}]}})
        for name, source, body in [("news", "feed", FEED), ("forum", "reddit", listing)]:
            engine.apply(f"{{kind: venue, name: {name}, source: {source}, url: '{site.serve(f'/{name}', body)}'}}")
        agents.install(engine.owner)
        brief(engine.owner, "seller")
        assert live_until(clock, hour=5)["sweep"].state == "succeeded"
        assert live_until(clock, hour=6)["influencer-sweep"].state == "succeeded"
        yield lambda: live_until(clock, hour=8)["briefings"]


def the_rest_of_the_week(clock, cards, dossiers):
    assert (cards.to, cards.subject) == ("seller@example.org", "Battle cards, 1 Mar: 1 lead")
    assert (dossiers.to, dossiers.subject) == ("seller@example.org", "Influencer dossiers, 1 Mar: 1 person")
    for said in [*CARD.values(), "Acme raises $5M to hire engineers", "https://news.example/acme", *cards.links]:
        assert said in cards.text
        assert said in cards.html
    for said in ["sample-critic", "1 point", "Their invoices never add up."]:
        assert said in dossiers.text
        assert said in dossiers.html

    clock.move_to(MONDAY.replace(day=3, hour=14))
    phone, (link,) = Client(enforce_csrf_checks=True), cards.links
    phone.post(link, {"text": "Spoke to their founder. A demo next week."})
    worker.work_until_idle()
    fields = re.findall(r'name="(note|saw|status)" value="([^"]+)"', phone.get(link).text)
    phone.post(link, dict(fields))
    assert Verdict.objects.values_list("about", "status", "by").get() == ("lead:acme", "in-conversation", "seller")

    assert live_until(clock, day=7, hour=12)["calibrate"].state == "succeeded"
    report = Week.objects.get().note
    assert (report.new_verdicts, report.reader.right, report.strays.total) == (1, 1, 0)
    assert (report.verdicts, report.moved, report.waiting) == (1, 0, 0)
    assert "ten needed" in report.headline and report.headline in sunday_note.render(report)


@pytest.mark.postgresql
def test_a_whole_week_by_smtp(smtp, monday, clock):
    assert monday().state == "succeeded"
    assert [each["state"] for each in deliveries.summary(MONDAY, ["cards", "dossiers"])] == ["untracked"] * 2
    the_rest_of_the_week(clock, *at_smtp(smtp))


def test_a_whole_week_by_a_provider_and_its_webhooks(mail_provider, monday, clock):
    assert monday().state == "succeeded"
    assert [each["state"] for each in deliveries.summary(MONDAY, ["cards", "dossiers"])] == ["awaited"] * 2
    cards, dossiers = mail_provider.messages
    for mail, what in [(cards, "delivered"), (dossiers, "bounced"), (dossiers, "delivered"), (cards, "delivered")]:
        assert mail_provider.report(mail, what).status_code == 200
    assert {
        each["kind"]: (each["message_id"], each["state"]) for each in deliveries.summary(MONDAY, ["cards", "dossiers"])
    } == {
        "cards": (cards["MessageID"], "delivered"),
        "dossiers": (dossiers["MessageID"], "bounced"),
    }
    assert any("bounced" in notice.sentence for notice in notices.current())
    the_rest_of_the_week(clock, *at_provider(mail_provider))
