import asyncio
import json

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from console.mcp_server.tools import MCP_TOOLS
from loops.engine.models import Run
from rulings.people import tokens
from rulings.people.models import Activity
from tests.support.processes import LOOPCOURT


async def visit(server, *calls):
    """Gives the tools that are offered, and each call's text, or its error after a '!'."""
    async with Client(server) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        results = [await client.call_tool(*call) for call in calls]
    return names, ["!" * result.is_error + result.content[0].text for result in results]


async def over_http(url, token, *calls):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}) as http:
        return await visit(streamable_http_client(f"{url}/mcp", http_client=http), *calls)


@pytest.mark.postgresql
def test_the_official_client_works_over_http_within_its_tokens_scopes(engine, operator, owner, live_server, client):
    engine.rule("Be brief.")
    run = engine.run_steps({"id": "pay", "tool": {"name": "refund", "args": {"order": "A-1", "amount": 4}}})
    token, text = tokens.make(operator, "editor", ["read", "runs", "proposals", "ledger"])
    case = {"title": "Say more", "argument": "Too terse.", "text": "Be full.", "evidence": [f"run:{run.pk}"]}
    calls = [
        ("list_rulings", {"loop": "test"}),
        ("get_run", {"run": run.pk}),
        ("propose", case | {"ruling": 1}),
        ("list_proposals", {"state": "pending"}),
        ("add_goal", {"key": "ship", "title": "Ship it", "done_when": "It is live"}),
        ("note_goal", {"key": "ship", "text": "Soon."}),
        ("read_ledger", {"key": "ship"}),
        ("start_run", {"loop": "test"}),
        ("stop_run", {"run": str(run.pk)}),
        ("list_runs", {"state": "halted"}),
        ("list_loops", {}),
        ("list_leads", {}),
        ("list_runs", {"limit": 0}),
        ("approve", {"pause": 1}),
    ]
    names, said = asyncio.run(over_http(live_server.url, text, *calls))
    rulings, shown, _, proposals, _, _, goal, started, _, halted, loops, leads, too_few, approving = said
    assert {name for name in names if MCP_TOOLS[name].tool.effect != "read"} == {
        *["propose", "start_run", "stop_run", "add_goal", "link_goals", "note_goal"]
    }
    assert json.loads(rulings)[0]["text"] == "Be brief." and json.loads(shown)["calls"][0]["state"] == "waiting"
    assert [(each["title"], each["run"]) for each in json.loads(proposals)] == [("Say more", None)]
    assert "Soon." in goal and json.loads(started)["state"] == "queued" and leads == "[]"
    assert [each["id"] for each in json.loads(halted)] == [str(run.pk)] and json.loads(loops)[0]["name"] == "test"
    assert too_few.startswith("!") and "limit" in too_few and approving.startswith("!There is no tool")
    assert Activity.objects.filter(did__contains="filed proposal").count() == 1

    reader = tokens.make(owner, "reader", ["read"])[1]
    names, (starting,) = asyncio.run(over_http(live_server.url, reader, ("start_run", {"loop": "test"})))
    assert "start_run" not in names and "runs scope" in starting and Run.objects.count() == 2
    tokens.revoke(operator, token)
    client.force_login(owner)
    for headers in ({}, {"Authorization": f"Bearer {text}"}):
        assert client.post("/mcp", {}, "application/json", headers=headers).status_code == 401


def test_the_official_client_works_over_stdio(console):
    server = StdioServerParameters(command=str(LOOPCOURT), args=["mcp"], env=console.env)
    adding = "add_goal", {"key": "ship", "title": "Ship 茶", "done_when": "It is live"}
    names, (_, ledger) = asyncio.run(visit(server, adding, ("read_ledger", {})))
    assert names == set(MCP_TOOLS) and json.loads(ledger)["goals"][0]["title"] == "Ship 茶"


def test_mcp_and_the_api_turn_away_the_same_requests_in_the_same_words(client, owner):
    text = tokens.make(owner, "ci", ["read"])[1]
    for status, secret, body in [(401, "", "{}"), (401, "wrong", "{}"), (413, text, " " * 3_000_000)]:
        mcp, api = (
            client.post(path, body, "application/json", headers={"Authorization": f"Bearer {secret}"})
            for path in ("/mcp", "/api/v1/runs")
        )
        assert (mcp.status_code, mcp.json()) == (status, api.json())
