"""What only clients of Anthropic's Messages API need of the relay."""

import pytest

from loops.engine.models import Entry
from loops.gateway.models import Turn
from tests.standins.models import calls, fails, says
from tests.support.gateway import eventually

HELLO = {"model": "claude", "max_tokens": 2000, "messages": [{"role": "user", "content": "Hello."}]}
STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


@pytest.mark.parametrize("streamed_first", [True, False])
def test_a_held_reply_is_paid_for_once_when_the_client_asks_again_in_the_other_form(gateway, streamed_first):
    gateway.define(approval=["refund"])
    gateway.model.script = [calls(("refund", {"amount": 500}), text="On it.")]
    agent = gateway.agent(stream=streamed_first, run="a", timeout=0.5)
    agent.client = agent.client.with_options(max_retries=0)
    with pytest.raises(Exception, match=r"(?i)timed? ?out"):
        agent.say("Refund A1.")
    eventually(Turn.objects.filter(lease_until=None, held__gt="").exists)
    gateway.approve({"amount": 50})

    again = gateway.agent(stream=not streamed_first, run="a").say("Refund A1.")
    assert again.text.startswith("On it.") and [call[1:] for call in again.calls] == [("refund", {"amount": 50})]
    assert len(gateway.model.requests) == 1


def test_a_session_outlives_a_ruling_that_makes_its_thinking_stale(gateway):
    gateway.model.script = [fails(400, message=STALE), says("Hi.")]
    answer = gateway.post("/messages", HELLO, headers={"anthropic-beta": "effort-2025-11-24"})
    assert answer.json()["content"][0]["text"] == "Hi."
    assert gateway.model.requests[1]["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert gateway.model.headers[1]["anthropic-beta"] == "effort-2025-11-24,thinking-binding-controls-2026-08-01"
    assert gateway.run.entries.get(kind=Entry.Kind.MODEL).state == Entry.State.DONE


def test_a_refusal_that_a_second_try_does_not_mend_reaches_the_client(gateway):
    gateway.model.script = [fails(400, message=STALE), fails(400, message=STALE)]
    answer = gateway.post("/messages", HELLO)
    assert (answer.status_code, answer.json()["error"]["message"]) == (400, STALE)


@pytest.mark.parametrize(("tool", "uses"), [("web_search_20250305", 5), ("code_execution_20250825", 10)])
def test_every_round_of_a_providers_tool_is_reserved(gateway, tool, uses):
    name = tool.rpartition("_")[0]
    gateway.define(provider_tools={name: 0.01})
    reserved = []
    gateway.model.respond = lambda _: reserved.append(gateway.run.entries.get(kind="model").reserved_usd) or says("Hi.")
    assert gateway.post("/messages", HELLO | {"tools": [{"type": tool, "name": name}]}).status_code == 200
    # A round reads the prompt of about 12,000 tokens, and 30,000 for each earlier use with the 2,000 written before it.
    tokens = sum(12_000 + earlier * 32_000 + 2 * 2_000 for earlier in range(uses + 1))
    assert reserved == [pytest.approx(tokens * 1_000 + uses * 10_000_000, rel=0.01)]
    assert (gateway.run.reserved_usd, gateway.run.reserved_tokens) == (0, 0)
