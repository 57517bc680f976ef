import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import loopcourt_client
from loopcourt_client import Court, CourtError, Halted
from loops.cooperative import calls, lifetime
from loops.cooperative.messages import CallReport, Closing, ModelRequest, Opening, ToolRequest, Used
from loops.engine import pauses, runs, worker
from loops.engine.budget_status import budget_statuses
from loops.engine.models import Pause, Run
from rulings.base.errors import NotAllowed, Refused
from rulings.people import tokens

REFUND = ToolRequest(tool="refund", args={"order": "A-1", "amount": 40})
THINK = ModelRequest(input_tokens=1000)
RESERVATION = 1_200_000  # 1,000 tokens at $1 a million and 100 at $2, in nano-dollars.


@pytest.fixture
def run(engine, operator):
    engine.apply("{kind: loop, name: graph, cooperative: {approval: [refund]}, limits: {model_calls: 2}}")
    return lifetime.open_run(operator, Opening(loop="graph", key="first"))


@pytest.mark.postgresql
def test_an_approval_is_of_one_call_with_its_edits_and_no_worker_takes_the_run(engine, run, operator, owner, client):
    asked = [calls.ask_for_tool(operator, run, "a", REFUND) for _ in range(2)]
    pause = Pause.objects.get()
    assert {(each.answer, each.pause) for each in asked} == {("wait", str(pause.pk))}
    assert runs.get(run.pk).state == "waiting"
    client.force_login(owner)
    for page in ["/runs/", f"/runs/{run.pk}/", "/approvals/", f"/approvals/{pause.pk}/", "/loops/", "/loops/graph/"]:
        assert ">Cooperative<" in client.get(page).text, page
    with pytest.raises(Refused, match="allowed no call"):
        calls.report(operator, run, "a", CallReport())
    with pytest.raises(Refused, match="only their values"):
        pauses.approve(owner, pause, pause.digest, {"sum": 5})

    pauses.approve(owner, pause, pause.digest, {"order": "A-1", "amount": 5})
    assert worker.work_until_idle() == [] and not worker.advance(run.pk)
    with pytest.raises(IntegrityError), transaction.atomic():
        Run.objects.update(state="queued")
    with pytest.raises(Refused, match="different call"):
        calls.ask_for_tool(operator, run, "a", ToolRequest(tool="refund", args={"order": "B-2", "amount": 40}))
    first, second = (calls.ask_for_tool(operator, run, "a", REFUND) for _ in range(2))
    assert (first.answer, first.edits, first.again) == ("allowed", {"amount": 5}, False)
    assert (second.answer, second.edits, second.again) == ("allowed", {"amount": 5}, True)
    for result in ("Paid.", "Paid twice."):
        calls.report(operator, run, "a", CallReport(result=result))
    over = calls.ask_for_tool(operator, run, "a", REFUND)
    assert (over.answer, over.result) == ("over", "Paid.")
    assert calls.ask_for_tool(operator, run, "b", REFUND).answer == "wait"

    ruling = engine.rule(rule={"kind": "forbid_tool", "tool": "refund", "when": "args.amount > 100"})
    pause = Pause.objects.open().get()
    pauses.approve(owner, pause, pause.digest, {"order": "A-1", "amount": 500})
    refused = calls.ask_for_tool(operator, run, "b", REFUND)
    assert (refused.answer, refused.ruling) == ("refused", ruling.number)
    closed = lifetime.close(operator, run, Closing(output="Done."))
    assert (closed.state, closed.output, closed.tool_calls, closed.refusals) == ("succeeded", "Done.", 1, 1)
    assert client.get("/loops/graph/insights/").status_code == 200


@pytest.mark.parametrize(
    ("fields", "allowance"),
    [
        ("model: 'anthropic:claude-sonnet-5-5'", 16_000),
        ("model: 'openai:gpt-4-turbo'", 4096),
        ("model: 'openai:local', base_url: 'http://127.0.0.1/v1'", 4096),
        ("model: 'openai:local', base_url: 'http://127.0.0.1/v1', reasoning_effort: high", 16_000),
    ],
)
def test_an_agent_is_given_room_to_reason_where_its_model_is_sure_to_take_it(engine, run, operator, fields, allowance):
    engine.apply(f"{{kind: model, name: default, price: {{input: 0, output: 0}}, {fields}}}")
    assert [calls.ask_for_model(operator, run, "1", THINK).max_output_tokens for _ in range(2)] == [allowance] * 2


