import pytest

from loops.engine import runs
from rulings.base.errors import Refused
from tests.standins.models import says

SCHEMA = {"type": "object", "properties": {"mood": {"enum": ["calm", "angry"]}}, "required": ["mood"]}
PICKY = """
    @tool
    def picky(n: int):
        happened(n)
        if n < 0 and not (Path(__file__).parent / "mended").exists():
            raise ValueError("negative")
        return n * 2
"""


def echo(id, value, **more):
    return {"id": id, "tool": {"name": "echo", "args": {"value": value}}, **more}


def each_picky(items, **more):
    step = {"id": "one", "tool": {"name": "picky", "args": {"n": "{{ n }}"}}}
    return {"id": "all", "for_each": {"items": items, "as": "n", "steps": [step], **more}}


def test_data_passed_through_templates_is_never_evaluated(engine):
    hostile = "{{ 7 * 7 }} {% for x in range(9) %}"
    run = engine.run_steps(echo("a", "{{ input.text }}"), echo("b", "<{{ steps.a.output }}>"), given={"text": hostile})
    assert run.output == f"<{hostile}>"


def test_a_step_whose_condition_is_false_is_skipped(engine):
    steps = echo("a", 1, when="input.go"), echo("b", "{{ [steps.a.output, steps.a.skipped] }}")
    assert engine.run_steps(*steps, given={"go": False}).output == [None, True]
    assert engine.run_steps(*steps, given={"go": True}).output == [1, False]


def test_an_undefined_name_fails_the_run_and_says_where(engine):
    run = engine.run_steps(echo("a", "{{ input.tiket }}"), given={"ticket": 1})
    assert (run.state, run.tool_calls) == ("failed", 0)
    assert run.path == "a" and "no key 'tiket'" in run.detail


def test_a_later_walk_sees_the_time_that_the_first_one_saw(engine, time_machine):
    time_machine.move_to("2026-03-04T10:00:00Z", tick=False)
    run = engine.run_steps({"id": "a", "tool": {"name": "echo", "args": {"value": "{{ now }}"}, "approval": True}})
    time_machine.shift(3600)
    assert engine.approve(run).output == "2026-03-04T10:00:00+00:00"


def test_a_run_keeps_the_version_it_began_with(engine):
    gate = {"id": "gate", "tool": {"name": "echo", "approval": True}}
    first = engine.run_steps(gate, echo("say", "old"))
    second = engine.run_steps(gate, echo("say", "new"))
    assert (engine.approve(first).output, engine.approve(second).output) == ("old", "new")


def test_input_is_checked_against_the_loops_schema_and_gets_its_defaults(engine):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "default": 3}}}
    assert engine.run_steps(echo("a", "{{ input.n }}"), input=schema).output == 3
    with pytest.raises(Refused, match=r"n: 'x' .*'integer'"):
        runs.start(engine.owner, "test", {"n": "x"})


def test_generate_sends_a_misfit_back_once_with_the_reason(engine):
    step = {"id": "read", "generate": {"prompt": "How is she?", "schema": SCHEMA}}
    engine.model.script = [says('{"mood": "sad"}'), says('```json\n{"mood": "calm"}\n```')]
    assert engine.run_steps(step).output == {"mood": "calm"}
    assert "'sad' is not one of" in engine.last_told()

    engine.model.script = [says("{", finish="length"), says("No."), says('{"mood": "angry"}')]
    run = engine.run_steps(step)
    assert (run.state, run.model_calls) == ("failed", 2)
    assert engine.resume(run).output == {"mood": "angry"}


@pytest.mark.postgresql
def test_items_run_in_parallel_and_join_in_declared_order(engine):
    engine.tools("""
        import threading
        last_began = threading.Event()

        @tool
        def picky(n: int):
            last_began.set() if n == 3 else happened(last_began.wait(20))
            return n * 2
    """)
    assert engine.run_steps(each_picky("input.ns"), given={"ns": [1, 2, 3]}).output == [2, 4, 6]
    assert engine.effects == [(True,), (True,)]


def test_one_bad_item_need_not_sink_the_rest(engine):
    engine.tools(PICKY)
    report = echo("report", "{{ steps.all }}")
    run = engine.run_steps(each_picky([1, -1, 3], on_item_error="continue"), report)
    assert (run.state, run.handled, run.output["output"]) == ("succeeded", 1, [2, None, 6])
    (failure,) = run.output["errors"]
    assert failure["index"] == 1
    assert all(part in failure["error"] for part in ("all/1/one", "ValueError: negative", "tools/shop.py, line "))


@pytest.mark.postgresql
def test_by_default_a_bad_item_fails_the_run_and_a_resume_redoes_only_that_one(engine):
    engine.tools(PICKY)
    run = engine.run_steps(each_picky([1, -1, 3], parallel=1))
    assert (run.state, engine.effects) == ("failed", [(1,), (-1,)])
    (engine.home / "tools" / "mended").touch()
    assert engine.resume(run).output == [2, -2, 6]
    assert engine.effects == [(1,), (-1,), (-1,), (3,)]


def test_too_many_items_fail_before_any_is_begun(engine):
    engine.tools(PICKY)
    run = engine.run_steps(each_picky([1, 2, 3], max_items=2))
    assert (run.state, engine.effects) == ("failed", [])
    assert "max_items is 2" in run.detail


@pytest.mark.postgresql
def test_a_paused_item_lets_the_others_finish(engine):
    step = {"id": "ask", "when": "index == 0", "tool": {"name": "echo", "approval": True}}
    log = {"id": "log", "tool": {"name": "append_log", "args": {"line": "{{ item }}"}}}
    run = engine.run_steps({"id": "all", "for_each": {"items": ["a", "b"], "parallel": 1, "steps": [step, log]}})
    assert (run.state, engine.effects) == ("waiting", [("log", "b")])
    assert engine.approve(run).output == ["a", "b"]


@pytest.mark.postgresql
def test_a_handled_failure_leaves_no_pause_open_inside_it(engine):
    engine.tools(PICKY)
    ask = {"id": "ask", "when": "item == 1", "tool": {"name": "echo", "approval": True}}
    picky = {"id": "one", "tool": {"name": "picky", "args": {"n": "{{ item }}"}}}
    each = {"id": "all", "on_error": "continue", "for_each": {"items": [1, -1], "parallel": 1, "steps": [ask, picky]}}
    run = engine.run_steps(
        each, {"id": "last", "tool": {"name": "append_log", "args": {"line": "x"}, "approval": True}}
    )
    assert [pause.tool for pause in run.pauses.open()] == ["append_log"]
    assert (engine.approve(run).handled, engine.effects) == (1, [(-1,), ("log", "x")])
