"""The few threads in which the gateway uses the database. A request holds one only while it queries."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import anyio
from anyio.lowlevel import RunVar
from django.db import Error, connection

from rulings.base.database import release_connection

P = ParamSpec("P")
T = TypeVar("T")
THREADS = 4

_limiter: RunVar[anyio.CapacityLimiter] = RunVar("gateway threads")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call the function in a thread. Once it has begun it is seen out, even if the request is cancelled."""

    def call() -> T:
        try:
            return function(*args, **kwargs)
        except Error:
            connection.close()
            raise
        finally:
            release_connection()

    if _limiter.get(None) is None:
        _limiter.set(anyio.CapacityLimiter(THREADS))
    return await anyio.to_thread.run_sync(call, limiter=_limiter.get())
