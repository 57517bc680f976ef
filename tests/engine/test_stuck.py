from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.engine import stuck
from loops.engine.stuck import Move
from tests.standins.models import calls, says

LOOK = calls(("find_order", {"order": "A1"}))
COUNTER = """
    from itertools import count
    ticks = count()

    @tool(effect="read")
    def status():
        return next(ticks)

    @tool(effect="read", polling=True)
    def ready():
        return False
"""


def first_halt(moves):
    moves = [replace(move, turn=str(n)) for n, move in enumerate(moves)]
    return next(((n, halt.reason) for n in range(1, len(moves) + 1) if (halt := stuck.reason_to_halt(moves[:n]))), None)


def test_the_third_identical_call_is_warned_of_and_the_fourth_halts(engine):
    engine.model.respond = lambda body: LOOK
    run = engine.run_agent("find_order")
    assert (run.state, run.reason, run.model_calls) == ("halted", "repeated_call", 4)
    assert ["Warning" in str(request["messages"]) for request in engine.model.requests] == [False, False, False, True]


def test_a_stuck_run_that_is_resumed_goes_on_and_can_be_halted_again(engine):
    engine.model.respond = lambda body: LOOK
    run = engine.resume(engine.run_agent("find_order"))
    assert (run.reason, run.model_calls) == ("repeated_call", 8)
    engine.model.respond = lambda body: says("Done.")
    assert engine.resume(run).output == "Done."
    assert "resumed it" in engine.last_told()


def test_a_cycle_seen_three_times_halts(engine):
    engine.model.script = [LOOK, calls(("echo", {}))] * 5
    run = engine.run_agent("find_order", "echo")
    assert (run.reason, run.tool_calls) == ("no_progress", 6)


def test_five_errors_in_a_row_halt(engine):
    engine.model.script = [calls(("find_order", {"order": n})) for n in range(9)]
    run = engine.run_agent("find_order")
    assert (run.reason, run.tool_errors) == ("no_progress", 5)


def test_polling_goes_on_while_its_result_changes_or_the_tool_is_marked(engine):
    engine.tools(COUNTER)
    engine.model.script = [*[calls(("status", {}))] * 7, *[calls(("ready", {}))] * 7, says("Done.")]
    assert engine.run_agent("status", "ready").state == "succeeded"
    assert "Warning" not in str(engine.model.requests[-1])


@given(st.lists(st.integers(0, 30), max_size=40))
def test_no_agent_halts_before_it_has_made_some_move_three_times(numbers):
    moves = [Move("t", str(n)) for at, n in enumerate(numbers) if numbers[:at].count(n) < 2]
    assert first_halt(moves) is None


@given(st.integers(0, 5), st.integers(2, 8))
def test_a_cycle_of_any_length_halts_exactly_at_the_end_of_its_third_round(lead_in, length):
    moves = [Move("t", f"lead {n}") for n in range(lead_in)] + [Move("t", str(n)) for n in range(length)] * 4
    assert first_halt(moves) == (lead_in + 3 * length, "no_progress")


def test_one_success_restarts_the_count_of_errors():
    assert first_halt([Move("t", str(n), error=n != 4) for n in range(10)]) == (10, "no_progress")


@pytest.mark.parametrize("wanted", [[("echo", {})] * 6, [("find_order", {"order": n}) for n in range(6)]])
def test_one_reply_alone_never_halts_a_run_and_a_second_like_it_does(engine, wanted):
    engine.model.respond = lambda body: calls(*wanted)
    run = engine.run_agent("echo", "find_order")
    assert (run.state, run.model_calls) == ("halted", 2)
