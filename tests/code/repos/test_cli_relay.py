"""Coding CLIs behind the relay, in the real sandbox: Claude Code, Codex, and a command that uses the relay."""

import json
import shlex
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.db.models import F
from django.utils import timezone

from loops.budgets.models import Spend
from loops.code.ledger import editing
from loops.code.ledger.models import Node
from loops.code.repos import cli_relay
from loops.code.repos.models import Attempt, Item
from loops.engine import pauses, runs, worker
from loops.engine.models import Entry, Pause, Run
from loops.evals import cases
from loops.traces.insights import read_traces
from tests.code.repos.sample import FIX, an_item
from tests.standins.models import calls, fails, says
from tests.support.clis import INSTALLED
from tests.support.gateway import eventually
from tests.support.processes import wait_until

PYTHON = Path(sys.executable).resolve()
KEY = "the-providers-own-key"
SHELLS = {"claude-code": ("Bash", "command"), "codex": ("exec_command", "cmd")}
TURN = 140_000  # The nano-dollars of one reply of the stand-in, at $1 in and $2 out.
CLI = {"id": "cli", "tool": {"name": "coding_cli", "args": {"prompt": "Mend it."}}}
WORK = {"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": [CLI]}}

# The least of a coding CLI. It runs the model's calls until there are none, and gives up at the first error.
CLIENT = """
import http.client, json, os, subprocess, sys
host, _, path = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
said = [{"role": "user", "content": sys.stdin.read()}]
while True:
    line, key = http.client.HTTPConnection(host), {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    line.request("POST", f"/{path}/chat/completions", json.dumps({"model": sys.argv[1], "messages": said}), key)
    said.append(reply := json.load(line.getresponse())["choices"][0]["message"])
    if not reply.get("tool_calls"):
        sys.exit(print(json.dumps({"result": reply["content"], "total_cost_usd": 1})))
    for call in reply["tool_calls"]:
        ran = subprocess.getoutput(json.loads(call["function"]["arguments"])["run"])
        said.append({"role": "tool", "tool_call_id": call["id"], "content": ran})
"""


def runs_command(command):
    return calls(("sh", {"run": command}))


def a_command(repository, model="default", **fields):
    command = shlex.join([str(PYTHON), "-ISc", CLIENT, model])
    more = {"worker": {"command": command, **fields}, "sandbox": {"read": [str(PYTHON.parents[1])]}}
    return repository.definition("\n".join(f"{name}: {json.dumps(value)}" for name, value in more.items()))


@pytest.fixture
def command(engine, repository):
    """Give the repository the command as its worker."""
    engine.apply(a_command(repository))
    an_item()


@pytest.fixture
def in_background():
    def work(do, *args, **kwargs):
        try:
            return do(*args, **kwargs)
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        yield lambda *args, **kwargs: pool.submit(work, *args, **kwargs)


def a_preset(repository, clis, server, preset, **fields):
    given = {"preset": preset, "base_url": server.url, "key_env": "WORKER_KEY", **fields}
    server.key = KEY
    return repository.definition(f"worker: {json.dumps(given)}\nsandbox: {{read: [{clis.unconfined}, {INSTALLED}]}}")


def spent():
    rows = Spend.objects.all()
    return sum(row.usd for row in rows), sum(row.reserved_usd for row in rows)


def attempts():
    return Item.objects.get().attempts


def make_due():
    Entry.objects.exclude(retry_at=None).update(retry_at=timezone.now())
    Run.objects.exclude(wake_at=None).update(wake_at=timezone.now())


