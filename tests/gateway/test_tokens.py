"""A gateway token: where it is made, and the little that it opens."""

import re

import httpx2
import pytest
from django.test import Client

from loops.engine.models import Run
from loops.providers.transport import ssl_context
from rulings.people import tokens
from tests.standins.models import says
from tests.support.operating import client_of

HELLO = {"model": "claude", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


def post(gateway, path, key, **body):
    return httpx2.post(f"{gateway.url}/{path}", json=body, headers={"x-api-key": key}, verify=ssl_context())


def test_the_command_makes_one_only_for_a_gateway_loop(console):
    console.apply("""
        {kind: model, name: default, model: "openai:local", price: {input: 1, output: 1}}
        ---
        {kind: loop, name: coding, gateway: {}}
        ---
        {kind: loop, name: plain, steps: [{id: one, tool: {name: find_order, args: {order: A1}}}]}
    """)

    made = console.call("tokens", "make", "laptop", "--loop", "coding")

    assert (made["loop"], made["scopes"], made["machine"]) == ("coding", [], True)
    for words, why in [
        (["plain"], "not a gateway loop"),
        (["codin"], "coding"),
        ([""], "There is no loop"),
        (["coding", "--scope", "runs"], "neither"),
    ]:
        assert why in console.call("tokens", "make", "other", "--loop", *words, status=1)["error"]
    assert [token["loop"] for token in console.call("tokens", "list")] == ["coding"]


def test_the_page_makes_one_for_an_operator(gateway, operator, viewer):
    form = {"name": "desk", "loop": "coding"}

    text = re.search(r"lct_[\w-]{43}", client_of(operator).post("/tokens/", form).text)[0]

    assert tokens.authenticate(text).loop == "coding"
    assert all(words in client_of(operator).get("/tokens/").text for words in ["gateway of coding", "New gateway"])
    assert "New gateway" not in client_of(viewer).get("/tokens/").text
    assert client_of(viewer).post("/tokens/", form).status_code == 403


def test_it_opens_nothing_but_the_gateway(gateway):
    run_key = post(gateway, "runs", gateway.key, loop="coding").json()["key"]
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for key, status in (gateway.key, 403), (run_key, 401):
        program = Client(headers={"Authorization": f"Bearer {key}"})
        answers = [program.get(path) for path in ("/api/v1/me", "/api/v1/runs", "/api/v1/nothing", "/metrics")]
        answers += [program.post(path, listing, "application/json") for path in ("/mcp", "/api/v1/stop-all")]
        assert [answer.status_code for answer in answers] == [status] * 6
        assert program.get("/approvals/").status_code == 302


@pytest.mark.postgresql
def test_only_the_token_that_opened_a_run_closes_it_and_the_runs_key_then_dies(gateway):
    opened = post(gateway, "runs", gateway.key, loop="coding").json()
    closing, another = (
        {"run": opened["run"], "exit_code": 0},
        tokens.make(gateway.engine.owner, "b", [], loop="coding")[1],
    )
    gateway.model.script = [says("Done")]

    assert opened["models"] == {"claude": "anthropic:stand-in", "gpt": "openai:stand-in"}
    assert post(gateway, "runs", opened["key"], loop="coding").status_code == 403
    assert post(gateway, "runs", gateway.key, loop="other").status_code == 403
    assert post(gateway, "runs/close", opened["key"], **closing).status_code == 403
    assert post(gateway, "runs/close", another, **closing).status_code == 404
    assert post(gateway, "runs/close", gateway.key, run=2**70, exit_code=0).status_code == 400
    assert gateway.post("/messages", HELLO, run="a run of its own", key=opened["key"]).status_code == 200
    assert Run.objects.get().is_live

    assert post(gateway, "runs/close", gateway.key, **closing).json()["state"] == "succeeded"
    assert gateway.post("/messages", HELLO, key=opened["key"]).status_code == 401
