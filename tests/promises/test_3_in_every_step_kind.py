"""SIGKILL inside each kind of step, nested ones too: nothing finished is done again."""

import signal
from collections import Counter

import pytest

from tests.standins.models import calls, says
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgresql

TOOLS = """
    import os, signal

    @tool(effect="read")
    def die(where: str):
        mark = Path(__file__).parent / f"died-{where}"
        if not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return where
"""
LOOPS = """
        kind: loop
        name: inner
        steps:
          - id: fix
            repeat:
              steps:
                - {id: act, tool: {name: append_log, args: {line: "attempt {{ attempt }}"}}}
              verify:
                - {id: test, when: attempt == 2, tool: {name: die, args: {where: call-repeat}}}
              check: steps.test.output
        ---
        kind: loop
        name: outer
        steps:
          - {id: began, transform: "{{ now }}"}
          - {id: log, tool: {name: append_log, args: {line: "{{ steps.began.output }}"}}}
          - {id: draft, generate: {prompt: generate}}
          - id: all
            for_each:
              items: [a, b]
              parallel: 1
              steps:
                - {id: note, tool: {name: append_log, args: {line: "item {{ item }}"}}}
                - id: last
                  branch:
                    - id: yes
                      when: item == "b"
                      steps:
                        - id: route
                          decide:
                            prompt: decide
                            branches:
                              - {id: work, steps: [{id: do, agent: {prompt: agent, tools: [append_log, die]}}]}
                              - {id: rest}
          - {id: sub, call: {loop: inner}}
          - {id: nap, wait: {webhook: never, seconds: 5}, on_error: continue}
          - {id: end, transform: "{{ steps.began.output }}"}
"""


def test_a_run_killed_inside_every_kind_of_step_does_each_thing_once(shop, model):
    shop.env["LOOPCOURT_LEASE_SECONDS"] = "1.5"
    shop.tools(TOOLS)
    shop.apply(shop.model_yaml + LOOPS)
    asked = Counter()

    def respond(body):
        step, turn = body["messages"][0]["content"].split()[0], len(body["messages"]) // 2
        asked[step, turn] += 1
        if step != "agent":
            if asked[step, turn] == 1:
                shop.processes[-1].kill()
            return says("work")
        return [calls(("append_log", {"line": "agent"})), calls(("die", {"where": "agent"})), says("Done.")][turn]

    def work_until(condition):
        def once_more():
            exits.append(shop.spawn("work", "--until-idle").wait())
            return shop.query(f"SELECT 1 FROM engine_run WHERE id = 1 AND {condition}")

        wait_until(once_more, seconds=180)

    model.respond, exits = respond, []
    shop.call("start", "outer")
    work_until("(waits_for = 'webhook' OR ended_at IS NOT NULL)")
    shop.start_workers()[0].kill()  # A waiting run has no process, so this is as near as a kill can come to it.
    work_until("ended_at IS NOT NULL")

    run = shop.call("runs", "show", "1")
    assert exits.count(-signal.SIGKILL) == 4
    assert [line for _, line in shop.effects] == [run["output"], "item a", "item b", "agent", "attempt 1", "attempt 2"]
    assert asked == {("generate", 0): 2, ("decide", 0): 2, ("agent", 0): 1, ("agent", 1): 1, ("agent", 2): 1}
    assert shop.query("SELECT count(*) FROM engine_run") == [(2,)]


def test_an_eval_that_is_killed_is_finished_by_a_worker_and_has_no_real_effect(shop, model):
    shop.apply(f"""{shop.model_yaml}
        kind: loop
        name: logger
        steps: [{{id: work, agent: {{prompt: Go, tools: [append_log]}}}}]
        ---
        kind: eval
        name: logs
        loop: logger
        repeats: 2
        cases:
          - name: once
            fixtures: [{{tool: append_log, result: First}}, {{tool: append_log, result: Second}}]
            checks: [{{equals: First}}, {{called: {{tool: append_log, times: 1}}}}]
    """)
    turns = []

    def respond(body):
        turns.append(len(body["messages"]) // 2)
        if turns == [0, 1]:
            shop.processes[-1].kill()
        return says(body["messages"][-1]["content"]) if turns[-1] else calls(("append_log", {"line": "Hi"}))

    def judged():
        shop.call("work", "--until-idle")
        return not shop.query("SELECT 1 FROM evals_result WHERE outcome = 'pending'")

    model.respond = respond
    assert shop.spawn("eval", "logs").wait() == -signal.SIGKILL
    wait_until(judged)
    assert shop.query("SELECT outcome FROM evals_result") == [("passed",)] * 2
    assert (Counter(turns), shop.effects) == ({0: 2, 1: 3}, [])
