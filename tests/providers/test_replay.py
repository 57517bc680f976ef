"""A reply goes back to its provider as it came, even by way of the journal."""

import json

import pytest

from loops.providers.messages import Prompt, Reply
from tests.providers.conftest import ANTHROPIC, FIND, OPENAI, RESPONSES, answered, every_protocol
from tests.standins.models import calls, fails, raw, says


@pytest.fixture
def sent_back(ask, server):
    def sent_back(reply, **options):
        ask(says("Hi"), *answered(ask(reply, tools=[FIND])), Prompt(text="Go on."), tools=[FIND], **options)
        return server.requests[-1]

    return sent_back


@pytest.mark.parametrize("model", [ANTHROPIC])
def test_anthropics_blocks_keep_their_order(sent_back):
    content = [
        {"type": "thinking", "thinking": "", "signature": "one"},
        {"type": "text", "text": "First."},
        {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"q": "a"}},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "thinking", "thinking": "Hm.", "signature": "three"},
        {"type": "text", "text": "Second."},
        {"type": "tool_use", "id": "toolu_2", "name": "find", "input": {"q": "b"}},
    ]
    body = calls().as_anthropic_message("claude-sonnet-5") | {"content": content}
    assert sent_back(raw(body))["messages"][1]["content"] == content


def message(id, text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content, "phase": phase}


@pytest.mark.parametrize("model", [RESPONSES])
def test_the_items_of_a_response_keep_their_order_ids_and_phase(sent_back):
    summary = [{"type": "summary_text", "text": text} for text in ("One.", "Two.")]
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "one"},
        message("msg_1", "Looking.", "commentary"),
        {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "two"},
        {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "find", "arguments": '{"q":"é"}'},
    ]
    sent = sent_back(raw(calls().as_response("deployment") | {"output": output}))
    assert (sent["input"][1:5], sent["store"], sent["include"]) == (output, False, ["reasoning.encrypted_content"])


@pytest.mark.parametrize("model", [RESPONSES])
def test_commentary_is_no_part_of_the_answer(ask):
    output = [message("msg_1", "Let me see.", "commentary"), message("msg_2", "Rye.", "final_answer")]
    body = says("").as_response("deployment")
    assert [ask(raw(body | {"output": items})).text for items in (output, output[:1])] == ["Rye.", ""]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hm."},
        {"reasoning_content": ""},
        {"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "d", "index": 0}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]},
        {"content": "Looking.", "extra_content": {"google": {"thought_signature": "s"}}},
        {"content": "<think>\nHm.\n</think>\n\nLooking."},
    ],
)
def test_a_compatible_servers_message_is_unchanged(sent_back, fields):
    body = calls(("find", '{"q":"a"}'), ("find", {}), ids=["functions.find:0", "b"]).as_chat_completion("local")
    message = body["choices"][0]["message"]
    message |= fields
    message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "s"}}
    assert sent_back(raw(body))["messages"][1] == message


@every_protocol
def test_a_reply_that_was_all_thought_can_be_followed_without_a_refusal(sent_back, server):
    sent_back(says(None, finish="length", thought="Hm."))
    assert len(server.requests) == 2


@every_protocol
def test_another_model_gets_the_words_and_calls_without_the_signatures(sent_back, model):
    sent = json.dumps(sent_back(calls(("find", {}), text="Looking.", thought="Hm."), spec={"model": f"{model}-next"}))
    assert ("Looking." in sent, "Hm." in sent) == (True, False)


@pytest.mark.parametrize(
    ("model", "wording"),
    [
        (ANTHROPIC, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        (RESPONSES, "The encrypted content gAAA could not be verified."),
    ],
)
def test_reasoning_that_the_provider_disowns_is_left_out(ask, server, wording):
    history = answered(ask(calls(("find", {}), thought="Hm."), tools=[FIND]))
    server.respond = lambda body: fails(400, message=wording) if "Hm." in json.dumps(body) else says("Hi")
    assert ask(None, *history, tools=[FIND]).text == "Hi"


@pytest.mark.parametrize(
    ("needed", "wording"),
    [
        ("reasoning_content", "The `reasoning_content` in the thinking mode must be passed back to the API."),
        ("thought_signature", "Function call is missing a thought_signature in functionCall parts."),
    ],
)
def test_a_model_that_insists_on_its_own_reasoning_can_take_over_from_another(ask, server, needed, wording):
    history = answered(ask(calls(("find", {}), thought="Hm."), tools=[FIND]))
    server.respond = lambda body: says("Hi") if needed in json.dumps(body) else fails(400, message=wording)
    assert ask(None, *history, tools=[FIND], spec={"model": "openai:successor"}).text == "Hi"


def test_a_plain_reply_is_stored_plainly(ask):
    reply = ask(calls(("find", {}), text="Looking."), tools=[FIND])
    assert reply.model_dump(exclude_defaults=True).keys() == {"text", "calls", "usage"}


def thought(provider, content="", id=None, signature=None):
    part = {"content": content, "id": id, "signature": signature, "provider_name": provider}
    return part | {"provider_details": None, "part_kind": "thinking"}


@pytest.mark.parametrize(
    ("model", "reasoning", "expected"),
    [
        (ANTHROPIC, thought("anthropic", "Hm.", signature="kept"), '"signature": "kept"'),
        (RESPONSES, thought("openai", id="rs_1", signature="kept"), '"encrypted_content": "kept"'),
        (OPENAI, thought("openai", "kept", id="reasoning_content"), '"reasoning_content": "kept"'),
        (
            OPENAI,
            {"call": "a", "provider_name": "openai", "details": {"extra_content": {"google": "kept"}}},
            '"extra_content": {"google": "kept"}',
        ),
    ],
)
def test_a_reply_that_format_1_stored_goes_back_with_its_reasoning(ask, server, reasoning, expected):
    stored = {"text": "Looking.", "calls": [{"id": "a", "name": "find", "arguments": "{}"}], "reasoning": [reasoning]}
    ask(says("Hi"), *answered(Reply.model_validate(stored)), tools=[FIND])
    (sent,) = map(json.dumps, server.requests)
    assert expected in sent and "Looking." in sent
