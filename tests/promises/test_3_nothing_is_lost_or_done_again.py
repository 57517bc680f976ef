"""Kill any process at any moment: nothing finished is lost or done again."""

import signal
import threading

import pytest

from tests.standins.models import calls, says
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgresql

GATED = """
    import time
    from loops.tools import Call

    @tool(effect="{effect}", timeout=600)
    def charge(call: Call):
        happened("charge", call.key)
        while not (Path(__file__).parent / "go").exists():
            time.sleep(0.02)
        return "receipt 7"
"""
LOOP = """
        kind: loop
        name: pay
        steps:
          - {id: before, tool: {name: append_log, args: {line: before}}}
          - {id: pay, tool: {name: charge}}
          - {id: after, tool: {name: append_log, args: {line: "{{ steps.pay.output }}"}}}
"""


def start_and_wait_in_the_tool(shop, effect):
    shop.tools(GATED.format(effect=effect))
    shop.apply(LOOP)
    worker = shop.spawn("run", "pay")
    wait_until(lambda: len(shop.effects) == 2)
    return worker, {"id": "1"}


def let_it_return(shop):
    (shop.home / "tools" / "go").touch()


def names(effects):
    return [effect[0] if effect[0] == "charge" else effect[1] for effect in effects]


def test_a_once_call_killed_half_way_is_asked_about_and_never_repeated(shop):
    worker, run = start_and_wait_in_the_tool(shop, "once")
    worker.kill()
    let_it_return(shop)
    shop.start_workers()
    (pause,) = shop.wait_for_run(run, "waiting")["pauses"]
    assert (pause["kind"], names(shop.effects)) == ("uncertain", ["before", "charge"])
    shop.call("pauses", "answer", pause["id"], "Yes: receipt 7, from the bank's page")
    shop.wait_for_run(run, "succeeded")
    assert names(shop.effects) == ["before", "charge", "receipt 7, from the bank's page"]


def test_an_idempotent_call_killed_half_way_is_repeated_with_the_same_key(shop):
    worker, run = start_and_wait_in_the_tool(shop, "idempotent")
    worker.kill()
    let_it_return(shop)
    shop.start_workers()
    shop.wait_for_run(run, "succeeded")
    assert names(shop.effects) == ["before", "charge", "charge", "receipt 7"]
    assert shop.effects[1] == shop.effects[2]


def test_a_tool_slower_than_its_lease_is_left_to_finish(shop):
    worker, _ = start_and_wait_in_the_tool(shop, "once")
    shop.start_workers()
    renewals = set()
    wait_until(lambda: renewals.update(shop.query("SELECT lease_until FROM engine_run")) or len(renewals) > 6)
    let_it_return(shop)
    assert shop.finish(worker)["output"] == "receipt 7"
    assert (names(shop.effects), shop.query("SELECT epoch FROM engine_run")) == (
        ["before", "charge", "receipt 7"],
        [(1,)],
    )


def test_a_worker_frozen_past_its_lease_only_reports_its_late_result(shop):
    shop.env["LOOPCOURT_LEASE_SECONDS"] = "4"
    worker, run = start_and_wait_in_the_tool(shop, "once")
    claimed = shop.query("SELECT lease_until FROM engine_run")
    wait_until(lambda: shop.query("SELECT lease_until FROM engine_run") != claimed)
    worker.send_signal(signal.SIGSTOP)  # Just after a renewal, so that it holds no lock.
    shop.start_workers()
    (pause,) = shop.wait_for_run(run, "waiting")["pauses"]
    let_it_return(shop)
    worker.send_signal(signal.SIGCONT)
    assert shop.finish(worker, status=4)["state"] == "waiting"
    assert names(shop.effects) == ["before", "charge"]
    shop.call("pauses", "approve", pause["id"], "--digest", pause["digest"])
    assert shop.wait_for_run(run, "succeeded")["output"] == "receipt 7"


def test_a_kill_during_a_model_call_repeats_that_call_alone_and_charges_for_it(shop, model):
    shop.apply(f"""{shop.model_yaml}
        {{kind: loop, name: chat, steps: [{{id: work, agent: {{prompt: Go, tools: [append_log]}}}}]}}
    """)
    killed = threading.Event()

    def respond(body):
        if len(body["messages"]) == 1:
            return calls(("append_log", {"line": "once"}))
        killed.wait(60)
        return says("Done.")

    model.respond = respond
    shop.forked = False  # The whole way once: a cold start, and the SDK imported while a short lease is held.
    worker = shop.spawn("run", "chat")
    wait_until(lambda: len(model.requests) == 2)
    worker.kill()
    killed.set()
    shop.forked = True
    shop.start_workers()
    run = shop.wait_for_run({"id": "1"}, "succeeded")
    assert (shop.effects, len(model.requests), model.requests[1]) == ([("log", "once")], 3, model.requests[2])
    ((lost,),) = shop.query("SELECT cost FROM engine_entry WHERE unconfirmed")
    assert round(float(run["cost_usd"]) * 10**9) == lost + 2 * 140_000