@pytest.mark.postgresql
def test_model_calls_are_reserved_once_and_held_to_limits_budgets_and_the_stop_switch(engine, run, operator, owner):
    engine.rule("Be brief.")
    for _ in range(2):
        assert "Be brief." in calls.ask_for_model(operator, run, "1", THINK).instructions
    for _ in range(2):
        calls.report(operator, run, "1", CallReport(result="Hm.", usage=Used(input=100, output=10)))
    calls.ask_for_model(operator, run, "2", THINK)
    calls.report(operator, run, "2", CallReport(error="429", usage=Used(input=0, output=0)))
    assert calls.ask_for_model(operator, run, "3", THINK).reason == "step_cap"
    run = runs.resume(owner, run, {"model_calls": 9})
    assert (run.state, run.model_calls, run.cost, run.reserved_usd) == ("running", 2, 120_000, 0)

    runs.stop_everything(owner)
    assert calls.ask_for_tool(operator, run, "4", ToolRequest(tool="look")).reason == "stopped"
    with pytest.raises(Refused, match="stopped everything"):
        lifetime.open_run(operator, Opening(loop="graph"))
    runs.resume_everything(owner)
    engine.apply("{kind: budget, name: tight, period: day, usd: 0.002, loops: [graph]}")
    assert calls.ask_for_model(operator, run, "5", THINK).answer == "allowed"
    assert calls.ask_for_model(operator, run, "6", THINK).answer == "wait"
    calls.report(operator, run, "5", CallReport())
    assert calls.ask_for_model(operator, run, "6", THINK).reason == "budget"


@pytest.mark.postgresql
def test_a_silent_run_halts_with_its_reservation_charged(engine, run, operator):
    engine.apply("{kind: budget, name: daily, period: day, usd: 5}")
    calls.ask_for_model(operator, run, "1", THINK)
    with time_machine.travel(timezone.now() + timedelta(minutes=9)) as clock:
        calls.ask_for_tool(operator, run, "2", ToolRequest(tool="send"))
        calls.ask_for_tool(operator, run, "3", REFUND)
        for minutes, state in [(9, "running"), (2, "halted")]:
            clock.shift(timedelta(minutes=minutes))
            worker.work_until_idle()
            lifetime.end_silent_runs()
            assert runs.get(run.pk).state == state
    run = runs.get(run.pk)
    assert (run.reason, run.cost, run.reserved_usd, run.reclaims) == ("silent", RESERVATION, 0, 0)
    assert {(each.spent.usd, each.reserved.usd) for each in budget_statuses(run.created_at)} == {(RESERVATION, 0)}
    assert not Pause.objects.open().exists()
    calls.report(operator, run, "2", CallReport(result="Sent."))
    sent = run.entries.get(name="send")
    assert (sent.state, sent.body.late) == ("unknown", {"ok": True, "value": "Sent."})
    assert lifetime.close(operator, run, Closing()).reason == "silent"


def test_an_agent_speaks_only_for_its_own_cooperative_runs(engine, run, operator, owner):
    assert lifetime.open_run(operator, Opening(loop="graph", key="first")) == run
    with pytest.raises(NotAllowed, match="opened by"):
        calls.ask_for_tool(owner, run, "a", REFUND)
    with pytest.raises(Refused, match="'graph' is cooperative"):
        runs.start(owner, "graph")
    ours = engine.run_steps({"id": "pay", "tool": {"name": "refund", "args": REFUND.args}})
    with pytest.raises(Refused, match="worked here"):
        lifetime.close(owner, ours, Closing())
    with pytest.raises(Refused, match="runs here"):
        lifetime.open_run(owner, Opening(loop="test"))