@pytest.mark.parametrize("preset", SHELLS)
def test_a_real_cli_works_under_rulings_and_approvals_and_never_has_the_key(
    engine, repository, clis, monkeypatch, in_background, preset
):
    monkeypatch.setenv("WORKER_KEY", KEY)
    engine.apply(a_preset(repository, clis, engine.model, preset))
    an_item()
    tool, argument = SHELLS[preset]
    engine.rule(rule={"kind": "require_approval", "tool": tool, "when": f"'draft' in args.{argument}"})
    engine.rule("No notes.", rule={"kind": "forbid_tool", "tool": tool, "when": f"'notes' in args.{argument}"})
    port = engine.model.url.split(":")[2].removesuffix("/v1")
    look = f"env >seen; bash -c ': </dev/tcp/127.0.0.1/{port}' && touch reached"
    commands = [look, "touch draft", "touch notes"]
    engine.model.script = [calls((tool, {argument: each})) for each in commands]

    working = in_background(engine.run_steps, WORK)
    pause = eventually(Pause.objects.open().first, 60)
    pauses.approve(engine.owner, pause, pause.digest, {argument: FIX})
    run = working.result()

    assert (run.output["files"], engine.model.refusals) == (["calc.sh", "seen"], [])
    assert "No notes." in run.output["said"]["output"]
    patch = bytes(Attempt.objects.get().patch).decode()
    assert "OPENAI_API_KEY=lcr_" in patch and KEY not in patch
    assert list(run.entries.filter(name=tool).values_list("state", flat=True)) == ["error", "done", "refused"]
    turns = run.entries.filter(kind="model", state="done", unconfirmed=False)
    assert spent() == (run.cost, 0) == (3 * turns[0].cost, 0)
    assert (run.output["said"]["cost_usd"], run.unknown_costs) == (str(run.cost / 1e9), 0)
    assert run.cost and (run.model_calls, run.counted_calls, run.refusals) == (3, 0, 1)
    assert "JavaScript" not in json.dumps(engine.model.requests[0])  # Codex's code mode would hide its commands.


@pytest.mark.parametrize(("preset", "name"), [("claude-code", "sonnet"), ("codex", "gpt-6-luna")])
def test_a_cap_ends_a_real_cli_under_loopcourt_run_with_no_web_process(console, repository, clis, model, preset, name):
    console.env["WORKER_KEY"] = KEY
    console.apply(a_preset(repository, clis, model, preset, model=name, price={"input": 1, "output": 2}))
    begin = {"id": "item", "tool": {"name": "begin_repair", "args": {"repo": "calc", "item": "task:add", "task": "x"}}}
    console.apply(json.dumps({"kind": "loop", "name": "mend", "limits": {"usd": 0.1}, "steps": [begin, WORK]}))
    tool, argument = SHELLS[preset]
    model.script = [calls((tool, {argument: FIX}), usage=(95_000, 500)), says("Never asked for.")]

    run = console.call("run", "mend", status=3)

    assert (run["reason"], run["cost_usd"], len(model.requests)) == ("cost_cap", "0.096", 1)
    assert b"+add()" in bytes(console.query("SELECT patch FROM repos_attempt")[0][0])


def test_a_real_cli_whose_key_is_refused_uses_up_no_attempt(engine, repository, clis, monkeypatch):
    monkeypatch.setenv("WORKER_KEY", "a-key-that-has-expired")
    engine.apply(a_preset(repository, clis, engine.model, "claude-code"))
    an_item()

    run = engine.run_steps(WORK | {"on_error": "continue"})

    assert (run.state, attempts(), run.cost, run.unknown_costs) == ("failed", 0, 0, 0)
    assert "HTTP 401" in run.detail and "WORKER_KEY" in run.detail


@pytest.mark.postgresql
def test_a_resume_goes_on_from_the_files_that_a_cap_left_and_nothing_is_counted_twice(engine, command):
    engine.model.script = [runs_command(FIX), runs_command("touch more"), says("Mended.")]
    engine.model.script[0].usage = (9000, 20)

    halted = engine.run_steps(WORK, limits={"usd": 0.01})
    assert (halted.reason, halted.cost, halted.next_call_usd > 0) == ("cost_cap", 9_040_000, True)
    run = engine.resume(halted, usd=1)

    assert (run.output["files"], attempts(), Pause.objects.count()) == (["calc.sh", "more"], 1, 0)
    assert spent() == (run.cost, 0) == (9_040_000 + 2 * TURN, 0)  # Not the dollar that it reported.
    assert run.output["said"] == {"exit_code": 0, "output": "Mended.", "cost_usd": "0.00932"}


@pytest.mark.postgresql
@pytest.mark.parametrize("ending", ["stop", "timeout"])
def test_a_reply_that_is_cut_stays_charged_at_its_reservation(engine, repository, in_background, ending):
    engine.apply(a_command(repository, seconds=2 if ending == "timeout" else 60))
    an_item()
    over = threading.Event()
    engine.model.respond = lambda body: over.wait(60) and says("Too late.")

    working = in_background(engine.run_steps, WORK)
    if ending == "stop":
        eventually(lambda: engine.model.requests)
        runs.stop(engine.owner, Run.objects.get())
    run = working.result()
    over.set()

    turn = run.entries.get(kind="model")
    assert (turn.state, spent()) == ("unknown", (turn.reserved_usd, 0)) and run.cost == turn.reserved_usd > 0
    assert (run.reason or run.output["said"]["exit_code"]) == {"stop": "stopped", "timeout": 124}[ending]
    assert not run.pauses.exists()


