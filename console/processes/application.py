"""The ASGI application of a web process: the gateway on the event loop, and Django on a pool of threads."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from a2wsgi import WSGIMiddleware
from django.core.handlers.wsgi import WSGIHandler
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from loops.gateway.hosting import GatewayApplication
from rulings.law import guards

PAGE_THREADS = 8
LARGEST_REQUEST = 50_000_000  # Bytes. The gateway has a limit of its own, and refuses in each protocol's form.
LARGEST_IN_MEMORY = 500_000  # Bytes. A longer body waits in a temporary file.


class Application(GatewayApplication):
    """Send requests under /gateway/ to the gateway, and all others to Django."""

    def __init__(self) -> None:
        super().__init__()
        self.pages = Pages()

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        application = super().answer if scope["path"].startswith("/gateway/") else self.pages
        await application(scope, receive, send)

    async def aclose(self) -> None:
        await super().aclose()
        await self.pages.aclose()


class Pages:
    """Django on a bounded pool of threads, none of which ever waits for a slow client.

    Django's own ASGI handler would start a thread for each request, and gather a streamed download before sending it.
    """

    def __init__(self) -> None:
        self.django = WSGIHandler()
        self.threads: Any = WSGIMiddleware(self._answer, workers=PAGE_THREADS, send_queue_size=0)  # No bound.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # WSGI spells X_Forwarded_Proto as it does X-Forwarded-Proto, and a proxy replaces only the latter.
        headers = [(name, value) for name, value in scope["headers"] if b"_" not in name]
        with SpooledTemporaryFile(LARGEST_IN_MEMORY) as body, suppress(ClientDisconnect):
            if await _read_within_limit(Request(scope, receive), body):
                await self.threads({**scope, "headers": headers, "body": body}, receive, send)
            else:
                refusal = f"The request is larger than {LARGEST_REQUEST:,} bytes. Send it in parts.\n"
                await PlainTextResponse(refusal, 413)(scope, receive, send)

    async def aclose(self) -> None:
        """Wait for the views that are still at work. They need the event loop to end."""
        await asyncio.to_thread(self.threads.executor.shutdown, cancel_futures=True)

    def _answer(self, variables: Any, start_response: Any) -> Iterable[bytes]:
        guards.mark_as_person()  # Under `serve`, tools run in this process too, and they may not record a ruling.
        body = variables["wsgi.input"] = variables["asgi.scope"]["body"]
        variables["CONTENT_LENGTH"] = str(body.tell())  # A chunked request states none, and Django would read nothing.
        body.seek(0)
        return self.django(variables, start_response)


async def _read_within_limit(request: Request, into: IO[bytes]) -> bool:
    """Copy the request's body to the file, or return False as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > LARGEST_REQUEST:
        return False
    async for chunk in request.stream():
        into.write(chunk)
        if into.tell() > LARGEST_REQUEST:
            return False
    return True
