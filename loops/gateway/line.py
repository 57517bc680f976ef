"""The connection to an agent, from its request's first byte to the answer's last."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping

import anyio
from pydantic_core import to_json
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from loops.gateway.protocols.base import Event, Protocol, Rejected
from loops.gateway.requests import LARGEST_REQUEST

KEEP_ALIVE_EVERY = 5  # Seconds.
JSON, EVENT_STREAM = "application/json", "text/event-stream; charset=utf-8"
ON_EVERY_ANSWER = {"cache-control": "no-store", "x-content-type-options": "nosniff", "x-accel-buffering": "no"}


def _joined(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the headers that have a value, with those of one name as one list."""
    values = defaultdict(list)
    for name, value in headers:
        if value:
            values[name].append(value)
    return {name: ", ".join(each) for name, each in values.items()}


class Line:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.request, self._send = Request(scope, receive), send
        self.headers = _joined(self.request.headers.items())
        self.answer_headers = dict(ON_EVERY_ANSWER)
        self.begun = self.ended = False
        self._keep_alive: Callable[[], bytes] | None = None

    @property
    def key(self) -> str:
        """The agent's token. A client that has two keys sends both, so the one that looks like ours is taken."""
        scheme, _, bearer = self.headers.get("authorization", "").partition(" ")
        keys = [bearer.strip() if scheme.lower() == "bearer" else "", self.headers.get("x-api-key", "")]
        return max(keys, key=lambda key: (key.startswith(("lct_", "lcr_")), bool(key)))

    @property
    def query(self) -> str:
        """The one query that a provider gets. Anthropic's clients send it with their beta headers."""
        return "?beta=true" if self.request.query_params.get("beta") == "true" else ""

    async def read(self, largest: int = LARGEST_REQUEST) -> bytes:
        """Return the request's body, or raise `Rejected` as soon as it is known to be too large."""
        cause = f"The request is larger than {largest:,} bytes."
        too_large = Rejected(cause, "Leave out some files or history.", status=413, code="request_too_large")
        if int(self.headers.get("content-length", 0)) > largest:
            raise too_large
        if self.headers.get("content-encoding", "identity") != "identity":
            raise Rejected("The request is compressed.", "Turn compression off in the client.", status=415)
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > largest:
                raise too_large
        return bytes(body)

    async def unless_hung_up(self, work: Callable[[], Awaitable[None]]) -> None:
        """Do the work, and cancel it if the agent goes. Meanwhile, keep an answer that has begun from timing out."""
        with anyio.CancelScope() as working:
            listening = asyncio.create_task(self._listen(working))
            try:
                await work()
            finally:
                listening.cancel()

    async def _listen(self, working: anyio.CancelScope) -> None:
        while not working.cancel_called:
            with anyio.move_on_after(KEEP_ALIVE_EVERY):
                await self.request.receive()  # The body has been read, so all that can come is the disconnection.
                working.cancel()
            if self._keep_alive and not self.ended:
                await self.write(self._keep_alive())

    async def begin(self, content_type: str, keep_alive: Callable[[], bytes]) -> None:
        """Begin an answer of unknown length. After this, a refusal can no longer have a status of its own."""
        await self._start(200, {"content-type": content_type})
        self._keep_alive = keep_alive

    async def write(self, data: bytes, *, last: bool = False) -> None:
        self.ended = last
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def write_events(self, events: Iterable[Event], *, last: bool = False) -> None:
        if (data := b"".join(event.encode() for event in events)) or last:
            await self.write(data, last=last)

    async def answer(self, body: bytes, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        if not self.begun:
            await self._start(status, {"content-type": JSON, "content-length": str(len(body)), **(headers or {})})
        await self.write(body, last=True)

    async def refuse(self, protocol: Protocol, why: Rejected) -> None:
        """Answer with an error. After a status of 200 the answer is left unfinished, or it would pass for a reply."""
        if self.begun:
            self._keep_alive = None
            await self.write(to_json(protocol.error(why)))
            return
        retry = {"x-should-retry": "true", "retry-after": str(why.retry_after)} if why.retry_after else None
        await self.answer(to_json(protocol.error(why)), why.status, retry or {"x-should-retry": "false"})

    async def pass_on(self, message: Message) -> None:
        """Send a part of the answer that another ASGI application gives."""
        if message["type"] == "http.response.start":
            await self._start(message["status"], {name.decode(): value.decode() for name, value in message["headers"]})
        else:
            await self._send(message)

    async def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.begun = True
        encoded = [(name.encode(), value.encode()) for name, value in {**self.answer_headers, **headers}.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})
