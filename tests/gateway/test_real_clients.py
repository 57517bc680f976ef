"""The real Claude Code and Codex, and programs on the official packages, all unchanged, under `loopcourt exec`."""

import json
from decimal import Decimal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.conftest import PASSWORD
from tests.standins.models import calls, says
from tests.support.processes import PATIENCE, wait_until
from tests.support.real_agents import CLIENTS, PROMPT, Desk

every_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=list(CLIENTS))
both_clis = pytest.mark.parametrize("name", ["claude-code", "codex"])


@pytest.fixture
def desk(console, model, clis):
    return Desk(console, model, clis)


def run_of(desk):
    [(state, reason, cost, reserved)] = desk.console.query("SELECT state, reason, cost, reserved_usd FROM engine_run")
    assert reserved == 0
    return state, reason, Decimal(cost) / 10**9


def sign_in(tab, console):
    link = console.call("users", "link", "owner")["link"]
    url = console.ready(console.spawn("web", "--port", "0"))["url"].rstrip("/")
    tab.goto(url + urlsplit(link).path)
    for field in tab.get_by_label("New password").all():
        field.fill(PASSWORD)
    field.press("Enter")
    expect(tab.get_by_role("heading", name="Today")).to_be_visible()
    return url


@every_client
def test_a_session_is_recorded_at_its_cost_and_a_forbidden_command_is_not_run(desk, client):
    desk.rule("Nothing is deleted.", "forbid_tool", client, "rm ")
    (precious := desk.folder / "precious").touch()
    remove, count, greet = map(client.runs, ["rm precious", "expr 40000 + 2", "printf 'hel%s' lo; false"])
    desk.model.script = [
        calls(remove, count, greet, text="Let me look.", thought="Hm, so.", usage=(20_000, 300, 0, 18_000)),
        calls(count, usage=(21_000, 40, 18_000, 2000)),
        calls(remove, thought="Once more.", usage=(22_000, 500, 20_000, 0)),
    ]

    status, printed = desk.finish(desk.start(client))

    assert (status, precious.exists()) == (0, True)
    assert "Ruling 1" in printed and "Nothing is deleted." in printed
    assert "3 model calls, 2 refusals, $0.11." in printed
    assert "Nothing is deleted." in json.dumps(desk.model.requests[1])
    # 5,000 plain tokens at $3 a million, 38,000 cached at $0.30, 20,000 stored at $3.75 and 840 written at $15.
    assert run_of(desk) == ("succeeded", "", Decimal("0.114"))
    states, results = zip(*desk.entries("tool", "state, result"), strict=True)
    failed = "done" if client.tool == "shell" else "error"  # Only the CLIs report a command's status.
    assert states == ("refused", "done", failed, "done", "refused")
    assert "40002" in results[1] and "hello" in results[2]
    notes = desk.entries("note", "name, result")
    assert len(set(notes)) == len(notes)
    assert [(name, json.loads(text)) for name, text in notes if name != "instructions"] == [("user", PROMPT)]


@every_client
def test_a_command_is_approved_in_the_browser_and_runs_as_edited(desk, client, tab):
    desk.rule("Ask before deploying.", "require_approval", client, "deployed")
    desk.model.script = [calls(client.runs("echo production > deployed"), thought="Hm."), says("It is out.")]
    agent = desk.start(client)
    url = sign_in(tab, desk.console)
    wait_until(lambda: desk.console.query("SELECT id FROM engine_pause"))

    tab.goto(f"{url}/approvals/1/")
    tab.get_by_text("Edit the arguments").click()
    arguments = tab.get_by_label("Arguments, as JSON")
    arguments.fill(arguments.input_value().replace("production", "staging"))
    assert not (desk.folder / "deployed").exists()
    tab.get_by_role("button", name="Approve with these arguments").click()

    status, printed = desk.finish(agent)
    assert (status, (desk.folder / "deployed").read_text()) == (0, "staging\n")
    assert "It is out." in printed
    assert desk.entries("tool", "state, edited") == [("done", True)]


@every_client
def test_a_budget_ends_a_session_and_the_client_says_which(desk, client):
    desk.console.apply("{kind: budget, name: pocket-money, usd: 1, period: day}")
    written = []

    def write_as_much_as_is_allowed(body):
        [limit] = [value for name, value in body.items() if name.startswith("max_") and name.endswith("tokens")]
        written.append(limit)
        return calls(client.runs(f"echo {len(written)}"), usage=(100, limit))

    desk.model.respond = write_as_much_as_is_allowed

    status, printed = desk.finish(desk.start(client))

    cost = Decimal(sum(100 * 3 + tokens * 15 for tokens in written)) / 10**6
    assert run_of(desk) == ("halted", "budget", cost)
    assert 0.75 < cost <= 1
    assert status != 0
    assert any("402" in line and "pocket-money" in line for line in printed.splitlines())
    # No header stops Codex from trying a 402 again. Anthropic's runner is refused a thread at its start.
    further = {CLIENTS["codex"]: 5, CLIENTS["anthropic"]: 1}.get(client, 0)
    assert desk.requests_sent == len(written) + 1 + further


@both_clis
def test_a_cli_whose_console_is_killed_during_an_approval_gets_the_same_reply_and_pays_once(desk, name):
    client, console = CLIENTS[name], desk.console
    desk.rule("Ask before deploying.", "require_approval", client, "deployed")
    desk.model.script = [calls(client.runs("echo once >> deployed"), text="On it.", thought="Hm."), says("It is out.")]
    web = console.spawn("web", "--port", "0")
    url = console.ready(web)["url"].rstrip("/")

    with desk.start_with_a_token(client, url) as agent:
        [pause] = wait_until(lambda: console.call("pauses", "list"))
        web.kill()
        web.wait()
        console.call("pauses", "approve", pause["id"], "--digest", pause["digest"])
        console.spawn("web", "--port", urlsplit(url).port)
        assert agent.wait(PATIENCE) == 0

    assert (desk.folder / "deployed").read_text() == "once\n"
    assert (len(desk.model.requests), desk.model.refusals) == (2, [])
    assert json.dumps(desk.model.requests[-1]).count("On it.") == 1
    assert desk.entries("tool") == [(client.tool, "done")]
