"""Whoever knows a run's callback address can answer its waits, so those who may only read never see it."""

import json

import pytest
from django.test import Client

from loops.engine import callbacks
from rulings.people import tokens
from tests.support.operating import client_of

pytestmark = pytest.mark.postgresql

SPELLINGS = "{{ run.callback }}/paid {{ run.callback | urlencode }} {{ {'to': run.callback} | urlencode }}"


@pytest.fixture
def run(engine):
    """It has put its address in a call, a result, a child's input and output, and an open approval."""
    engine.apply("{kind: loop, name: inner, steps: [{id: same, transform: '{{ input }}'}]}")
    return engine.run_steps(
        {"id": "send", "tool": {"name": "echo", "args": {"value": SPELLINGS}}},
        {"id": "hand_on", "call": {"loop": "inner", "input": {"to": "{{ run.callback }}"}}},
        {"id": "pay", "tool": {"name": "refund", "args": {"order": "{{ run.callback }}", "amount": 1}}},
        {"id": "paid", "wait": {"webhook": "paid"}},
    )


def token_of(run):
    return callbacks.address(run).rpartition("/")[2]


def with_token(user, *scopes):
    return Client(headers={"Authorization": f"Bearer {tokens.make(user, 'reader', scopes)[1]}"})


def test_pages_show_the_address_to_operators_alone(run, operator, teammate, viewer):
    pages = [f"/runs/{run.pk}/", f"/runs/{run.children.get().pk}/", f"/approvals/{run.pauses.get().pk}/"]
    for reader in (operator, teammate, viewer):
        for page in pages:
            shown = client_of(reader).get(page).text
            assert ("/callbacks/" in shown, token_of(run) in shown) == (True, reader is operator), (reader, page)


def test_the_api_shows_the_address_only_to_a_token_that_may_steer_runs(run, operator, viewer):
    paths = ["pauses", f"runs/{run.children.get().pk}", f"entries/{run.entries.get(name='echo').pk}"]
    for user, scopes in [(operator, ["read", "runs"]), (operator, ["read"]), (viewer, ["read"])]:
        reader = with_token(user, *scopes)
        for path in paths:
            shown = json.dumps(reader.get(f"/api/v1/{path}").json())
            assert ("/callbacks/" in shown, token_of(run) in shown) == (True, "runs" in scopes), (scopes, path)


def test_an_mcp_client_is_not_shown_the_address_even_if_it_may_steer_runs(run, operator):
    asked = {"name": "get_run", "arguments": {"run": run.pk}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked}

    client = with_token(operator, "read", "runs")
    response = client.post("/mcp", request, "application/json", HTTP_ACCEPT="application/json")

    shown = json.dumps(response.json())
    assert ("/callbacks/" in shown, token_of(run) in shown) == (True, False)
    assert int(response["Content-Length"]) == len(response.content)


def test_a_viewer_cannot_guess_the_address_by_searching(run, operator, viewer):
    guess, child = {"q": f"/{run.pk}/{token_of(run)[:3]}"}, run.children.get().get_absolute_url()
    for page in ("/search/", "/runs/"):
        assert [child in client_of(reader).get(page, guess).text for reader in (operator, viewer)] == [True, False]
    assert child in client_of(viewer).get("/runs/", {"q": "inner"}).text
