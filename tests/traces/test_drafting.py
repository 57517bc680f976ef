"""Graphs are drafted from real runs, and then really run."""

import pytest

from loops.engine import applying, pauses, store
from loops.traces import insights
from loops.traces.drafting import Incomplete, draft
from rulings.base.errors import NotAllowed, Refused
from tests.standins.models import calls, says
from tests.traces.transcripts import asks, lines, result, take, transcript

TOOLS = '''
from loops.tools import ToolError


@tool(effect="read")
def look_up(order: str) -> str:
    """Look an order up."""
    return json.dumps({"lines": [] if order == "bare" else [{"paid": 10 * len(order)}]})


@tool
def pay(amount: float, memo: str, why: str) -> str:
    """Pay money back."""
    if amount > 100:
        raise ToolError("Ruling out that much at once.")
    happened("pay", amount, memo, why)
    return "Paid."
'''
LOOP = """
kind: loop
name: desk
limits: {model_calls: 20}  # Plenty.
steps:
  - id: handle
    agent:
      system: Be kind.
      prompt: "Order {{ input.order }}: {{ input.ticket }}"
      tools: [look_up, pay, append_log, ask_user]
      approve: [append_log]
  # Shout it.
  - id: loud
    transform: "{{ steps.handle.output | upper }}"
"""
PATH = ["look_up", "pay", "append_log"]
WHY = says('{"why": "bent"}')


def adopt(engine, path):
    loop = insights.loop_named("desk")
    version = draft(engine.owner, loop, path)
    assert version.candidate and store.get("loop", "desk").current == loop.current
    applying.adopt_version(engine.owner, version, loop.current.number)
    (engine.home / "effects").unlink()
    return version


@pytest.fixture
def graph(engine):
    engine.tools(TOOLS)
    engine.apply(LOOP)
    for order, why in [("A1", "broken"), ("B22", "late"), ("C333", "lost")]:
        paying = ("pay", {"amount": 10 * len(order), "memo": "{{ 7 * 7 }}", "why": why})
        logging = ("append_log", {"line": order})
        engine.model.script = [calls(("look_up", {"order": order})), calls(paying), calls(logging), says("Done.")]
        assert engine.approve(engine.run("desk", {"order": order, "ticket": f"It was {why}."})).state == "succeeded"
    return adopt(engine, PATH)


def run(engine, order, *script):
    engine.model.script = list(script)
    return engine.run("desk", {"order": order, "ticket": "It was bent."})


def test_a_drafted_graph_does_the_agents_work_with_fewer_model_calls(engine, graph):
    waiting = run(engine, "D4444", WHY, says("Paid back."))
    asked = engine.model.requests[-1]
    assert list(asked["response_format"]["json_schema"]["schema"]["properties"]) == ["why"]
    assert asked["messages"][0]["content"] == "Be kind." and "paid" not in engine.last_told()
    assert waiting.pauses.get().tool == "append_log"
    done = engine.approve(waiting)
    assert (done.output, done.model_calls, done.handled) == ("PAID BACK.", 2, 0)
    assert engine.effects == [("pay", 50, "{{ 7 * 7 }}", "bent"), ("log", "D4444")]
    assert "limits: {model_calls: 20}  # Plenty." in graph.source and "  # Shout it.\n  - id: loud" in graph.source


def test_whatever_is_unexpected_falls_to_the_agent_which_is_told_what_was_done(engine, graph):
    for order, script, trouble in [
        ("bare", [WHY], "Could not work out"),
        ("far-too-dear", [WHY], "Ruling out that much at once."),
        ("E5", [says("Hm."), says("Er.")], "could not be used, twice"),
    ]:
        assert run(engine, order, *script, says("Sorry.")).output == "SORRY."
        told = engine.last_told()
        assert trouble in told and f"Order {order}: It was bent." in told and f"look_up(order={order}) gave" in told
        assert "pay(" not in told and len(engine.model.requests[-1]["tools"]) == 4
    assert run(engine, "bare", WHY, calls(("append_log", {"line": "More."}))).pauses.get().args == {"line": "More."}


def test_the_fallback_cannot_repeat_an_effect_that_the_graph_has_had(engine, graph):
    again = calls(("pay", {"amount": 20, "memo": "Again", "why": "bent"}))
    late = engine.approve(run(engine, "F6", WHY, says(""), says(""), again, says("Paid.")))
    asked = engine.model.requests[-1]
    assert [tool["function"]["name"] for tool in asked["tools"]] == ["look_up", "ask_user"]
    assert "pay(amount=20, memo={{ 7 * 7 }}" in asked["messages"][1]["content"]
    assert (late.output, late.refusals, [effect[0] for effect in engine.effects]) == ("PAID.", 1, ["pay", "log"])


