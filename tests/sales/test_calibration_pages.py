import html
import random
import re
from datetime import timedelta
from itertools import count

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import escape
from playwright.sync_api import expect

from console.sales.calibrations import WeightChange, interval_plot, weight_chart
from loops.engine.applying import apply_text
from loops.sales.brain import ranking, writing
from loops.sales.brain.reading import Brain
from loops.sales.calibration import decisions, explaining, parameters, tools
from loops.sales.calibration.control import Figures
from loops.sales.calibration.models import Calibration
from rulings.feedback.models import Note, Verdict
from rulings.law.drafts import Draft
from rulings.law.recording import record
from tests.sales.brain.knowledge import MARKET, add_lead, add_signal
from tests.support.browser import sign_in
from tests.support.operating import client_of

pytestmark = pytest.mark.slow

LOWER = "Lower the venue forum from 1.00 to 0.80: 10 leads were on average worth 0% of a sale, against 50% elsewhere."
_serial = count(1)


def judge(venue, status, times, words="No budget <b>at all</b>."):
    """Imported leads, which count for their venue and have no signal to rank by."""
    keys = [f"judged-{next(_serial)}" for _ in range(times)]
    for key in keys:
        note = Note.objects.create(about=f"lead:{key}", text=words, author="teammate")
        Verdict.objects.create(about=f"lead:{key}", status=status, how="answered", by="teammate", note=note)
    writing.write([each for key in keys for each in writing.new_lead(key, key, venue, note.at, imported=True)], run=1)


def judge_the_forum_poor():
    judge("forum", "not-in-market", 10)
    judge("news", "closed-won", 5, "Signed.")
    judge("news", "not-in-market", 5)


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def rule(owner, **rule):
    return record(owner, [Draft.model_validate({"text": "So ruled.", "rule": rule})])[0]


@pytest.fixture
def hunting(owner):
    """Two open leads, of which the forum's is a little ahead."""
    apply_text(owner, MARKET)
    for venue in ["forum", "news"]:
        apply_text(owner, f"{{kind: venue, name: {venue}, source: inbox}}")
    add_lead("Forumite", venue="forum")
    add_signal(add_lead("Newsworthy", signals=0), days_ago=1)


@pytest.fixture
def lowering(hunting):
    judge_the_forum_poor()
    tools.run_sunday()
    return Calibration.objects.get(parameter="venue:forum")


def test_a_change_is_reviewed_and_applied_and_two_weeks_later_its_reversal_waits(page, hunting, operator):
    judge_the_forum_poor()
    sign_in(page, operator)
    leads = page.locator(".leads .row-title")
    page.goto("/leads/")
    assert leads.all_inner_texts()[:2] == ["Forumite", "Newsworthy"]

    page.get_by_role("link", name="Sunday review").click()
    page.get_by_role("link", name="Calibrations").click()
    page.get_by_role("button", name="Calibrate now").click()
    change = page.get_by_role("region", name=LOWER)
    expect(change).to_contain_text("Forumite down from 1 to 2")
    expect(change).to_contain_text("No budget <b>at all</b>.")
    expect(change.get_by_role("img", name="95% interval")).to_be_visible()
    change.get_by_role("button", name="Apply").click()
    expect(page.locator("#probation")).to_contain_text("Waits for 10 more verdicts")
    page.goto("/leads/")
    assert leads.all_inner_texts()[:2] == ["Newsworthy", "Forumite"]

    with time_machine.travel(timezone.now() + timedelta(weeks=2)):
        judge("forum", "closed-won", 10, "They signed after all.")
        judge("news", "closed-lost", 10)
        tools.run_sunday()
        sign_in(page, operator)
        page.goto("/")
        page.get_by_role("link", name=re.compile("calibrations? to review")).click()
        reversal = page.get_by_role("region", name="Put back the venue forum from 0.80 to 1.00")
        expect(reversal).to_contain_text("They signed after all.")
        expect(reversal).to_contain_text("Forumite up from 2 to 1")
        expect(page.locator("#probation")).to_contain_text("The verdicts since the change are against it.")
    assert parameters.weights() == {"venue:forum": 0.8}