@pytest.mark.postgresql
def test_a_killed_worker_leaves_the_reserved_cost_once(console, repository, model):
    console.env["LOOPCOURT_LEASE_SECONDS"] = "2"
    priced = {"kind": "model", "name": "default", "model": "openai:x", "price": {"input": 1, "output": 2}}
    console.apply(json.dumps(priced | {"base_url": model.url}))
    console.apply(a_command(repository))
    begin = {"id": "item", "tool": {"name": "begin_repair", "args": {"repo": "calc", "item": "task:add", "task": "x"}}}
    console.apply(json.dumps({"kind": "loop", "name": "mend", "steps": [begin, WORK]}))
    over = threading.Event()
    model.respond = lambda body: over.wait(60) and says("Too late.")
    process = console.spawn("run", "mend")
    wait_until(lambda: model.requests)

    process.kill()
    [run] = wait_until(lambda: console.call("work", "--until-idle"))
    over.set()

    [(reserved,)] = console.query("SELECT reserved_usd FROM engine_entry WHERE kind = 'model'")
    assert console.query("SELECT cost, reserved_usd FROM engine_run") == [(reserved, 0)] and reserved
    assert console.query("SELECT sum(usd), sum(reserved_usd) FROM budgets_spend") == [(reserved, 0)]
    assert [(pause["kind"], pause["tool"]) for pause in run["pauses"]] == [("uncertain", "coding_cli")]


@pytest.mark.postgresql
def test_a_worker_that_lost_the_run_gets_no_call_through_and_leaves_no_approval_open(engine, command, in_background):
    engine.rule(rule={"kind": "require_approval", "tool": "sh"})
    engine.model.script = [runs_command(FIX), says("Never asked for.")]
    working = in_background(engine.run_steps, WORK)
    eventually(Pause.objects.open().first)

    def take_back():
        Run.objects.update(lease_until=timezone.now() - timedelta(minutes=1))
        worker.reclaim_expired()
        return Run.objects.get().reclaims

    eventually(take_back)
    working.result()

    assert not Pause.objects.open().filter(tool="sh").exists()
    assert (len(engine.model.requests), bytes(Attempt.objects.get().patch), spent()) == (1, b"", (TURN, 0))


def test_the_key_opens_nothing_once_its_run_has_another_epoch(engine, command):
    def respond(body):
        Run.objects.update(epoch=F("epoch") + 1)
        connection.close()
        return runs_command(FIX)

    engine.model.respond = respond
    engine.run_steps(WORK)

    assert (len(engine.model.requests), Entry.objects.filter(name="sh").count(), spent()) == (1, 0, (TURN, 0))


def test_a_command_with_any_other_key_is_turned_away(engine, repository):
    engine.apply(a_command(repository).replace('{"command": "', '{"command": "OPENAI_API_KEY=lcr_guess '))
    an_item()

    assert (engine.run_steps(WORK).output["said"]["exit_code"], engine.model.requests) == (1, [])