def test_the_fallback_is_bounded_and_a_resume_lets_it_go_on(engine, graph):
    halted = run(engine, "bare", WHY, *(calls(("look_up", {"order": f"G{n}"})) for n in range(8)), says("At last."))
    assert (halted.reason, halted.model_calls) == ("no_progress", 9)
    assert engine.resume(halted).output == "AT LAST."


def test_a_denial_or_a_ruling_is_explained_by_a_model_that_has_no_tools(engine, graph):
    waiting = run(engine, "H7", WHY, says("Not logged."))
    pauses.deny(engine.owner, waiting.pauses.get(), "No.")
    assert engine.settle(waiting).output == "NOT LOGGED."
    assert "A person said no to append_log." in engine.last_told() and "tools" not in engine.model.requests[-1]
    engine.rule(rule={"kind": "forbid_tool", "tool": "pay"})
    assert run(engine, "I8", WHY, says("Not paid.")).output == "NOT PAID."
    assert "Ruling 1" in engine.last_told() and "tools" not in engine.model.requests[-1]
    assert len(engine.effects) == 1


def test_a_question_is_kept_and_a_no_stops_the_path(engine):
    def answered(run, words):
        pauses.answer(engine.owner, run.pauses.get(), words)
        return engine.settle(run)

    step = {"id": "work", "when": "input.line", "agent": {"prompt": "Log it.", "tools": ["ask_user", "append_log"]}}
    for line in ["one", "two", "three"]:
        engine.model.script = [calls(("ask_user", {"question": "Sure?"})), calls(("append_log", {"line": line}))]
        engine.model.script.append(says("Done."))
        answered(engine.run_steps(step, name="desk", given={"line": line}), "Yes.")
    adopt(engine, ["ask_user", "append_log"])
    engine.model.script = [says('{"go_on": false}'), says("Left."), says('{"go_on": true}'), says("Logged.")]
    assert answered(engine.run("desk", {"line": "four"}), "No!").output == "Left."
    assert answered(engine.run("desk", {"line": "five"}), "Do.").output == "Logged."
    assert engine.run("desk", {"line": ""}).model_calls == 0
    assert engine.effects == [("log", "five")]


def test_an_imported_agent_is_drafted_once_its_tools_are_here(engine, operator):
    said = [transcript(order, prompt=order, tool="look_up", args={"order": order}) for order in ["A1", "B2", "C3"]]
    loop = take(engine.owner, lines(*said, transcript(tool="pay", gave="Error: no."))).loop
    with pytest.raises(Incomplete, match="There is no tool 'look_up'") as incomplete:
        draft(engine.owner, loop, ["look_up"])
    assert 'order: "{{ input.prompt }}"' in incomplete.value.source
    engine.tools(TOOLS)
    with pytest.raises(NotAllowed):
        draft(operator, loop, ["look_up"])
    with pytest.raises(Refused, match="every call working"):
        draft(engine.owner, loop, ["pay"])
    applying.adopt_version(engine.owner, draft(engine.owner, loop, ["look_up"]), None)
    engine.model.script = [says("It cost 20.")]
    assert engine.run("elsewhere", {"prompt": "D4"}).output == "It cost 20."
    assert engine.model.requests[-1]["messages"][0]["content"] == "Be {{ brief }}."


def test_a_second_call_of_a_tool_is_written_knowing_of_the_first(engine):
    def both(n):
        more = [asks("find_order", {"order": f"B{n}"}), result("Here.")]
        return transcript(n, prompt=f"Find A{n} and B{n}.", args={"order": f"A{n}"}, more=more)

    loop = take(engine.owner, lines(*map(both, range(3)))).loop
    applying.adopt_version(engine.owner, draft(engine.owner, loop, ["find_order"] * 2), None)
    engine.model.script = [says('{"order": "A7"}'), says('{"order": "B7"}'), says("Both.")]
    assert engine.run("elsewhere", {"prompt": "Find A7 and B7."}).output == "Both."
    assert "find_order(order=A7) gave" in engine.model.requests[1]["messages"][-1]["content"]


def test_a_loop_with_no_steps_is_not_drafted(engine):
    engine.apply("{kind: loop, name: elsewhere, gateway: {models: [default]}}")

    with pytest.raises(Refused, match="no steps"):
        draft(engine.owner, store.get("loop", "elsewhere"), ["look_up"])
