"""The process's one background event loop. Async clients live on it, so that a stop can cancel their calls."""

import threading
from collections.abc import Awaitable, Callable
from concurrent import futures
from functools import cache
from typing import TypeVar

import anyio
from anyio.from_thread import BlockingPortal

T = TypeVar("T")

CHECK_SECONDS = 0.05  # This is how late an abandonment can be noticed. A result is noticed at once.

_starting = threading.Lock()


class Abandoned(Exception):
    """The caller stopped waiting. The other side may have acted on the call all the same."""


def portal() -> BlockingPortal:
    """Return the way into the background loop, which is started on first use."""
    with _starting:
        return _start()


@cache
def _start() -> BlockingPortal:
    # Not start_blocking_portal(): left open, it would wait at exit for a thread that no longer runs.
    started: futures.Future[BlockingPortal] = futures.Future()

    async def serve() -> None:
        async with BlockingPortal() as opened:
            started.set_result(opened)
            await opened.sleep_until_stopped()

    threading.Thread(target=anyio.run, args=[serve], name="portal", daemon=True).start()
    return started.result()


def wait(async_fn: Callable[[], Awaitable[T]], abandoned: threading.Event) -> T:
    """Run `async_fn` on the loop and return its result, or cancel it once `abandoned` is set."""
    if abandoned.is_set():
        raise Abandoned
    future = portal().start_task_soon(async_fn)
    while not futures.wait([future], timeout=CHECK_SECONDS).done:
        if abandoned.is_set() and future.cancel():
            raise Abandoned
    return future.result()
