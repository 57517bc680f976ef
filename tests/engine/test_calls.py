"""One loop calling another."""

import json

import pytest
from django.utils import timezone

from loops.engine import leases, runs, transitions, worker
from loops.engine.budget_status import budget_statuses
from loops.engine.models import Pause, Run
from rulings import notices
from rulings.base.documents import Invalid
from rulings.base.errors import Refused
from tests.standins.models import says

pytestmark = pytest.mark.postgresql

SAY = {"id": "say", "generate": {"prompt": "Hi"}}
ASK = {"id": "ask", "tool": {"name": "append_log", "args": {"line": "asked"}, "approval": True}}


def define(engine, name, *steps, **fields):
    engine.apply(json.dumps({"kind": "loop", "name": name, "steps": steps, **fields}))
    engine.model.respond = lambda body: says("Hi.")


def call(loop, id="sub", given=None, **more):
    return {"id": id, "call": {"loop": loop, "input": given or {}}, **more}


def ends():
    return [(run.loop.name, run.reason or run.state) for run in Run.objects.order_by("pk")]


def test_a_child_gives_its_output_and_its_spend_counts_for_every_caller_and_their_budgets(engine):
    define(engine, "inner", SAY, {"id": "out", "transform": "{{ input.n + 1 }}"})
    define(engine, "middle", call("inner", given="{{ input }}"))
    define(engine, "outer", call("middle", given={"n": 1}))
    engine.apply("{kind: budget, name: outers, usd: 1, loops: [outer]}")
    assert engine.run("outer").output == 2
    assert [(run.cost, run.model_calls) for run in Run.objects.all()] == [(140_000, 1)] * 3
    assert budget_statuses(timezone.now())[0].spent.usd == 140_000


@pytest.mark.parametrize(("limit", "reason"), [({"model_calls": 1}, "step_cap"), ({"usd": 0.0014}, "cost_cap")])
def test_a_child_cannot_pass_its_parents_caps_and_goes_on_when_they_are_raised(engine, limit, reason):
    define(engine, "inner", SAY, {**SAY, "id": "again"})
    run = engine.run_steps(call("inner", on_error="continue"), limits=limit)
    assert (ends(), len(engine.model.requests)) == ([("test", reason), ("inner", reason)], 1)
    assert [notice.count for notice in notices.current() if notice.topic == "halt"] == [1]
    assert engine.resume(run, model_calls=9, usd=1).state == "succeeded"
    assert (Run.objects.count(), len(engine.model.requests)) == (2, 2)


@pytest.mark.parametrize("resumed", ["test", "inner"])
def test_resuming_either_run_raises_the_limit_that_was_reached_and_goes_on_with_both(engine, resumed):
    define(engine, "inner", SAY, limits={"model_calls": 0})
    engine.run_steps(call("inner"))
    engine.resume(Run.objects.get(loop__name=resumed), model_calls=1)
    assert ends() == [("test", "succeeded"), ("inner", "succeeded")]


def test_a_parent_may_go_on_past_a_childs_failure_and_the_child_then_stays_ended(engine):
    define(engine, "inner", {"id": "bad", "transform": "{{ input.missing }}"})
    run = engine.run_steps(call("inner", on_error="continue"), {"id": "why", "transform": "{{ steps.sub.error }}"})
    assert "no key 'missing'" in run.output
    with pytest.raises(Refused, match="is succeeded"):
        engine.resume(run.children.get())


def test_a_stop_reaches_every_descendant_and_so_does_a_resume(engine):
    define(engine, "inner", ASK)
    define(engine, "middle", call("inner"))
    run = engine.run_steps(call("middle"))
    assert (run.waits_for, run.pauses.count()) == ("child", 0)
    runs.stop(engine.owner, run)
    assert ([end for _, end in ends()], Pause.objects.open().count()) == (["stopped"] * 3, 0)
    engine.resume(run)
    engine.approve(Run.objects.get(loop__name="inner"))
    assert ([end for _, end in ends()], engine.effects) == (["succeeded"] * 3, [("log", "asked")])


