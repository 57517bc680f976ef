import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django import forms
from django.template import Context, Template
from django.urls import reverse

from console.web.listing import tabs
from loops.engine.applying import put
from rulings import notices
from rulings.people import links
from rulings.people.models import Activity
from rulings.workspace.models import Workspace, zone
from tests.conftest import PASSWORD
from tests.support.sample_pages import notice

pytestmark = pytest.mark.urls("tests.support.sample_pages")

NOW = datetime(2026, 3, 20, 12, tzinfo=UTC)


def draw(source, **context):
    return Template(source).render(Context(context))


@pytest.mark.postgresql
def test_the_sidebar_and_the_title_count_what_waits_for_a_person(client, owner, posted_notices):
    posted_notices += [notice("pause:1", 2), notice("pause:2"), notice("halt:x", 4)]
    client.force_login(owner)
    html = client.get("/approvals/").text
    assert "<title>(3) Approvals · Loopcourt</title>" in html
    assert 'id="count-approvals">3<' in html
    assert 'id="count-today">7<' in html
    assert "<title>(7) People · Loopcourt</title>" in client.get("/people/").text


def test_a_quiet_console_shows_no_count_and_finds_notices_once(client, owner, monkeypatch):
    asked = []
    monkeypatch.setattr(notices, "NOTICE_SOURCES", {"counted": lambda: asked.append(1) or []})
    client.force_login(owner)
    html = client.get("/people/").text
    assert "<title>People · Loopcourt</title>" in html
    assert 'id="worker-health"><span class="ok">' in html
    assert len(asked) == 1


def test_the_sidebar_offers_only_what_the_role_covers(client, viewer):
    client.force_login(viewer)
    html = client.get("/activity/").text
    assert '<a href="/activity/" aria-current="page">' in html
    assert reverse("people") not in html and reverse("alerts") not in html


def sidebar(client, address="/"):
    """The sections that are in sight, and those under "More"."""
    shell = client.get(address).context["shell"]
    return [[item.section.label for item in items] for items in (shell.in_use, shell.unused)]


def test_the_sidebar_shows_a_part_once_it_is_in_use(client, owner, posted_notices):
    client.force_login(owner)
    shown, more = sidebar(client)
    assert shown == ["Today", "Approvals", "Halts", "Runs", "Loops", "Case law", "Budgets", "Health", "Settings"]
    assert more == ["Ask", "Ledger", "Repositories", "Leads", "Market", "Venues", "Sunday review"]
    assert "Repositories" in sidebar(client, "/triage/")[0]

    posted_notices.append(notice("ledger:stuck"))
    put(owner, "venue", "referrals", {"source": "inbox"})
    assert sidebar(client)[1] == ["Ask", "Repositories"]


def test_a_section_counts_for_all_its_pages_and_each_page_for_itself(client, owner, posted_notices):
    posted_notices += [notice("proposal:1", 2), notice("law:broken")]
    client.force_login(owner)
    html = client.get("/proposals/").text
    assert 'id="count-rulings">3<' in html and 'id="count-page-proposals">2<' in html
    polled = client.get("/counts/", headers={"HX-Request": "true", "HX-Current-URL": "http://testserver/proposals/"})
    assert 'id="count-page-proposals" hx-swap-oob="innerHTML">2<' in polled.text


def test_a_refusal_comes_back_as_text_on_the_page_it_came_from(client, owner):
    client.force_login(owner)
    response = client.post("/sample/refuse/", headers={"Referer": "http://testserver/activity/?page=1"}, follow=True)
    assert response.redirect_chain == [("http://testserver/activity/?page=1", 302)]
    assert "Run &lt;b&gt;7&lt;/b&gt; has ended." in response.text


