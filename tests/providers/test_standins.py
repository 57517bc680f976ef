"""The stand-ins are only worth having if they send what the SDKs expect, and refuse what the services would."""

import subprocess
import sys
import threading

import anthropic
import httpx2
import openai
import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.standins.models import Freeform, calls, says
from tests.support.clis import CONFINE

HELLO = [{"role": "user", "content": "Hello"}]
VERSION = {"anthropic-version": "2026-10-21"}
FORGED = says("", thought="Hm.").as_anthropic_message("m")["content"][0] | {"thinking": "Aha."}
BUSY = calls(("find", {"q": "a long question"}), ("list", {}), text="Let me look.", thought="Hm, so.", usage=(9, 5, 4))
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
        ("/v1/messages", {"messages": [*HELLO, {"role": "assistant", "content": [FORGED]}, *HELLO]}, "be modified"),
        ("/v1/chat/completions", {"stream_options": {"include_usage": True}}, "only allowed when"),
        ("/v1/responses", {"input": [{"type": "custom_tool_call_output", "call_id": "a", "output": ""}]}, "one output"),
    ],
)
def test_they_refuse_what_the_services_would(server, path, change, fault):
    server.respond = lambda body: says("Hi")
    assert server.answer(path, VERSION, SOUND[path]).status == 200
    assert fault in server.answer(path, VERSION, SOUND[path] | change).body["error"]["message"]


def test_the_anthropic_sdk_puts_a_stream_together_and_counts_tokens(server):
    server.script = [BUSY]
    messages = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="made-up").messages
    with messages.stream(**SOUND["/v1/messages"]) as stream:
        whole = stream.get_final_message().model_dump(exclude_none=True)
    sent = BUSY.as_anthropic_message("m")
    assert (whole["content"], whole["usage"], whole["stop_reason"]) == (sent["content"], sent["usage"], "tool_use")
    assert messages.count_tokens(model="m", messages=HELLO).input_tokens > 0


def test_the_openai_sdk_puts_both_kinds_of_stream_together(server):
    server.script = [BUSY, BUSY, calls(("functions::exec", Freeform("text('a long line')")))]
    client = openai.OpenAI(base_url=server.url, api_key="made-up")
    with client.chat.completions.stream(model="m", messages=HELLO, stream_options={"include_usage": True}) as stream:
        whole = stream.get_final_completion()
    message = whole.choices[0].message
    assert [(call.id, call.function.name, call.function.arguments) for call in message.tool_calls] == BUSY.calls
    assert (message.content, whole.usage.total_tokens) == (BUSY.text, 14)
    for pieces in (["Hm, so.", BUSY.text, *(arguments for _, _, arguments in BUSY.calls)], ["text('a long line')"]):
        events = list(client.responses.create(model="m", input="Hello", stream=True))
        assert "".join(getattr(event, "delta", "") for event in events) == "".join(pieces)
        assert TypeAdapter(list[ResponseStreamEvent]).validate_python([event.to_dict() for event in events])


@pytest.mark.parametrize("path", SOUND)
def test_a_stream_can_be_cut_fail_or_wait(server, path):
    turn = says("One two three four")
    server.script = [turn.cut(), turn.failing(after="two"), turn.paused(threading.Event(), after="two")]
    request = {"url": server.url.removesuffix("/v1") + path, "json": SOUND[path] | {"stream": True}, "headers": VERSION}
    with pytest.raises(httpx2.RemoteProtocolError):
        httpx2.post(**request)
    failed = httpx2.post(**request).text
    assert ("Overloaded" in failed, "three" in failed) == (True, False)
    with httpx2.stream("POST", **request) as reply:
        next(line for line in reply.iter_lines() if "two" in line)
    assert server.hung_up.wait(10)


def test_a_confined_command_reaches_only_the_ports_that_it_is_told_of(server, clis):
    reach = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1].rpartition(':')[2])))"
    address = server.url.removesuffix("/v1")
    told, not_told = (
        subprocess.run([*CONFINE, sys.executable, "-c", reach, given], capture_output=True, text=True, check=False)
        for given in (address, address.rpartition(":")[2])
    )
    assert told.returncode == 0
    assert "ConnectionRefusedError" in not_told.stderr
