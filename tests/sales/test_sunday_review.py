import re
from datetime import timedelta

import pytest
from django.utils import timezone

from loops.sales.calibration import detectors, tools
from loops.sales.calibration.models import Calibration
from loops.sales.calibration.sunday_note import TroubledVenue
from loops.sales.venues.models import Venue
from rulings.feedback.models import Note, Question, Verdict
from rulings.proposals import filing
from rulings.proposals.models import Proposal
from tests.sales.brain.knowledge import add_lead
from tests.sales.calibration.judging import LOST, WON, give_verdict, judge
from tests.sales.calibration.sundays import silence
from tests.support.operating import client_of, words

NEXT = "/sunday/next/"


@pytest.fixture
def week(engine):
    """One question, one silent venue, two changes of weights and one proposal."""
    judge(engine.owner, "good", WON, 20)
    judge(engine.owner, "fair", LOST, 20)
    silence(engine, "quiet")
    tools.run_sunday()
    Question.objects.create(note=Note.objects.create(about=f"lead:{add_lead('Acme')}", text="Hm.", author="ana"))
    today = timezone.localdate()
    quiet = TroubledVenue(name="quiet", health="silent", cause="", since=today - timedelta(weeks=3), snoozed=False)
    [case] = detectors.find_lasting_trouble(quiet, today, [])
    filing.file(case, "the Analyst")


def onward(client):
    return client.post(NEXT, follow=True)


@pytest.mark.postgresql
def test_the_review_leads_the_owner_from_the_note_through_every_decision_to_done(week, engine):
    client = client_of(engine.owner)
    page = client.get("/sunday/")
    stages = {stage.topic: len(stage.tasks) for stage in page.context["review"].stages}
    assert stages == {"note": 1, "venue": 1, "calibration": 2, "proposal": 1}
    assert "5 things" in words(page) and "2 changes" in words(page)
    assert "Sunday review:" not in words(client.get("/venues/"))

    assert "5 left" in words(onward(client))
    answered = client.post(f"/notes/{Note.objects.get().pk}/answer/", {"decline": ""}, follow=True)
    assert re.search(r"4 left\D+quiet is silent", words(answered))
    assert onward(client).request["PATH_INFO"] == "/venues/quiet/"
    assert 'href="/venues/quiet/">Back' in client.get("/leads/").text
    client.post("/venues/quiet/snooze/")
    for action, change in zip(["apply", "dismiss"], Calibration.objects.pending(), strict=True):
        assert onward(client).context["calibration"] == change
        client.post(f"{change.get_absolute_url()}{action}/", {"digest": change.digest})
    page = onward(client)
    assert "1 left" in words(page) and 'value="retire"' in page.text
    proposal = Proposal.objects.get()
    client.post(proposal.get_absolute_url(), {"answer": "retire", "digest": "another"})
    assert not Venue.objects.get(name="quiet").retired_at
    last = client.post(proposal.get_absolute_url(), {"answer": "retire", "digest": proposal.digest}, follow=True)

    assert last.context["review"].left == [] and "Done." in words(last)
    assert Venue.objects.get(name="quiet").retired_at
    note = words(client.get("/sunday/"))
    assert all(said in note for said in ["Done.", "Since applied", "Since dismissed"])
    assert "Waiting for an operator" not in note and "Done." not in words(client.get("/venues/"))


def test_an_operator_is_led_past_proposals_and_what_is_skipped_still_waits(week, operator):
    client = client_of(operator)
    assert "owner: 1 proposal" in words(client.get("/sunday/"))
    opened = [client.post(NEXT).url for _ in range(5)]
    assert [address.split("/")[1] for address in opened] == [
        "leads",
        "venues",
        "calibrations",
        "calibrations",
        "sunday",
    ]
    assert len(client.get("/sunday/").context["review"].left) == 4
    proposal = Proposal.objects.get()
    assert client.post(proposal.get_absolute_url(), {"answer": "retire", "digest": proposal.digest}).status_code == 403
    assert not Venue.objects.get(name="quiet").retired_at


def test_the_sidebar_counts_what_the_review_has_waiting_for_each_role(week, engine, operator, teammate, viewer):
    give_verdict(add_lead("Globex"), "in-conversation")
    Verdict.objects.filter(about="lead:globex").update(at=timezone.now() - timedelta(days=31))
    for person, waiting in [(engine.owner, 6), (operator, 5), (teammate, 2), (viewer, 0)]:
        page = client_of(person).get("/sunday/")
        assert len(page.context["review"].left) == waiting
        assert f'id="count-sunday">{waiting or ""}</span>' in page.text