def test_a_refusal_never_sends_a_person_to_another_site(client, owner):
    client.force_login(owner)
    assert client.post("/sample/refuse/", headers={"Referer": "https://example.org/"}).url == "/"


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/sample/refuse/", 400, "has ended."),
        ("/sample/forbid/", 403, "It takes the owner role."),
        ("/nowhere/", 404, "Page not found"),
        ("/sample/crash/", 500, "Something broke"),
    ],
)
def test_every_error_has_a_styled_page(client, owner, address, status, words):
    client.force_login(owner)
    client.raise_request_exception = False
    response = client.get(address)
    assert response.status_code == status
    assert words in response.text
    assert "loopcourt.css" in response.text
    assert "internal detail" not in response.text


def test_somebody_who_is_not_signed_in_gets_the_page_for_a_wrong_address(client, db):
    response = client.get("/nowhere/")
    assert response.status_code == 404
    assert "web/bare.html" in [template.name for template in response.templates]


@pytest.mark.parametrize(
    ("browsers", "shown"),
    [("", "21:00:00 JST"), ("America/New_York", "08:00:00 EDT"), ("../../etc/passwd", "21:00:00 JST")],
)
def test_times_are_in_the_readers_zone_or_else_the_consoles(client, owner, browsers, shown):
    client.cookies["loopcourt_zone"] = browsers
    Workspace.objects.create(id=1, time_zone="Asia/Tokyo")
    Activity.objects.create(who="owner", did="looked", at=NOW)
    client.force_login(owner)
    assert f"20 Mar 2026, {shown}" in client.get("/activity/").text


def test_no_template_shows_a_time_of_day_in_another_zone(settings):
    pages = (settings.CHECKOUT / "templates").rglob("*.html")
    assert [page.name for page in pages if re.search(r'(\|date:|\|time:|now )"[^"]*[HG]:i', page.read_text())] == []


def test_a_new_console_takes_the_zone_of_the_browser_that_sets_it_up(client, db):
    client.cookies["loopcourt_zone"] = "Europe/Amsterdam"
    form = {"username": "first", "password": PASSWORD, "again": PASSWORD}
    assert client.post(links.setup_link(), form).url == "/"
    assert zone().key == "Europe/Amsterdam"


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(-59, "just now"), (-199, "3m ago"), (-86400, "1d ago"), (-7 * 86400, "13 Mar 2026"), (7300, "in 2h")],
)
@time_machine.travel(NOW, tick=False)
def test_times_are_relative_for_a_week(seconds, words):
    assert f">{words}</time>" in draw("{{ at|ago }}", at=NOW + timedelta(seconds=seconds))


def test_an_unknown_cost_is_never_shown_as_zero():
    assert draw("{{ a|usd }}, {{ b|usd }}", a=None, b=0) == "not priced, $0.00"


@pytest.mark.parametrize(
    ("used", "look"), [(799, "meter"), (800, "meter warn"), (999, "meter warn"), (2000, "meter bad")]
)
def test_a_meter_warns_from_four_fifths_and_is_full_only_at_the_cap(used, look):
    assert re.search('class="(.*?)"', draw('{% include "web/parts/meter.html" %}', used=used, cap=1000))[1] == look


def test_payloads_and_help_text_stay_text():
    class Form(forms.Form):
        name = forms.CharField(help_text="<i>help</i>")

    html = draw("{{ form }}{{ payload|pretty_json }}", form=Form(), payload={"a": "<i>"})
    assert "<i>" not in html
    assert html.count("&lt;i&gt;") == 2


def test_a_command_in_a_sentence_is_shown_as_code_and_stays_text(client, owner, posted_notices):
    posted_notices.append(replace(notice("worker:silent"), detail="Start `loopcourt <b>`, not ``` or <i>`."))
    client.force_login(owner)
    assert client.get("/").text.count("Start <code>loopcourt &lt;b&gt;</code>, not ``` or &lt;i&gt;`.") == 2


def test_a_tab_keeps_the_filters_and_starts_at_the_first_page(rf):
    (tab,) = tabs(rf.get("/?q=a%26b&page=3&state=all"), [("halted", "Halted", 0)], "all")
    assert (tab.href, tab.current) == ("?q=a%26b&state=halted", False)