@pytest.mark.postgresql
def test_only_an_operator_who_saw_this_change_can_decide_it(lowering, viewer, operator):
    url, onlooker, client = lowering.get_absolute_url(), client_of(viewer), client_of(operator)
    assert f"{url}apply/" in client.get(url).text and f"{url}apply/" not in onlooker.get(url).text
    for action in [f"{url}apply/", f"{url}dismiss/", f"{url}revert/", "/calibrations/calibrate/"]:
        assert onlooker.post(action, {"digest": lowering.digest}).status_code == 403
    for action in ["apply", "dismiss"]:
        assert "not the digest" in words(client.post(f"{url}{action}/", {"digest": "another"}, follow=True))
        assert Calibration.objects.get(pk=lowering.pk).state == "pending"

    client.post(f"{url}dismiss/", {"digest": lowering.digest, "why": "A <i>slow</i> month."})

    assert re.search("Dismissed by operator on .* A <i>slow</i> month.", words(client.get("/calibrations/")))
    assert "10 further verdicts" in words(client.get("/calibrations/standing/"))
    assert f'href="{url}"' in client.get("/activity/").text
    assert parameters.weights() == {}


@pytest.mark.postgresql
def test_a_learned_weight_links_to_its_history_and_can_be_reverted(lowering, operator):
    client, weight = client_of(operator), "/calibrations/weight/?name=venue%3Aforum"
    assert weight not in client.get("/venues/forum/").text
    decisions.apply(operator, lowering, lowering.digest)
    for address in ["/venues/forum/", "/leads/forumite/"]:
        assert f'<a href="{weight}">venue × 0.80</a>' in client.get(address).text

    client.post(f"{lowering.get_absolute_url()}revert/")

    assert re.search("1.00 to 0.80 .* 0.80 to 1.00 .* 2 moves", words(client.get(weight)))
    assert "needs no evidence" in words(client.get(lowering.reversals.get().get_absolute_url()))
    assert "Revert to" not in words(client.get(lowering.get_absolute_url()))
    assert client.get("/calibrations/weight/", {"name": "venue:\0"}).status_code == 400


def test_every_cited_verdict_can_be_read_and_more_of_them_ask_no_more_queries(lowering, viewer):
    def queries():
        with CaptureQueriesContext(connection) as asked:
            client.get("/calibrations/")
        return len(asked)

    client = client_of(viewer)
    client.get("/calibrations/")
    few = queries()
    judge("forum", "bad-fit", 20, "Too small.")
    tools.run_sunday()
    url = Calibration.objects.pending().get(parameter="venue:forum").get_absolute_url()

    assert queries() == few
    assert [words(client.get(url, {"page": page})).count("No budget") for page in (1, 2)] == [5, 5]
    assert words(client.get(url, {"of": "peers"})).count("Signed.") == 5
    assert "replaced it" in words(client.get(lowering.get_absolute_url()))


def test_automatic_mode_is_offered_only_with_the_evidence_of_a_clear_gate(hunting, owner):
    client, form = client_of(owner), "/rulings/new/?kind=calibration_mode&mode=automatic"
    evidence = Figures(10, 0, 10, 5).in_words("venue:forum") + " (10 verdicts)"
    tools.run_sunday()
    assert f'href="{escape(form)}"' not in client.get("/calibrations/").text
    assert 'value="automatic"' not in client.get(form).text
    typed = {"text": "Go on.", "kind": "calibration_mode", "calibration_mode-mode": "automatic"}
    assert "nothing to trust" in words(client.post(form, typed))

    judge_the_forum_poor()
    tools.run_sunday()

    offered = client.get("/calibrations/")
    assert f'href="{escape(form)}"' in offered.text
    assert evidence in words(offered).partition("Who applies changes")[2]
    assert 'value="automatic" selected' in client.get(form).text
    assert evidence in words(client.get(form))
    rule(owner, kind="calibration_mode", mode="automatic")
    assert "kind=calibration_mode&amp;mode=manual" in client.get("/calibrations/").text