def test_a_presets_key_goes_to_no_other_provider(engine, repository, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKER_KEY", KEY)
    (claude := tmp_path / "bin" / "claude").parent.mkdir()
    claude.write_text(f"#!/bin/sh\n{shlex.join([str(PYTHON), '-ISc', CLIENT, 'default'])}")
    claude.chmod(0o755)
    given = json.dumps({"preset": "claude-code", "base_url": engine.model.url, "key_env": "WORKER_KEY"})
    engine.apply(repository.definition(f"worker: {given}\nsandbox: {{read: [{claude.parent}, {PYTHON.parents[1]}]}}"))
    an_item()

    assert ("only 'anthropic:' models" in engine.run_steps(WORK).detail, engine.model.requests) == (True, [])


def test_a_ruling_that_delays_a_call_for_hours_ends_the_cli_and_has_the_run_wait(engine, command):
    later = timezone.now() + timedelta(hours=3)
    engine.rule(rule={"kind": "active_hours", "tool": "sh", "from": f"{later:%H}:00", "to": f"{later:%H}:30"})
    engine.model.script = [runs_command(FIX)]

    run = engine.run_steps(WORK)

    assert (run.state, run.waits_for, len(engine.model.requests)) == ("waiting", "time", 1)


def test_waiting_for_a_person_uses_up_neither_the_workers_time_nor_the_runs(engine, repository, in_background):
    engine.apply(a_command(repository, seconds=3))
    an_item()
    engine.rule(rule={"kind": "require_approval", "tool": "sh"})
    engine.model.script = [runs_command(FIX), says("Mended.")]
    working = in_background(engine.run_steps, WORK)
    pause = eventually(Pause.objects.open().first)

    time.sleep(3)
    pauses.approve(engine.owner, pause, pause.digest)
    run = working.result()

    assert (run.output["said"]["exit_code"], run.output["files"]) == (0, ["calc.sh"])
    assert run.worked_seconds < (run.ended_at - run.created_at).total_seconds() - 2.5


def test_a_cli_that_nobody_answers_gives_its_thread_back(engine, command, monkeypatch):
    monkeypatch.setattr(cli_relay, "LONGEST_WAIT", 0)
    engine.rule(rule={"kind": "require_approval", "tool": "sh"})
    engine.model.script = [runs_command(FIX)]

    run = engine.run_steps(WORK)

    assert (run.reason, run.pauses.open().count()) == ("unanswered", 0)


def test_an_outage_is_waited_out_in_the_same_attempt_and_fails_the_run_after_an_hour(engine, command):
    engine.model.script = [runs_command(FIX), fails(529), fails(503), says("Mended.")]

    waiting = engine.run_steps(WORK)
    assert (waiting.state, waiting.waits_for, "HTTP 529" in waiting.detail) == ("waiting", "provider", True)
    Entry.objects.exclude(outage_since=None).update(outage_since=timezone.now() - timedelta(hours=1))
    make_due()
    failed = engine.settle(waiting)
    assert (failed.state, "an hour" in failed.detail, attempts()) == ("failed", True, 0)
    run = engine.resume(failed)

    assert (run.output["files"], attempts(), run.cost) == (["calc.sh"], 1, 2 * TURN)


def test_an_account_out_of_credit_is_no_outage_and_no_try_at_a_goal(engine, command):
    engine.apply(json.dumps({"kind": "loop", "name": "mend", "steps": [WORK]}))
    editing.add(engine.owner, "ship", "Ship it", loop="mend")
    editing.add(engine.owner, "proof", "It works", verifies="ship")
    engine.model.script = [*[fails(429, code="insufficient_quota")] * 2, runs_command(FIX), says("Mended.")]

    def counts(run):
        return run.state, Node.objects.get(key="ship").tries, attempts()

    run = engine.run_steps({"id": "next", "next_goal": {}})
    assert counts(run) == counts(engine.resume(run)) == ("failed", 0, 0)
    assert counts(engine.resume(run)) == ("succeeded", 1, 1)


def test_a_model_with_no_price_halts_the_run_until_the_worker_has_one(engine, repository, monkeypatch):
    monkeypatch.setattr("loops.providers.spec.OPENAI_URL", engine.model.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    engine.model.key, engine.model.script = KEY, [says("Done.")]
    engine.apply(a_command(repository, "brand-new"))
    an_item()

    halted = engine.run_steps(WORK)
    assert (halted.reason, attempts(), engine.model.requests) == ("unpriced_model", 0, [])
    assert "brand-new" in halted.detail and "worker a `price`" in halted.detail
    engine.apply(a_command(repository, "brand-new", price={"input": 1, "output": 2}))

    assert engine.resume(halted).cost == TURN


def test_to_checks_cases_and_insights_a_cli_is_one_call_with_all_that_it_spent(engine, command, client):
    engine.model.script = [runs_command(FIX), says("Mended.")]
    checks = [{"at_most": {"tool_calls": 1, "model_calls": 0}}, {"at_most": {"usd": 0.0002}, "say": "Too dear."}]

    run = engine.run_steps({"id": "try", "repeat": {"attempts": 1, "steps": [WORK], "check": checks}})

    assert run.entries.get(name="check").body.result["feedback"] == "Too dear."
    assert [fixture["tool"] for fixture in cases.from_run(run)["fixtures"]] == ["coding_cli"]
    assert len(read_traces(Run.objects.all())[0].calls) == 1
    client.force_login(engine.owner)
    assert "sed -i" in client.get(run.get_absolute_url()).text
