import pytest
from django.contrib.messages import SUCCESS
from django.contrib.sessions.models import Session

from loops.engine import store
from loops.engine.models import Run, Version
from loops.providers.spec import ModelSpec
from loops.tools.models import Channel
from rulings.people.models import Activity
from rulings.workspace import secrets
from rulings.workspace.models import Secret, zone
from tests.standins.models import ModelServer, says
from tests.standins.web import running_site

KEY = "sample-key-for-the-stand-in"
NEW = "/settings/models/-/new/"


@pytest.fixture
def console(transactional_db, client, owner, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    client.force_login(owner)
    client.defaults["HTTP_REFERER"] = "/settings/"
    return client


def served_at(url, **more):
    return {
        "provider": "openai-compatible",
        "base_url": url,
        "model": "tiny",
        "price.input": 1,
        "price.output": 2,
    } | more


def assert_the_test_left_nothing_to_do(console):
    assert Run.objects.exists()
    assert not Run.objects.live().exists()
    assert not Run.objects.unacknowledged().exists()
    assert console.get("/loops/").context["rows"] == []
    assert console.get(Run.objects.first().get_absolute_url()).status_code == 200
    assert console.get("/runs/").status_code == 200


@pytest.mark.postgresql
def test_the_first_model_is_the_default_and_its_test_is_a_charged_run(console, model):
    model.key, model.script = KEY, [says("ready", usage=(1000, 100))]
    page = console.post(NEW, served_at(model.url, key=KEY, test=""), follow=True).text
    assert "default answered" in page
    assert "$0.0012" in page
    assert_the_test_left_nothing_to_do(console)
    stored = [list(each.objects.values()) for each in (Secret, Activity, Version)]
    seen = [page, console.get("/settings/models/default/").text, Session.objects.get().get_decoded()]
    assert KEY not in str([stored, seen])


def test_a_wrong_key_is_named_as_the_cause(console, model):
    model.key = "another"
    page = console.post(NEW, served_at(model.url, key=KEY, test=""), follow=True).text
    assert "was refused" in page
    assert KEY not in page
    assert_the_test_left_nothing_to_do(console)


def test_a_server_that_is_down_is_named_as_the_cause_and_not_waited_for(console):
    with ModelServer() as gone:
        pass
    assert f"Check {gone.url}" in console.post(NEW, served_at(gone.url, test=""), follow=True).text
    assert_the_test_left_nothing_to_do(console)


def test_a_key_goes_only_to_the_server_it_was_pasted_for(console, model):
    console.post(NEW, {"provider": "openai", "model": "gpt-4.1-mini", "key": "sample-key-for-openai"})
    for name in ["a-b", "a.b"]:
        console.post(NEW, served_at(model.url, name=name, key=f"{KEY}-{name}"))
    console.post("/settings/models/a-b/", served_at(model.url, model="larger"))
    keys = [secrets.read(spec.key_name) for spec in store.all_of(ModelSpec)]
    assert sorted(keys) == ["sample-key-for-openai", f"{KEY}-a-b", f"{KEY}-a.b"]

    with ModelServer([says("ready")] * 2) as other:
        for name in ["default", "a-b"]:
            console.post(f"/settings/models/{name}/", served_at(other.url, test=""))
    assert len(other.headers) == 2
    assert "sample-key" not in str(other.headers)


def test_a_refused_form_does_not_put_the_key_back(console):
    page = console.post(NEW, served_at("nowhere", key=KEY)).text
    assert "not a web address" in page
    assert KEY not in page
    assert not Secret.objects.exists()


def test_a_missing_price_is_told_before_any_run_halts_for_it(console, model):
    typed = {"provider": "openai-compatible", "base_url": model.url, "model": "tiny", "test": ""}
    assert console.post(NEW, typed, follow=True).context["unpriced"]
    assert "No price known" in console.get("/settings/").text
    assert not Run.objects.exists()


def test_the_page_says_when_the_environment_overrides_a_key(console, monkeypatch):
    console.post(NEW, {"provider": "openai", "model": "gpt-4.1-mini", "key": KEY})
    assert "overrides" not in console.get("/settings/").text
    monkeypatch.setenv("OPENAI_API_KEY", "sample-key-from-outside")
    assert "OPENAI_API_KEY overrides" in console.get("/settings/").text


@pytest.mark.postgresql
def test_the_time_zone_is_checked_and_logged(console):
    assert (
        "Europe/Amsterdam&#x27;?" in console.post("/settings/time-zone/", {"zone": "Europe/Amsterdm"}, follow=True).text
    )
    console.post("/settings/time-zone/", {"zone": "asia/tokyo"})
    assert zone().key == "Asia/Tokyo"
    assert Activity.objects.filter(did__contains="Asia/Tokyo").exists()


def test_a_channel_is_added_tested_and_removed_without_showing_its_address(console):
    with running_site() as site:
        site.serve("/hook-token")
        typed = {"name": "team", "url": f"json://{site.host}/hook-token"}
        assert "hook-token" not in console.post("/settings/channels/new/", {**typed, "name": "console"}).text
        assert "hook-token" not in console.post("/settings/channels/new/", typed, follow=True).text
        (told,) = console.post("/settings/channels/team/test/", follow=True).context["messages"]
        assert told.level == SUCCESS and "team" in told.message
    assert [sent["title"] for sent in site.posted] == ["Loopcourt test"]
    console.post("/settings/secrets/channel:team/remove/")
    assert Secret.objects.exists()
    console.post("/settings/channels/team/remove/")
    assert not Channel.objects.exists()


def test_tools_servers_and_what_they_lack_are_listed(console, engine, home):
    engine.apply("kind: mcp\nname: tracker\ncommand: never-started\nenv: [TRACKER_TOKEN]\ntools: [close_ticket]")
    (home / "tools" / "broken.py").write_text("raise ValueError('<b>no</b>')")
    page = console.get("/settings/")
    tools = {name: (tool.effect, tool.approval, origin) for name, tool, origin in page.context["tools"]}
    assert tools["refund"] == ("once", True, "tools/shop.py")
    assert tools["close_ticket"] == ("once", False, "MCP: tracker")
    assert "tools/broken.py failed to load at line 1: ValueError: &lt;b&gt;" in page.text
    assert "Missing" in page.text

    page = console.post("/settings/secrets/new/", {"name": "TRACKER_TOKEN", "value": f" {KEY}\n"}, follow=True).text
    assert secrets.read("TRACKER_TOKEN") == KEY
    assert "Missing" not in page
    assert KEY not in page
