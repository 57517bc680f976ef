"""A Chat Completions provider that answers at once. The tests' stand-in takes a connection and a thread a request."""

import asyncio
import json

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from tests.standins.model_streams import chat_stream
from tests.standins.models import calls, says

REPLY = " ".join(["word"] * 20)
SLOW_REPLY, SECONDS_APART = " ".join(["word"] * 40), 0.5


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    """Call the request's tool if it has one, and otherwise say 20 words. The model `gpt-4.1` takes 20 seconds."""
    asked = await Request(scope, receive).json()
    is_slow, usage = asked["model"] == "gpt-4.1", (len(asked["messages"]) * 50, 20)
    if "tools" in asked:
        turn = calls(("look_up", {"query": asked["messages"][-1]["content"][:20], "page": 1}), usage=usage)
    else:
        turn = says(SLOW_REPLY if is_slow else REPLY, usage)
    reply = turn.as_chat_completion(asked["model"])
    kind, parts = b"application/json", [json.dumps(reply)]
    if asked.get("stream"):
        kind, parts = b"text/event-stream", list(chat_stream(reply, asked))
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", kind)]})
    for left, part in zip(reversed(range(len(parts))), parts, strict=True):
        await send({"type": "http.response.body", "body": part.encode(), "more_body": left > 0})
        if is_slow and left:
            await asyncio.sleep(SECONDS_APART)
