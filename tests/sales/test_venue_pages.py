import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from loops.engine import worker
from loops.engine.models import Run
from loops.sales.venues import health, inbox, sweeping
from loops.sales.venues.models import Item, Venue
from loops.sales.venues.sources import VENUE_SOURCES, FoundItem, VenueSource
from tests.standins.venues import rss
from tests.standins.web import running_site
from tests.support.operating import client_of, words

MARKET = "{kind: market, name: ours, families: [{name: funding, type: funding, phrases: [raises]}]}"
HOSTILE = "<script>alert(1)</script>"


@pytest.fixture
def site(settings):
    with running_site() as site:
        settings.LOOPCOURT_PRIVATE_HOSTS = [site.host]
        yield site


def add_inboxes(engine, *names):
    for name in names:
        engine.apply(f"{{kind: venue, name: {name}, source: inbox}}")


@pytest.mark.postgresql
def test_a_pasted_address_is_previewed_and_only_the_second_click_keeps_anything(engine, site):
    client, url = client_of(engine.owner), site.serve("/feed", rss("Acme raises $5M", "Rain"), "application/rss+xml")
    assert "no market yet" in words(client.post("/venues/-/add/", {"url": url}))
    engine.apply(MARKET)
    assert "RSS or Atom feed Items 2 Signals 1 Leads 1" in re.sub(
        r"(\s|<.*?>)+", " ", client.post("/venues/-/add/", {"url": url}).text
    )
    refused = client.post("/venues/-/add/", {"url": url, "name": "?!"})
    assert refused.context["naming"].errors and 'value="?!"' in refused.text
    assert not (Venue.objects.exists() or Item.objects.exists() or Run.objects.exists())

    added = client.post("/venues/-/add/", {"url": url, "name": "news"}, follow=True)
    assert added.context["under_way"].state == "queued" and 'id="sweeping"' in added.text
    assert client.get("/venues/news/", headers={"HX-Request": "true"}).status_code == 204
    worker.work_until_idle()
    assert client.get("/venues/news/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"
    page = client.get("/venues/news/").text
    assert 'href="/leads/acme/"' in page and f'href="/runs/{Run.objects.get(loop__name="sweep").pk}/"' in page
    assert 'href="/venues/news/"' in client.post("/venues/-/add/", {"url": url}).text


def test_each_source_is_called_by_its_title_and_only_a_board_is_called_a_job_board(engine):
    class Forum(VenueSource):
        name = "forum"

    with VENUE_SOURCES.including(Forum()):
        engine.apply("{kind: venue, name: talk, source: forum, url: 'https://forum.test/'}")
        assert "<h2>Forum</h2>" in client_of(engine.owner).get("/venues/talk/").text
    titles = [str(VENUE_SOURCES[name]) for name in ["lever", "feed", "hackernews", "reddit", "inbox"]]
    assert titles == ["Lever job board", "RSS or Atom feed", "Hacker News search", "Reddit", "Inbox"]


def test_a_failed_fetch_gives_its_cause_and_keeps_the_address(engine, site):
    for url, cause in [(site.serve("/page", "<html>Oops</html>"), "HTML page"), ("ftp://x", "not a web address")]:
        page = client_of(engine.owner).post("/venues/-/add/", {"url": url})
        assert cause in words(page) and f'value="{url}"' in page.text and "preview" not in page.context


@pytest.mark.postgresql
def test_trouble_comes_first_with_its_cause_in_as_many_queries_as_for_one_venue(engine, monkeypatch):
    client, now = client_of(engine.owner), timezone.now()
    assert "No venues yet" in words(client.get("/venues/"))
    add_inboxes(engine, "a-new")
    with CaptureQueriesContext(connection) as one:
        client.get("/venues/")
    queries = len(one)
    add_inboxes(engine, "b-silent", "c-stale", "d-failing", "e-retired")
    Venue.objects.exclude(name="a-new").update(items=1, swept_at=now, quiet_since=now - timedelta(days=15))
    Venue.objects.filter(name="c-stale").update(new_item_at=now - timedelta(days=31))
    Venue.objects.filter(name="d-failing").update(error=HOSTILE, failing_since=now)
    Venue.objects.filter(name="e-retired").update(retired_at=now)
    with CaptureQueriesContext(connection) as five:
        page = client.get("/venues/?state=%00&page=x")
    assert len(five) == queries
    assert re.search(r"d-failing Failing.*c-stale Stale.*b-silent Silent.*a-new New", words(page))
    assert HOSTILE not in page.text and "&lt;script&gt;" in page.text and "e-retired" not in page.text
    assert "e-retired Retired" in words(client.get("/venues/?state=retired"))


@pytest.mark.postgresql
def test_items_stay_text_and_only_web_addresses_are_linked(engine):
    engine.apply(MARKET)
    add_inboxes(engine, "fair")
    inbox.receive("fair", [FoundItem(title=f"Acme raises $5M {HOSTILE}", link="https://acme.example/")])
    Item.objects.create(venue="fair", key="x", title=HOSTILE, text=HOSTILE, link="javascript:alert(1)")
    sweeping.sweep_here(engine.owner)
    client = client_of(engine.owner)
    page = client.get("/venues/fair/").text
    assert HOSTILE not in page and "javascript:" not in page and 'href="https://acme.example/" rel="noreferrer"' in page
    assert {client.get(f"/venues/{name}/").status_code for name in ["nobody", "%00"]} == {404}


def test_each_role_can_do_only_its_own_share(engine, operator, viewer):
    owner, operator, viewer = map(client_of, [engine.owner, operator, viewer])
    assert owner.post("/venues/-/add-inbox/", {"name": "fair"}).url == "/venues/fair/"
    assert owner.post("/venues/-/add-inbox/", {"name": "fair"}).context["form"].has_error("name")
    assert "/venues/fair/sweep/" not in viewer.get("/venues/").text
    for action in ["fair/sweep", "fair/snooze", "fair/wake", "fair/retire", "fair/restore", "-/sweep"]:
        assert viewer.post(f"/venues/{action}/").status_code == 403
    for action in ["-/add", "-/add-inbox", "fair/webhook-secret"]:
        assert operator.post(f"/venues/{action}/").status_code == 403

    for action, flags in [("snooze", (1, 0)), ("wake", (0, 0)), ("retire", (0, 1)), ("restore", (0, 0))]:
        operator.post(f"/venues/fair/{action}/")
        assert [(each.snoozed, each.retired) for each in health.report(timezone.now())] == [flags]
    operator.post("/venues/fair/sweep/")
    assert Run.objects.get().input == {"venues": ["fair"]}

    shown = owner.post("/venues/fair/webhook-secret/")
    assert shown.context["secret"] in shown.text and "no-store" in shown["Cache-Control"]
    later = owner.get("/venues/fair/").text
    assert shown.context["secret"] not in later and "http://testserver/hooks/venues/fair/" in later
