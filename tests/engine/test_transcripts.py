"""A hundred real GPT-4o support conversations (tau-bench, by Sierra), played through the engine."""

import json
import re

import pytest

from loops.engine import pauses
from loops.engine.models import Entry, Run
from tests.standins.models import calls, says

TOOL = '''
@tool(effect="read")
def {name}({parameters}):
    """Gives what it gave in the transcript."""
    return json.loads((Path(__file__).parent / "next-result").read_text())
'''


def replies_of(messages):
    """Each model call as (reply, what came back). A customer's turn is the answer to an `ask_user`."""
    turns = []
    for at, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        after = messages[at + 1 :]
        if made := message.get("tool_calls"):
            (call,) = made
            wanted = (call["function"]["name"], call["function"]["arguments"])
            turns.append((calls(wanted, text=message["content"], ids=[call["id"]]), after[0]["content"]))
        elif len(after) > 1:
            turns.append((calls(("ask_user", {"question": message["content"]})), after[0]["content"]))
        else:
            turns.append((says(message["content"]), None))
    return turns


@pytest.mark.timeout(600)
def test_only_the_four_longest_halt_two_are_warned_and_none_is_taken_for_stuck(engine, public_data):
    lines = (public_data / "traces" / "tau-bench-airline-gpt-4o.jsonl").read_text().splitlines()
    transcripts = [json.loads(line)["messages"] for line in lines]
    parameters = {}
    for message in (message for messages in transcripts for message in messages):
        for call in message.get("tool_calls") or []:
            parameters.setdefault(call["function"]["name"], set()).update(json.loads(call["function"]["arguments"]))
    engine.tools(
        "".join(
            TOOL.format(name=name, parameters=", ".join(f"{each}: object = None" for each in sorted(names)))
            for name, names in parameters.items()
        )
    )
    agent = {"system": "{{ input.policy }}", "prompt": "{{ input.opening }}", "tools": [*parameters, "ask_user"]}
    engine.apply(json.dumps({"kind": "loop", "name": "airline", "steps": [{"id": "help", "agent": agent}]}))

    for messages in transcripts:
        play(engine, messages)

    ends = [(run.state, run.reason) for run in Run.objects.all()]
    assert (ends.count(("succeeded", "")), ends.count(("halted", "step_cap"))) == (96, 4)
    warnings = Entry.objects.filter(path__endswith="/repeat/.warning").select_related("body")
    warned = [re.search(r"same call to (\w+)", entry.body.result)[1] for entry in warnings]
    assert sorted(warned) == ["book_reservation", "update_reservation_flights"]


def play(engine, messages):
    turns = replies_of(messages)
    played = []

    def respond(body):
        heard = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        assert heard == [result or "(empty)" for _, result in played], "A result went to the wrong call."
        if "tools" not in body or len(played) == len(turns):
            return says("That is all.")
        played.append(turns[len(played)])
        (engine.home / "tools" / "next-result").write_text(json.dumps(played[-1][1]))
        return played[-1][0]

    engine.model.respond = respond
    run = engine.run("airline", {"policy": messages[0]["content"], "opening": messages[1]["content"]})
    while pause := run.pauses.open().first():
        pauses.answer(engine.owner, pause, played[-1][1])
        run = engine.settle(run)
    engine.model.requests.clear()
