"""Serving HTTP from a thread of this process. That is how a command gets a gateway where no web process runs."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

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
        loop="asyncio",
        http="h11",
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
    relaying: set[asyncio.Task[Any]] = set()

    async def application(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            if relaying:  # The server has cancelled these, and does not wait for them to record that they were cut.
                await asyncio.wait(relaying, timeout=CLEAN_UP_SECONDS)
            await gateway.aclose()
            await send({"type": "lifespan.shutdown.complete"})
        elif task := asyncio.current_task():
            guards.mark_as_machine()
            relaying.add(task)
            task.add_done_callback(relaying.discard)
            with suppress(asyncio.CancelledError):
                await gateway(scope, receive, send)

    return answering(application, listener, DRAIN_SECONDS)
