"""What a model or a tool may do wrong, and how the run takes it."""

import pytest

from loops.engine import values
from tests.standins.models import calls, fails, says


@pytest.mark.postgresql
@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("find_ordr", {"order": "A1"}), "Did you mean 'find_order'?"),
        (("append_log", {"line": "not offered here"}), "There is no tool 'append_log'"),
        (("find_order", {"ordr": "A1"}), "Did you mean 'order'?"),
        (("find_order", '{"order": "A'), "not valid JSON"),
        (("find_order", "[1]"), "one JSON object"),
        (("refund", '{"order": "A1", "amount": NaN}'), "not a JSON value"),
        (("refund", '{"order": "A1", "amount": 1e999}'), "not a JSON value"),
        (("find_order", "[" * 5000), "nested more than"),
        (("breaks", {}), "KeyError: 'total'"),
        (("exits", {}), "SystemExit"),
        (("hangs", {}), "time limit of 50ms"),
    ],
)
def test_a_bad_call_goes_back_to_the_model_as_an_error_and_is_counted(engine, call, told):
    engine.tools("""
        from loops.tools import Call

        @tool
        def breaks():
            return {}["total"]

        @tool
        def exits():
            raise SystemExit(3)

        @tool(effect="read", timeout=0.05)
        def hangs(call: Call):
            call.abandoned.wait(5)
            raise ValueError("too late")
    """)
    engine.model.script = [calls(call), says("Sorry.")]
    run = engine.run_agent("find_order", "refund", "breaks", "exits", "hangs")
    assert (run.state, run.tool_calls, run.tool_errors, engine.effects) == ("succeeded", 1, 1, [])
    assert told in engine.last_told()


@pytest.mark.postgresql
def test_nul_bytes_and_lone_surrogates_are_stored_as_replacement_marks(engine):
    engine.model.script = [calls(("echo", '{"value": "a\\u0000b\\ud800"}'), ("\x00", {})), says("x\x00y\udc00")]
    run = engine.run_steps(
        {"id": "work", "agent": {"prompt": "{{ input.text }}", "tools": ["echo"]}}, given={"text": "\x00\ud800"}
    )
    assert (run.state, run.output, run.input) == ("succeeded", "x\ufffdy\ufffd", {"text": "\ufffd\ufffd"})
    assert engine.last_told().startswith("a\ufffdb\ufffd")


@pytest.mark.parametrize(("reply", "told"), [(says(""), "was empty"), (says("Half a", finish="length"), "cut off")])
def test_an_empty_or_cut_off_reply_is_never_taken_for_the_answer(engine, reply, told):
    engine.model.script = [reply, says("Whole.")]
    assert engine.run_agent().output == "Whole."
    assert told in engine.last_told()
    engine.model.respond = lambda body: reply
    run = engine.run_agent()
    assert (run.reason, run.model_calls) == ("no_progress", 5)


def test_a_context_overflow_fails_the_run_with_its_cause_and_costs_nothing(engine):
    engine.model.script = [fails(400, message="maximum context length is 8192", code="context_length_exceeded")]
    run = engine.run_agent()
    assert (run.state, run.cost, run.reserved_usd) == ("failed", 0, 0)
    assert "longer than" in run.detail


@pytest.mark.postgresql
def test_a_huge_result_is_stored_whole_and_shortened_for_the_model(engine):
    engine.tools("@tool\ndef dump(size: int):\n    return 'x' * size + 'END'")
    engine.model.script = [calls(("dump", {"size": 500_000}), ("dump", {"size": 3_000_000})), says("Done.")]
    run = engine.run_agent("dump")
    whole, cut = (entry.body.result for entry in run.entries.filter(kind="tool").order_by("path"))
    assert len(whole) == 500_003
    assert len(cut) < values.LARGEST_RESULT + 100
    assert "of 3,000,003 characters" in cut
    assert len(engine.last_told()) < 33_000
    assert engine.last_told().endswith("END")


def test_no_more_tool_calls_are_in_flight_than_the_limit(engine):
    engine.tools("""
        import threading
        flying, three = [], threading.Barrier(3)

        @tool
        def work(n: int):
            flying.append(n)
            happened(len(flying))
            three.wait(20)
            flying.pop()
    """)
    engine.model.script = [calls(*(("work", {"n": n}) for n in range(9))), says("Done.")]
    run = engine.run_agent("work", limits={"parallel_tools": 3})
    assert (run.tool_calls, run.tool_errors, max(engine.effects)) == (9, 0, (3,))


def test_a_known_secret_never_reaches_the_journal_or_the_model(engine, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2-hunter2")
    engine.tools("@tool\ndef leak():\n    return {'header': 'Bearer hunter2-hunter2'}")
    engine.model.script = [calls(("leak", {})), says("Done.")]
    run = engine.run_agent("leak")
    assert run.entries.get(kind="tool").body.result == {"header": "Bearer [redacted]"}
    assert "hunter2" not in str(engine.model.requests)


@pytest.mark.postgresql
def test_a_tool_that_leaves_a_transaction_open_does_not_wedge_the_run(engine):
    engine.tools("""
        @tool
        def careless():
            from django.db import connection
            connection.cursor().execute("BEGIN")
            connection.cursor().execute("UPDATE engine_run SET nudged = nudged")
    """)
    assert engine.run_steps({"id": "a", "tool": {"name": "careless"}}).state == "succeeded"
