"""Serving HTTP from a thread of this process. That is how a command gets a gateway where no web process runs."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from django.utils.module_loading import import_string

from rulings.law import guards

if TYPE_CHECKING:
    from loops.gateway.app import Gateway

KEEP_ALIVE_SECONDS = 150  # Longer than clients and proxies keep an idle connection, so that they close it first.
CLEAN_UP_SECONDS = 5
DRAIN_SECONDS = 1  # For a request that has outlived its command.


@contextmanager
def answering(application: Callable[..., Awaitable[None]], listener: socket.socket, drain: int) -> Iterator[None]:
    """Answer on the socket while the block lasts. Requests that are still open then have `drain` seconds to end."""
    import uvicorn

    # Or a small write would wait up to 40 ms for the last one's receipt. Each connection inherits the option.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    config = uvicorn.Config(
        application,
        loop="uvloop",
        http="h11",  # httptools is a little faster, but puts no limit on the size of headers.
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        headers=[("server", "Loopcourt")],
        proxy_headers=False,  # The settings say which of them Django believes.
        reset_contextvars=True,  # No request may inherit the mark of a person from the last on its connection.
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=drain,
    )
    server = uvicorn.Server(config)
    # Off the main thread, uvicorn leaves the signals to us.
    thread = threading.Thread(target=server.run, args=[[listener]], name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def serving(gateway: "Gateway", listener: socket.socket) -> AbstractContextManager[None]:
    """Serve this gateway and nothing else. When the block is left, every request has been settled or charged."""
    return answering(GatewayApplication(gateway), listener, DRAIN_SECONDS)


class GatewayApplication:
    """A gateway with the life of a server. At the end, the requests that were cut get time to record that."""

    def __init__(self, gateway: "Gateway | None" = None) -> None:
        self.gateway = gateway
        self.answering: set[asyncio.Task[Any]] = set()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.aclose()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] == "http" and (task := asyncio.current_task()):
            guards.mark_as_machine()
            self.answering.add(task)
            task.add_done_callback(self.answering.discard)
            with suppress(asyncio.CancelledError):  # The server is stopping, and has logged that it cut the request.
                await self.answer(scope, receive, send)

    async def answer(self, scope: Any, receive: Any, send: Any) -> None:
        if self.gateway is None:  # It is slow to import, and neither the start nor other requests may wait for that.
            make_gateway = await asyncio.to_thread(import_string, "loops.gateway.app.Gateway")
            self.gateway = self.gateway or make_gateway()
        await self.gateway(scope, receive, send)

    async def aclose(self) -> None:
        if self.answering:  # The server has cancelled these, and does not wait for them.
            await asyncio.wait(self.answering, timeout=CLEAN_UP_SECONDS)
        if self.gateway:
            await self.gateway.aclose()
