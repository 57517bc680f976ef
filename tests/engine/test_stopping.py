import threading

import pytest
from django.db import connection

from loops.engine import applying, runs, store, worker
from loops.engine.models import Run
from loops.engine.walk import draining
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from tests.standins.models import calls, says

pytestmark = pytest.mark.postgresql

HELLO = "{kind: loop, name: hello, steps: [{id: say, tool: {name: append_log, args: {line: hi}}}]}"


def during_the_model_call(engine, act):
    """The provider does not answer until the event that this gives is set."""
    answer = threading.Event()

    def respond(body):
        act(Run.objects.first())
        connection.close()
        answer.wait(30)
        return says("Too late.")

    engine.model.respond = respond
    return answer


def test_a_stop_cancels_the_model_call_in_flight_and_charges_its_reservation(engine):
    asked = []
    answer = during_the_model_call(engine, lambda run: asked.append(runs.stop(engine.owner, run)))
    run = engine.run_agent()
    answer.set()
    assert (asked[0].state, asked[0].is_stopping) == ("running", True)
    assert (run.reason, run.is_stopping, run.reserved_usd) == ("stopped", False, 0)
    assert run.cost == run.entries.get(unconfirmed=True).reserved_usd
    engine.model.respond = lambda body: says("Hi.")
    assert engine.resume(run).output == "Hi."


def test_a_stop_sees_a_once_call_out_and_starts_no_other(engine):
    engine.tools("""
        from loops.tools import Call

        @tool
        def stop_me(call: Call):
            from loops.engine import runs
            from rulings.people.models import User
            runs.stop(User.objects.get(), runs.get(call.run_id))
            happened(call.abandoned.wait(30))
    """)
    log = {"id": "log", "tool": {"name": "append_log", "args": {"line": "x"}}}
    run = engine.run_steps({"id": "a", "tool": {"name": "stop_me"}}, log)
    assert (run.reason, run.entries.get().state, engine.effects) == ("stopped", "done", [(True,)])
    assert engine.resume(run).state == "succeeded"
    assert engine.effects == [(True,), ("log", "x")]


def test_while_everything_is_stopped_nothing_starts_and_afterwards_it_all_goes_on(engine):
    engine.apply(HELLO)
    engine.model.script = [calls(("refund", {"order": "A1", "amount": 1})), says("Done.")]
    waiting = engine.run_agent("refund")
    queued, unwanted = runs.start(engine.owner, "hello"), runs.start(engine.owner, "hello")

    assert runs.stop_everything(engine.owner, "Bad night") == 2
    runs.stop(engine.owner, unwanted)
    with pytest.raises(Refused, match=r"owner stopped .*Bad night"):
        runs.start(engine.owner, "hello")
    assert (engine.approve(waiting).reason, engine.effects) == ("stopped", [])

    assert runs.resume_everything(engine.owner) == 2
    assert [engine.settle(run).state for run in (waiting, queued, unwanted)] == ["succeeded", "succeeded", "halted"]


def test_a_run_goes_on_if_everything_is_resumed_before_it_has_stopped(engine):
    def stop_and_resume(run):
        runs.stop_everything(engine.owner)
        runs.resume_everything(engine.owner)
        answer.set()

    answer = during_the_model_call(engine, stop_and_resume)
    assert engine.settle(engine.run_agent()).state == "succeeded"


def test_a_disabled_loop_starts_no_run(engine):
    engine.apply(HELLO)
    applying.set_enabled(engine.owner, store.get("loop", "hello"), False)
    engine.apply(HELLO.replace("hi", "ho"))
    with pytest.raises(Refused, match="is disabled"):
        engine.run("hello")


def test_a_worker_that_is_shutting_down_finishes_its_call_and_hands_the_run_back(engine):
    def respond(body):
        draining.set()
        return calls(("append_log", {"line": "x"}))

    engine.model.respond = respond
    try:
        run = engine.run_agent("append_log")
    finally:
        draining.clear()
    assert (run.state, run.model_calls, engine.effects) == ("queued", 1, [])


def test_a_halt_needs_somebody_until_it_is_acknowledged(engine, viewer):
    halted = [engine.run_agent(limits={"usd": 0}) for _ in range(3)]
    (notice,) = (notice for notice in notices.current() if notice.topic == "halt")
    assert (notice.key, notice.count, notice.severity) == ("halt:test:cost_cap", 3, notices.Severity.S1)
    for act in (runs.resume, runs.stop):
        with pytest.raises(NotAllowed):
            act(viewer, halted[0])
    assert runs.acknowledge(engine.owner, [run.pk for run in halted]) == 3
    assert "halt" not in [notice.topic for notice in notices.current()]
    assert worker.work_until_idle() == []