def test_a_weight_is_frozen_or_bounded_by_a_ruling_that_is_filled_in(hunting, owner):
    client, weight = client_of(owner), "/calibrations/weight/?name=phrase:fed up"
    links = re.findall(r'href="(/rulings/new/\?kind=(\w+)[^"]*)"', client.get(weight).text)
    assert [kind for _, kind in links] == ["freeze", "bounds"]
    for link, kind in links:
        form = client.get(html.unescape(link)).context["form"]
        assert (form["kind"].value(), form.rules[kind]["parameter"].value()) == (kind, "phrase:fed up")

    rule(owner, kind="freeze", parameter="phrase:*")
    rule(owner, kind="bounds", floor=0.5)

    page = words(client.get(weight))
    assert re.search(r"0\.50 and 2\.00\D+ruling 2", page) and "Ruling 1 freezes" in page


@pytest.mark.postgresql
def test_hundreds_of_phrases_are_paged_and_searched_with_the_most_judged_first(hunting, owner):
    apply_text(owner, MARKET.replace("[fed up]", str([f"phrase {number}" for number in range(200)])))
    judge("news", "closed-won", 4)
    client = client_of(owner)

    def listed(address, **query):
        return [row.state.name for row in client.get(address, query).context["rows"]]

    assert re.search(r"venue news\D+6 more\D+10 more\D+peers", words(client.get("/calibrations/standing/")))
    assert listed("/calibrations/standing/")[:2] == ["venue:news", "venue:forum"]
    assert len(listed("/calibrations/weights/", kind="phrase")) == 50
    assert listed("/calibrations/weights/", q="PHRASE 199", kind="x") == ["phrase:phrase 199"]


def test_a_preview_from_the_leads_near_the_top_is_right_or_says_that_it_may_not_be(hunting, monkeypatch):
    chance, keys = random.Random(6), ["forumite", "newsworthy"]
    for number in range(18):
        keys.append(add_lead(f"Lead {number}", signals=0, industry=chance.choice(["software", "retail"]), size=50))
        add_signal(keys[-1], venue=chance.choice(["forum", "news"]), days_ago=chance.uniform(0, 60))
    ranking.refresh()
    monkeypatch.setattr(explaining, "CANDIDATES", 15)

    def order(weights):
        return [lead.key for lead in sorted(Brain(weights=weights).leads(keys), key=lambda lead: -lead.score.value)]

    leaders, before, were_sure = explaining.TopLeads(), order({}), set()
    for parameter in ["venue:forum", "venue:news", "fit:software"]:
        for weight in [0.1, 0.8, 1.2, 5]:
            preview, after = leaders.preview(parameter, weight), order({parameter: weight})
            were_sure.add(preview.among is None)
            if preview.among is None:
                changed = {place: key for place, key in enumerate(after[:10], 1) if before[place - 1] != key}
                assert {shift.after: shift.lead.key for shift in preview.shifts if shift.after <= 10} == changed
    assert were_sure == {True, False}


def test_the_plots_put_each_mark_where_its_figure_is():
    plot = interval_plot(Figures(70, 56, 80, 48), 1)  # Newcombe's first example: 0.2, from 0.0524 to 0.3339.
    assert plot.reach == 40
    assert [plot.low.x, plot.miss.x, plot.high.x] == pytest.approx([56.55, 75, 91.74], abs=0.01)
    assert (plot.band_x, plot.band_width) == (43.75, 12.5)

    now, week = timezone.now(), timedelta(weeks=1)
    chart = weight_chart([WeightChange(now - 2 * week, 1, 0.8), WeightChange(now - week, 0.8, 1)], now)
    assert [(step.x, step.until_x, step.y) for step in chart.steps] == [(8, 54, 60), (54, 100, 50)]
