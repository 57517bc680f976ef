"""A client that does as little as it can, so that what is timed is the server."""

import json
import random
import time
from http.client import HTTPConnection, HTTPResponse
from typing import Any

from benchmarks.gateway.servers import Server

PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}, "page": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "look_up", "description": "Give a page.", "parameters": PARAMETERS}}]

Message = dict[str, Any]
chance = random.Random(1)


def text(size: int) -> str:
    """Return about this many bytes that have never been sent before."""
    return chance.randbytes(size * 4 // 9).hex(" ", 4)


def conversation(size: int) -> list[Message]:
    """Return a system prompt and earlier turns, which a last message of 500 bytes brings to about this size."""
    earlier = [{"role": ("user", "assistant")[each % 2], "content": text(970)} for each in range(size // 2000 * 2)]
    return [{"role": "system", "content": text(400)}, *earlier]


class Agent:
    """One kept-alive connection to a server. The requests of an agent with a session are one run."""

    def __init__(self, server: Server, session: bool = True) -> None:
        self.server, self.connection = server, HTTPConnection("127.0.0.1", server.port, timeout=120)
        self.headers = {"Authorization": f"Bearer {server.key}", "Content-Type": "application/json"}
        self.headers |= {"Loopcourt-Run": chance.randbytes(8).hex()} if session else {}
        self.began = self.seconds = 0.0

    def begin(self, messages: list[Message], **fields: Any) -> HTTPResponse:
        body = json.dumps({"model": "instant", "messages": messages, **fields}).encode()
        self.began = time.perf_counter()
        self.connection.request("POST", self.server.path, body, self.headers)
        response = self.connection.getresponse()
        assert response.status == 200, f"{self.server.name} answered {response.status}: {response.read()!r}"
        return response

    def ask(self, messages: list[Message], **fields: Any) -> Message:
        """Return the model's message, and keep in `seconds` how long it took to its last byte."""
        reply = self.begin(messages, **fields).read()
        self.seconds = time.perf_counter() - self.began
        message = _gathered(reply) if fields.get("stream") else json.loads(reply)["choices"][0]["message"]
        assert message.get("tool_calls" if "tools" in fields else "content"), f"{self.server.name} sent {reply!r}"
        return {name: message[name] for name in ("role", "content", "tool_calls") if message.get(name)}


def result_of(message: Message, size: int) -> Message:
    return {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": text(size)}


def _gathered(stream: bytes) -> Message:
    *events, last = (each.removeprefix(b"data: ") for each in stream.strip().split(b"\n\n"))
    assert last == b"[DONE]", stream
    deltas = [choice["delta"] for event in events for choice in json.loads(event)["choices"]]
    message: Message = {"role": "assistant", "content": "".join(delta.get("content") or "" for delta in deltas)}
    if parts := [part for delta in deltas for part in delta.get("tool_calls") or []]:
        function = parts[0]["function"] | {"arguments": "".join(each["function"]["arguments"] for each in parts)}
        message["tool_calls"] = [{"id": parts[0]["id"], "type": "function", "function": function}]
    return message
