import json

import pytest

from loops.engine.steps.agent import LEFT_OUT, SUMMARY
from tests.standins.models import calls, fails, says

WINDOW = 3000


def reader(engine, tokens, summary="SUMMARY", finish="stop", **context):
    """A model with a small context, which counts four bytes a token and reads ten long pages."""
    engine.tools("@tool(effect='read')\ndef page(n: int):\n    return f'page {n} ' * 300")

    def respond(body):
        read = len(json.dumps(body["messages"])) // 4
        turns = sum(message["role"] == "assistant" for message in body["messages"])
        if read > WINDOW:
            return fails(400, message="maximum context length is 3000")
        if "tools" not in body:
            return says(summary, finish=finish, usage=(read, 5))
        return calls(("page", {"n": turns}), usage=(read, 5)) if turns < 10 else says("Done.", usage=(read, 5))

    engine.model.respond = respond
    agent = {"prompt": "Read.", "tools": ["page"], "context": tokens and {"tokens": tokens, **context}}
    return engine.run_steps({"id": "read", "agent": agent}, {"id": "ok", "tool": {"name": "echo", "approval": True}})


@pytest.mark.parametrize("old_results", ["drop", "summarise"])
def test_a_long_agent_keeps_inside_its_context_and_the_journal_keeps_everything(engine, old_results):
    run = reader(engine, 2500, old_results=old_results)
    sent, requests = json.dumps(engine.model.requests[-1]), len(engine.model.requests)
    assert not run.entries.filter(state="error").exists()
    assert ["page 0 " in sent, "page 9 " in sent, "SUMMARY" in sent] == [False, True, old_results == "summarise"]
    assert [len(entry.body.result) for entry in run.entries.filter(name="page")] == [2100] * 10
    assert (engine.approve(run).state, len(engine.model.requests)) == ("succeeded", requests)


@pytest.mark.parametrize(("summary", "finish"), [("", "stop"), ("Page 0 is ab", "length")])
def test_an_empty_or_cut_off_reply_is_not_passed_off_as_a_summary(engine, summary, finish):
    reader(engine, 2500, summary, finish, old_results="summarise")
    sent = json.dumps(engine.model.requests[-1])
    assert [SUMMARY.strip() in sent, LEFT_OUT in sent] == [False, True]


def test_room_is_also_made_when_the_provider_says_that_the_estimate_was_too_low(engine):
    assert engine.approve(reader(engine, 100_000)).state == "succeeded"


def test_without_a_context_it_fails_and_says_why(engine):
    assert "longer than" in reader(engine, None).detail