def test_the_client_guards_functions_through_a_real_server(engine, run, operator, owner, live_server, monkeypatch):
    court, made = Court(live_server.url, tokens.make(operator, "graph", ["outside"])[1], ask_every=0.01), []
    engine.rule(rule={"kind": "forbid_tool", "tool": "refund", "when": "args.amount > 100"})

    def a_person_decides(seconds):
        if seconds == court.ask_every and (pause := Pause.objects.open().first()):
            pauses.approve(owner, pause, pause.digest, pause.args | {"amount": 5})

    @court.tool
    def refund(order, currency="USD", **more):
        made.append((order, currency, more))
        return float("nan")

    @court.tool(effect="read")
    async def look():
        raise KeyError("gone")

    monkeypatch.setattr(loopcourt_client.time, "sleep", a_person_decides)
    with pytest.raises(Halted, match="stopped it"), court.run("graph") as opened:
        with court.model(input_tokens=500) as call:
            call.usage = {"input": 100, "output": 10}
        with pytest.raises(loopcourt_client.Refused) as refusal:
            refund("A-1", amount=500)
        refund("A-1", amount=40)
        with pytest.raises(KeyError):
            asyncio.run(look())
        runs.stop(owner, runs.get(opened.id))
        refund("A-1", amount=1)
    assert (refusal.value.ruling, made) == (1, [("A-1", "USD", {"amount": 5})])
    ended = runs.get(opened.id)
    assert [entry.state for entry in ended.entries.all()] == ["done", "refused", "done", "error"]
    assert (ended.reason, ended.cost) == ("stopped", 120_000)
    with pytest.raises(CourtError, match="No run is open"):
        refund("A-1", amount=1)
    with pytest.raises(CourtError, match="outside scope"):
        Court(live_server.url, tokens.make(operator, "reader", ["read"])[1]).post("runs", loop="graph")


@pytest.mark.slow
def test_the_client_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-I", "-S", loopcourt_client.__file__], check=True)


@pytest.mark.parametrize("trigger", ["schedule: {cron: '0 6 * * *'}", "webhook: true"])
def test_a_cooperative_loop_cannot_be_given_a_trigger(engine, trigger):
    with pytest.raises(Refused, match="its own runs"):
        engine.apply(f"{{kind: loop, name: graph, cooperative: {{}}, {trigger}}}")


@pytest.mark.postgresql
def test_racing_requests_open_one_run_use_an_approval_once_and_pass_no_budget(engine, run, operator, owner):
    def race(request):
        def one(number):
            try:
                return request(number)
            finally:
                connection.close()

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(one, range(4)))

    assert len({each.pk for each in race(lambda _: lifetime.open_run(operator, Opening(loop="graph", key="k")))}) == 1
    race(lambda _: calls.ask_for_tool(operator, run, "a", REFUND))
    pause = Pause.objects.get()
    pauses.approve(owner, pause, pause.digest)
    answers = race(lambda _: calls.ask_for_tool(operator, run, "a", REFUND))
    assert sorted(each.again for each in answers) == [False, True, True, True]

    engine.apply("{kind: budget, name: tight, period: day, usd: 0.002}")
    rivals = [lifetime.open_run(operator, Opening(loop="graph")) for _ in range(4)]
    answers = [each.answer for each in race(lambda number: calls.ask_for_model(operator, rivals[number], "m", THINK))]
    assert sorted(answers) == ["allowed", "wait", "wait", "wait"]
    winner = rivals[answers.index("allowed")]
    race(lambda _: calls.report(operator, winner, "m", CallReport(usage=Used(input=100, output=10))))
    assert (runs.get(winner.pk).cost, runs.get(winner.pk).reserved_usd) == (120_000, 0)


def test_a_call_whose_report_is_turned_down_keeps_its_result(engine, run, operator, live_server, caplog):
    token, text = tokens.make(operator, "agent", ["outside"])
    court = Court(live_server.url, text)

    @court.tool
    def pay():
        tokens.revoke(operator, token)
        return "Paid."

    with pytest.raises(CourtError, match="401"), court.run("graph") as opened:
        opened.output = pay()
    assert (opened.output, "not reported" in caplog.text) == ("Paid.", True)


def test_asking_for_a_model_reads_no_definition_that_is_cached(run, operator):
    with CaptureQueriesContext(connection) as queries:
        assert calls.ask_for_model(operator, run, "a", THINK).answer == "allowed"
    assert not [query for query in queries if 'FROM "engine_definition"' in query["sql"]]
    with pytest.raises(Refused, match="defualt"):
        calls.ask_for_model(operator, run, "b", ModelRequest(model="defualt", input_tokens=1))