def test_stopping_a_child_halts_its_parent(engine):
    define(engine, "inner", ASK)
    run = engine.run_steps(call("inner"))
    runs.stop(engine.owner, run.children.get())
    assert engine.settle(run).reason == "stopped"


def test_a_child_that_fails_after_everything_was_resumed_is_not_tried_again_unasked(engine):
    engine.tools("@tool(approval=True)\ndef breaks():\n    happened('tried')\n    raise ValueError")
    define(engine, "inner", {"id": "bad", "tool": {"name": "breaks"}})
    run = engine.run_steps(call("inner"))
    runs.stop_everything(engine.owner)
    engine.approve(run.children.get())
    assert [end for _, end in ends()] == ["stopped"] * 2
    runs.resume_everything(engine.owner)
    assert (engine.settle(run).state, engine.effects, Pause.objects.open().count()) == ("failed", [("tried",)], 0)


def test_a_parent_that_gives_up_leaves_no_child_running(engine):
    define(engine, "inner", ASK)
    steps = [{"id": "half", "transform": "{{ 1 // item }}"}, call("inner")]
    engine.run_steps({"id": "all", "for_each": {"items": [1, 0], "parallel": 1, "steps": steps}})
    assert ends() == [("test", "failed"), ("inner", "stopped")]


def test_a_loop_cannot_escape_a_ruling_by_calling_another(engine):
    define(engine, "inner", ASK)
    engine.rule(rule={"kind": "forbid_tool", "tool": "append_log"}, loops=["test"])
    assert engine.run_steps(call("inner")).cause == "ruling:1"
    which = {"id": "which", "transform": "{{ steps.sub.ruling }}"}
    assert engine.run_steps(call("inner", on_error="continue"), which).output == 1


def test_apply_refuses_a_cycle_through_stored_loops(engine):
    define(engine, "a", SAY)
    define(engine, "b", {"id": "all", "for_each": {"items": [1], "steps": [call("a")]}})
    define(engine, "c", call("b"))
    with pytest.raises(Invalid, match="a calls c calls b calls a"):
        define(engine, "a", call("c"))


def test_resuming_everything_does_not_revive_the_child_of_a_run_that_was_stopped_meanwhile(engine):
    define(engine, "inner", {"id": "log", "tool": {"name": "append_log", "args": {"line": "escaped"}}})
    define(engine, "outer", call("inner"))
    run = runs.start(engine.owner, "outer")
    worker.advance(run.pk)
    runs.stop_everything(engine.owner)
    runs.stop(engine.owner, run)
    assert runs.resume_everything(engine.owner) == 0
    engine.settle(run)
    assert ([end for _, end in ends()], engine.effects) == (["stopped"] * 2, [])


def test_a_child_that_worked_on_through_a_stop_of_everything_and_then_fails_is_not_tried_again(engine):
    engine.tools("@tool\ndef breaks():\n    happened('tried')\n    raise ValueError")
    define(engine, "inner", {"id": "bad", "tool": {"name": "breaks"}})
    define(engine, "outer", call("inner"))
    run = runs.start(engine.owner, "outer")
    worker.advance(run.pk)
    lease = leases.claim(run.children.get().pk)
    transitions.enqueue(runs.get(run.pk))
    runs.stop_everything(engine.owner)
    runs.resume_everything(engine.owner)
    worker.work(lease)
    assert (engine.settle(run).state, engine.effects) == ("failed", [("tried",)])


def test_a_closed_loops_check_sees_what_the_loops_that_it_called_did(engine):
    define(engine, "inner", {"id": "log", "tool": {"name": "append_log", "args": {"line": "{{ input.n }} tries"}}})
    define(engine, "middle", call("inner", given="{{ input }}"))
    check = {"not_called": {"tool": "append_log", "args": {"line": "1 tries"}}}
    closed = {"steps": [call("middle", given={"n": "{{ attempt }}"})], "check": check}
    assert engine.run_steps({"id": "fix", "repeat": closed}).output == "2 tries"
