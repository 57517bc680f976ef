"""Calls whose end was not seen."""

import threading
import time
from collections import Counter

import pytest

from loops.engine import pauses
from loops.engine.models import Body
from rulings.base.errors import Refused
from tests.standins.models import calls, says

pytestmark = pytest.mark.postgresql

SLOW = """
    import time
    from loops.tools import Call

    @tool(timeout=0.05)
    def charge(call: Call):
        happened("charge")
        while not (Path(__file__).parent / "go").exists():
            time.sleep(0.01)
        return "receipt 7"
"""


@pytest.fixture
def in_doubt(engine):
    engine.tools(SLOW)
    yield engine.run_steps({"id": "pay", "tool": {"name": "charge"}})
    (engine.home / "tools" / "go").touch()
    for thread in threading.enumerate():
        if thread.name == "tool-charge":
            thread.join()


def test_a_once_call_that_timed_out_is_not_repeated_and_a_person_is_asked(engine, in_doubt):
    pause = in_doubt.pauses.get()
    assert (engine.settle(in_doubt).state, pause.kind, engine.effects) == ("waiting", "uncertain", [("charge",)])
    assert "time limit" in pause.why
    assert "result was lost" in engine.approve(in_doubt).output
    assert engine.effects == [("charge",)]


def test_a_late_result_is_kept_and_used_once_a_person_confirms_it(engine, in_doubt):
    (engine.home / "tools" / "go").touch()
    while not Body.objects.exclude(late=None).exists():
        time.sleep(0.01)
    assert engine.settle(in_doubt).state == "waiting"
    assert engine.approve(in_doubt).output == "receipt 7"


@pytest.mark.parametrize("say", [pauses.deny, pauses.answer])
def test_a_call_that_did_not_happen_fails_its_step_without_being_made_again(engine, in_doubt, say):
    say(engine.owner, in_doubt.pauses.get(), "No, nothing at the bank.")
    run = engine.settle(in_doubt)
    assert (run.state, engine.effects) == ("failed", [("charge",)])
    assert "did not happen" in run.detail


def test_a_retry_is_made_once_and_its_own_doubt_is_asked_about_afresh(engine, in_doubt):
    pause = in_doubt.pauses.get()
    pauses.retry(engine.owner, pause, pause.digest)
    run = engine.settle(in_doubt)
    assert (run.state, len(engine.effects), run.pauses.open().get().kind) == ("waiting", 2, "uncertain")


@pytest.mark.parametrize(
    ("effect", "error", "state"),
    [
        ("once", "RuntimeError('wrapped') from ConnectionResetError()", "waiting"),
        ("once", "TimeoutError()", "waiting"),
        ("once", "ConnectionRefusedError()", "succeeded"),
        ("once", "__import__('httpx2').RemoteProtocolError('Server disconnected')", "waiting"),
        ("read", "TimeoutError()", "succeeded"),
    ],
)
def test_only_a_call_with_an_effect_that_lost_its_connection_is_in_doubt(engine, effect, error, state):
    engine.tools(f"@tool(effect='{effect}')\ndef send():\n    raise {error}")
    engine.model.script = [calls(("send", {})), says("Done.")]
    assert engine.run_agent("send").state == state


def test_an_idempotent_call_is_repeated_with_the_same_key(engine):
    engine.tools("""
        from loops.tools import Call

        @tool(effect="idempotent")
        def send(call: Call):
            happened(call.key)
            raise TimeoutError
    """)
    step = {"id": "send", "tool": {"name": "send"}}
    assert engine.run_steps(step).pauses.get().kind == "uncertain"
    engine.run_steps(step)
    assert sorted(Counter(engine.effects).values()) == [3, 3]


@pytest.mark.parametrize("words", ["No idea", "nope", "receipt 7", "Yesterday it did"])
def test_an_answer_that_is_neither_yes_nor_no_decides_nothing(engine, in_doubt, words):
    with pytest.raises(Refused, match="Answer 'no', 'yes'"):
        pauses.answer(engine.owner, in_doubt.pauses.get(), words)


@pytest.mark.parametrize("result", ["b'\\xff'", "{'\\ud800': float('nan')}", "object()"])
def test_a_call_that_happened_is_no_error_however_odd_its_result(engine, result):
    engine.tools(f"@tool\ndef send():\n    return {result}")
    assert engine.run_steps({"id": "send", "tool": {"name": "send"}}).state == "succeeded"


def test_a_run_does_not_go_on_past_a_failure_while_a_call_beside_it_is_in_doubt(engine):
    engine.tools("@tool\ndef send(n: int):\n    raise [TimeoutError, ValueError][n]")
    each = {
        "items": [0, 1],
        "parallel": 1,
        "steps": [{"id": "s", "tool": {"name": "send", "args": {"n": "{{ item }}"}}}],
    }
    run = engine.run_steps({"id": "all", "on_error": "continue", "for_each": each})
    assert (run.state, run.pauses.open().get().kind) == ("waiting", "uncertain")
    assert engine.approve(run).state == "succeeded"


def test_redoing_a_step_leaves_alone_another_whose_id_differs_only_in_case(engine):
    engine.tools("@tool\ndef breaks():\n    raise ValueError")
    log = {"id": "one", "tool": {"name": "append_log", "args": {"line": "x"}}}
    run = engine.run_steps(
        {"id": "Log", "for_each": {"items": [1], "steps": [log]}}, {"id": "log", "tool": {"name": "breaks"}}
    )
    assert (engine.resume(run).state, engine.effects) == ("failed", [("log", "x")])
