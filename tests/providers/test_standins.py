"""The stand-ins are only worth having if they send what the SDKs expect, and refuse what the services would."""

import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from tests.standins.models import calls, says

HELLO = [{"role": "user", "content": "Hello"}]
VERSION = {"anthropic-version": "2026-10-21"}
SOUND = {
    "/v1/chat/completions": {"model": "m", "messages": HELLO},
    "/v1/responses": {"model": "m", "input": HELLO, "store": False},
    "/v1/messages": {"model": "m", "messages": HELLO, "max_tokens": 100},
}


@pytest.mark.parametrize(
    "turn",
    [
        says("Hi", usage=(9, 5, 4, 1)),
        says("Once", finish="length", thought="Hm."),
        says(None, finish="content_filter"),
        calls(("find", {"q": "a"}), text="Looking.", thought="Hm."),
    ],
)
def test_what_they_send_is_valid_to_the_sdks(turn):
    assert (
        ChatCompletion.model_validate(turn.as_chat_completion("m"), strict=True).choices[0].message.content == turn.text
    )
    assert Response.model_validate(turn.as_response("m")).output_text == (turn.text or "")
    assert Message.model_validate(turn.as_anthropic_message("m"), strict=True).usage.output_tokens == turn.usage[1]


@pytest.mark.parametrize(
    ("path", "change", "fault"),
    [
        *((path, {"colour": "red"}, "Unknown parameter") for path in SOUND),
        ("/v1/chat/completions", {"messages": [{"role": "tool", "content": "a"}]}, "messages[0]"),
        ("/v1/chat/completions", {"reasoning_effort": "lots"}, "reasoning_effort"),
        ("/v1/responses", {"tools": [{"type": "function", "function": {"name": "find"}}]}, "tools[0]"),
        ("/v1/responses", {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}, "not persisted"),
        ("/v1/messages", {"temperature": 0}, "temperature"),
        ("/v1/messages", {"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "messages[0]"),
        ("/v1/messages", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "must be greater"),
    ],
)
def test_they_refuse_what_the_services_would(server, path, change, fault):
    server.respond = lambda body: says("Hi")
    assert server.answer(path, VERSION, SOUND[path]).status == 200
    assert fault in server.answer(path, VERSION, SOUND[path] | change).body["error"]["message"]
