"""Every run ends, by success or for a named reason, or visibly waits."""

import time

import pytest

from tests.standins.models import calls, fails, says
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgresql


def test_a_run_outlasts_a_20_second_outage_and_is_seen_to_wait(shop, model):
    shop.apply(shop.model_yaml + "\n        {kind: loop, name: hello, steps: [{id: say, generate: {prompt: Hi}}]}")
    asked_at = []

    def respond(body):
        asked_at.append(time.monotonic())
        return fails(503, retry_after=4) if asked_at[-1] - asked_at[0] < 20 else says("Back.")

    model.respond = respond
    shop.start_workers()
    run = shop.call("start", "hello")
    waiting = "SELECT waits_for, lease_until FROM engine_run WHERE state = 'waiting'"
    assert wait_until(lambda: shop.query(waiting)) == [("provider", None)]
    run = shop.wait_for_run(run, "succeeded", "failed", "halted")
    assert (run["output"], run["model_calls"], run["cost_usd"]) == ("Back.", 1, "0.00014")
    assert len(asked_at) <= 6


def test_a_tool_that_kills_every_worker_fails_its_run_in_the_end(shop):
    shop.env["LOOPCOURT_LEASE_SECONDS"] = "0.5"
    shop.tools("@tool(effect='read')\ndef poison():\n    import os\n    happened('tried')\n    os._exit(9)")
    shop.apply("{kind: loop, name: doomed, steps: [{id: a, tool: {name: poison}}]}")
    run = shop.call("start", "doomed")
    wait_until(lambda: shop.spawn("work", "--until-idle").wait() == 0 and len(shop.effects) == 3)
    wait_until(lambda: shop.call("work", "--until-idle") == [] and shop.query("SELECT ended_at FROM engine_run")[0][0])
    run = shop.call("runs", "show", run["id"])
    assert (run["state"], len(shop.effects)) == ("failed", 3)
    assert shop.query("SELECT reclaims FROM engine_run") == [(3,)]


def test_a_stop_outlives_the_worker_that_was_asked(shop):
    shop.tools("@tool(timeout=600)\ndef deaf():\n    import time\n    happened('began')\n    time.sleep(600)")
    shop.apply("{kind: loop, name: slow, steps: [{id: a, tool: {name: deaf}}]}")
    worker = shop.spawn("run", "slow")
    wait_until(lambda: shop.effects)
    asked = shop.call("runs", "stop", "1")
    assert (asked["state"], asked["stopping"]) == ("running", True)
    worker.kill()
    shop.start_workers()
    assert shop.wait_for_run(asked, "halted")["reason"] == "stopped"
    shop.call("runs", "resume", "1")
    assert shop.wait_for_run(asked, "waiting")["pauses"][0]["kind"] == "uncertain"
    assert shop.effects == [("began",)]


def test_an_agent_that_will_not_finish_is_halted_at_its_limit_of_calls(shop, model):
    shop.apply(f"""{shop.model_yaml}
        kind: loop
        name: restless
        limits: {{model_calls: 2}}
        steps: [{{id: work, agent: {{prompt: Go, tools: [echo]}}}}]
    """)
    model.script = [calls(("echo", {"value": number})) for number in range(10)]
    run = shop.call("run", "restless", status=None)
    assert (run["state"], run["reason"], run["tool_calls"]) == ("halted", "step_cap", 2)


def test_a_run_that_has_used_its_time_is_halted_before_its_next_call(shop):
    shop.tools("@tool\ndef dawdle():\n    import time\n    time.sleep(0.7)")
    shop.apply("""
        kind: loop
        name: slow
        limits: {minutes: 0.01}
        steps: [{id: a, tool: {name: dawdle}}, {id: b, tool: {name: append_log, args: {line: late}}}]
    """)
    run = shop.call("run", "slow", status=None)
    assert (run["state"], run["reason"], shop.effects) == ("halted", "time_cap", [])
