"""Giving up on a server that does not answer, while waiting for as long as it takes on one that is only busy.

No time limit can tell those two apart. So whoever has waited a moment asks whether the server takes a new connection.
"""

import threading
import time
from contextlib import suppress
from math import inf
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout
from psycopg_pool import ConnectionPool, PoolTimeout

from rulings.outages import patience

T = TypeVar("T")

ASK_AFTER = 0.5  # Seconds of waiting.
ASK_AFTER_IN_AN_OUTAGE = 0.05
ANSWER_KEPT = 1  # Seconds.
CONNECT_TIMEOUT = 2  # Seconds. This is the least that psycopg allows.


class Server:
    """What this process last learned by connecting afresh. One thread asks at a time, for all of them."""

    def __init__(self) -> None:
        self.parameters: dict[str, Any] = {}
        self._asking = threading.Lock()
        self._trouble: psycopg.Error | None = None
        self._answered_at = -inf

    def ask_after(self) -> float:
        return ASK_AFTER_IN_AN_OUTAGE if self._is_in_an_outage() else ASK_AFTER

    def trouble(self, waiting_since: float) -> psycopg.Error | None:
        """Why the server takes no connection, if it does not. In an outage, nobody waits for another's asking."""
        if self._asking.acquire(blocking=not self._is_in_an_outage()):
            try:
                is_old = time.monotonic() - self._answered_at > ANSWER_KEPT
                if is_old or (not self._trouble and self._answered_at < waiting_since):
                    self._trouble, self._answered_at = self._connect(), time.monotonic()
            finally:
                self._asking.release()
        return self._trouble

    def note_reply(self) -> None:
        """The server has answered a statement, which ends an outage sooner than asking would."""
        if self._trouble:
            self._trouble, self._answered_at = None, -inf

    def _is_in_an_outage(self) -> bool:
        return bool(self._trouble) and time.monotonic() - self._answered_at < ANSWER_KEPT + 2 * CONNECT_TIMEOUT

    def _connect(self) -> psycopg.Error | None:
        try:
            psycopg.connect(**self.parameters | {"connect_timeout": CONNECT_TIMEOUT}).close()
        except psycopg.Error as error:
            return error
        return None


server = Server()


def take_connection(pool: ConnectionPool[Any]) -> Any:
    """Left to itself, the pool waits half a minute for a server that is down, and then does not say why."""
    began, wait = time.monotonic(), server.ask_after()
    while True:
        with suppress(PoolTimeout):
            return pool.getconn(wait)
        if not (trouble := server.trouble(began)):
            return pool.getconn()
        if time.monotonic() - began >= patience.get():
            raise psycopg.OperationalError(str(trouble))
        wait = ANSWER_KEPT


class WatchedConnection(psycopg.Connection[Any]):
    """A connection that closes itself when the server hangs in the middle of a statement."""

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._watch(gen), *args, **kwargs)

    def _watch(self, exchange: PQGen[T]) -> PQGen[T]:
        """psycopg sends an exchange what its socket is ready for, and ten times a second that it is not ready."""
        began, ready = time.monotonic(), 0
        try:
            awaited = next(exchange)
            while True:
                if not (ready := (yield awaited)):
                    self._close_if_server_hangs(began)
                awaited = exchange.send(ready)
        except StopIteration as end:
            if ready:
                server.note_reply()
            result: T = end.value
            return result

    def _close_if_server_hangs(self, began: float) -> None:
        """A server that refuses new connections, as when it has too many, may well still be serving this one."""
        waited_enough = time.monotonic() - began >= max(server.ask_after(), patience.get())
        if waited_enough and isinstance(server.trouble(began), ConnectionTimeout):
            self.pgconn.finish()
            raise psycopg.OperationalError("The server has stopped answering, and takes no new connection.")
