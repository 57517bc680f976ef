"""Choosing a model in Settings, and hearing that one is being shut down."""

from datetime import UTC, date, datetime

import pytest

from loops.engine import store
from loops.engine.applying import apply_text
from loops.ops import health
from loops.providers.spec import ModelSpec
from rulings import notices
from rulings.workspace import secrets
from rulings.workspace.models import Secret
from tests.standins.model_lists import ModelListServer, anthropic_entry, openai_entry
from tests.support.browser import sign_in

KEY = "sample-key-for-the-list"
LIST = "/settings/models/-/list/"


@pytest.fixture
def console(db, client, owner, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    client.force_login(owner)
    return client


def at(server, **more):
    return {"provider": f"{server.protocol}-compatible", "base_url": server.url} | more


def test_the_providers_own_models_are_offered_with_their_prices_and_shutdowns(console, monkeypatch):
    names = ["gpt-6-luna", "text-embedding-3-small", "<b>mine</b>"]
    entries = [openai_entry("gpt-5.5", "2031-05-01"), *map(openai_entry, names)]
    with ModelListServer("openai", entries, key=KEY) as server:
        monkeypatch.setattr("loops.providers.spec.OPENAI_URL", server.url)
        page = console.post(LIST, {"provider": "openai", "key": KEY})
    assert [each.name for each in page.context["offered"]] == ["<b>mine</b>", "gpt-6-luna", "gpt-5.5"]
    for words in [
        "gpt-6-luna · $0.10 in, $0.50 out",
        "shuts down 1 May 2031",
        "&lt;b&gt;mine&lt;/b&gt; · needs a price",
    ]:
        assert words in page.text
    assert KEY not in page.text
    assert not Secret.objects.exists()


def test_anthropics_list_is_read_past_its_first_twenty(console):
    entries = [*(anthropic_entry(f"claude-{n}") for n in range(30)), anthropic_entry("old", "2031-01-22T00:00:00Z")]
    with ModelListServer("anthropic", entries, key=KEY) as server:
        offered = console.post(LIST, at(server, key=KEY, headers="anthropic-workspace-id: w1")).context["offered"]
    assert (len(offered), offered[-1].shuts_down) == (31, date(2031, 1, 22))
    assert server.headers[0]["anthropic-workspace-id"] == "w1"


def test_saved_secrets_list_models_only_where_they_were_saved_for_and_never_follow_a_move(console, owner, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sample-key-for-openai")
    secrets.store("MINE", KEY)
    with ModelListServer("openai", [openai_entry("tiny")], key=KEY) as own, ModelListServer("openai") as other:
        secret_fields = "api_key_env: MINE, headers_env: {x-token: MINE}"
        apply_text(owner, f"{{kind: model, name: m, model: 'openai:a', base_url: '{own.url}', {secret_fields}}}", "m")
        assert len(console.post(LIST, at(own, saved="m")).context["offered"]) == 1
        assert console.post(LIST, at(other, saved="m")).context["offered"] == []
        assert console.get(LIST, at(own, saved="m")).status_code == 405
    assert len(own.headers) == len(other.headers) == 1
    assert "sample-key" not in str(other.headers)

    console.post("/settings/models/m/", at(own, model="b"))
    assert store.named(ModelSpec, "m").secret_names == ["MINE", "MINE"]
    console.post("/settings/models/m/", at(other, model="b"))
    assert store.named(ModelSpec, "m").secret_names == []


@pytest.mark.parametrize(
    ("instead", "told"),
    [
        (None, "wants a valid key (HTTP 401)"),
        ((302, {"location": "/v1/models"}, ""), "never followed"),
        ((200, {}, "<html>Welcome</html>"), "not a list of models"),
        ((200, {}, '{"object": "list", "data": null}'), "lists no model"),
        ((404, {}, ""), "gave no list (HTTP 404)"),
    ],
)
def test_a_list_that_cannot_be_had_says_why_and_never_repeats_the_key(console, instead, told):
    with ModelListServer("openai", key="another", instead=instead) as server:
        page = console.post(LIST, at(server, key=KEY)).text
    assert (told in page, KEY in page, len(server.headers)) == (True, False, 1)


def test_a_list_is_not_asked_for_without_a_key_or_an_address(console):
    assert "Paste the API key" in console.post(LIST, {"provider": "openai"}).text
    assert "Give the server&#x27;s address" in console.post(LIST, {"provider": "openai-compatible"}).text


def test_the_form_sets_effort_protocol_and_headers_and_keeps_what_it_is_not_sent(console):
    typed = {"provider": "openai-compatible", "base_url": "http://127.0.0.1:9/v1", "model": "tiny"}
    more = {"reasoning_effort": "high", "protocol": "responses", "max_output_tokens": 9000, "headers": "X-Title: Shop"}
    console.post("/settings/models/-/new/", typed | more)
    console.post("/settings/models/default/", typed | {"model": "larger"})
    spec = store.named(ModelSpec, "default")
    assert spec.model_dump(include={"model", *more}) == more | {
        "model": "openai:larger",
        "headers": {"X-Title": "Shop"},
    }
    assert "X-Title: Shop" in console.get("/settings/models/default/").text
    assert "Name: value" in console.post("/settings/models/default/", typed | {"headers": "X-Title"}).text

    console.post("/settings/models/default/", more | {"provider": "anthropic", "model": "claude", "headers": ""})
    spec = store.named(ModelSpec, "default")
    assert (spec.provider, spec.protocol, spec.headers) == ("anthropic", None, {})


@pytest.mark.parametrize(
    ("day", "state", "severity", "sentence"),
    [
        ((2026, 10, 20), "warning", None, "OpenAI shuts gpt-4.1-mini down on 14 Jan 2027."),
        ((2026, 12, 31), "warning", 0, "OpenAI shuts gpt-4.1-mini down on 14 Jan 2027."),
        ((2027, 1, 14), "failing", 2, "OpenAI shut gpt-4.1-mini down on 14 Jan 2027."),
    ],
)
def test_a_console_is_told_that_its_model_is_being_shut_down(
    owner, client, time_machine, day, state, severity, sentence
):
    time_machine.move_to(datetime(*day, 12, tzinfo=UTC))
    client.force_login(owner)
    apply_text(owner, "{kind: model, name: default, model: 'openai:gpt-4.1-mini'}", "m")
    (check,) = (each for each in health.examine() if each.name == "models")
    assert (check.state, sentence in check.sentence, "gpt-6-luna" in check.fix) == (state, True, True)
    told = [each.severity for each in notices.current() if each.topic == "model" and each.alert]
    assert told == ([] if severity is None else [severity])
    assert (sentence in client.get("/").text) == (severity is not None)
    assert sentence in client.get("/settings/").text
    assert sentence in client.get("/settings/models/default/").text

    apply_text(owner, "{kind: model, name: default, model: 'openai:gpt-6-luna'}", "m")
    assert [each.state for each in health.examine() if each.name == "models"] == ["ok"]


def test_a_model_is_picked_from_the_list_and_saved_with_the_key_that_listed_it(page, owner):
    sign_in(page, owner)
    page.goto("/settings/models/-/new/")
    with ModelListServer("openai", [openai_entry("gpt-6-luna")], key=KEY) as server:
        page.get_by_label("A server compatible with OpenAI").check()
        page.get_by_label("Address").fill(server.url)
        page.get_by_label("API key").fill(KEY)
        page.get_by_role("button", name="List the provider's models").click()
        page.get_by_label("1 model on offer").select_option("gpt-6-luna")
    page.get_by_role("button", name="Save", exact=True).click()
    page.wait_for_url("**/settings/")
    saved = store.named(ModelSpec, "default")
    assert (saved.model, secrets.read(saved.key_name)) == ("openai:gpt-6-luna", KEY)
