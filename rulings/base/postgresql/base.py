"""A backend that gives up on a server that does not answer, and waits as long as it takes on one that is only busy.

No time limit can tell those two apart. So whoever has waited a moment asks whether the server takes a new connection.
"""

import select
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from typing import Any, TypeVar

import psycopg
from django.db.backends.postgresql import base
from psycopg import Connection, IsolationLevel, RawCursor
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout
from psycopg_pool import ConnectionPool, PoolTimeout

from rulings.base.database import server_wait_seconds

T = TypeVar("T")

ASK_AFTER = 0.5  # Seconds of waiting.
ASK_AFTER_IN_AN_OUTAGE = 0.05
ANSWER_KEPT = 1  # Seconds.
CONNECT_TIMEOUT = 2  # Seconds. This is the least that psycopg allows.

# These end a connection whose other end has vanished, as in a failover. DATABASE_URL may give others.
TIME_LIMITS = {"connect_timeout": 5, "keepalives_idle": 15, "keepalives_interval": 5, "tcp_user_timeout": 30_000}


class ServerHealth:
    """What this process last learned by connecting afresh. One thread asks at a time, for all of them."""

    def __init__(self) -> None:
        self.parameters: dict[str, Any] = {}
        self._asking = threading.Lock()
        self._error: psycopg.Error | None = None
        self._answered_at = -inf

    def ask_after(self) -> float:
        return ASK_AFTER_IN_AN_OUTAGE if self._is_in_an_outage() else ASK_AFTER

    def connection_error(self, waiting_since: float) -> psycopg.Error | None:
        """Return why the server takes no connection, if it does not. In an outage, nobody waits for another thread."""
        if self._asking.acquire(blocking=not self._is_in_an_outage()):
            try:
                is_old = time.monotonic() - self._answered_at > ANSWER_KEPT
                if is_old or (not self._error and self._answered_at < waiting_since):
                    self._error, self._answered_at = self._connect(), time.monotonic()
            finally:
                self._asking.release()
        return self._error

    def note_reply(self) -> None:
        """Record that the server has answered a statement, which ends an outage sooner than asking would."""
        if self._error:
            self._error, self._answered_at = None, -inf

    def _is_in_an_outage(self) -> bool:
        return bool(self._error) and time.monotonic() - self._answered_at < ANSWER_KEPT + 2 * CONNECT_TIMEOUT

    def _connect(self) -> psycopg.Error | None:
        try:
            psycopg.connect(**self.parameters | {"connect_timeout": CONNECT_TIMEOUT}).close()
        except psycopg.Error as error:
            return error
        return None


server = ServerHealth()


def take_connection(pool: ConnectionPool[Any]) -> Any:
    """Take a connection. Left to itself, the pool would wait half a minute for a dead server, and not say why."""
    began, wait = time.monotonic(), server.ask_after()
    while True:
        with suppress(PoolTimeout):
            return pool.getconn(wait)
        if not (error := server.connection_error(began)):
            return pool.getconn()
        if time.monotonic() - began >= server_wait_seconds.get():
            raise psycopg.OperationalError(str(error))
        wait = ANSWER_KEPT


class WatchedConnection(psycopg.Connection[Any]):
    """A connection that closes itself when the server hangs in the middle of a statement."""

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._watch(gen), *args, **kwargs)

    def _watch(self, exchange: PQGen[T]) -> PQGen[T]:
        """Relay an exchange, and look at the server each time that psycopg says that the socket is not ready."""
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
        """Close only on a timeout. A server that refuses new connections may well still be serving this one."""
        waited_enough = time.monotonic() - began >= max(server.ask_after(), server_wait_seconds.get())
        if waited_enough and isinstance(server.connection_error(began), ConnectionTimeout):
            self.pgconn.finish()
            raise psycopg.OperationalError("The server has stopped answering, and takes no new connection.")


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any  # Django's property, which its stubs lack.

    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if pool := settings_dict["OPTIONS"].get("pool"):
            # The pool doubles its pause between tries to connect. Starting afresh soon lets it see the server return.
            pool.update(connection_class=WatchedConnection, reconnect_timeout=5)
        super().__init__(settings_dict, *args, **kwargs)

    def get_connection_params(self) -> dict[str, Any]:
        return TIME_LIMITS | super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Connection:
        self.isolation_level = IsolationLevel.READ_COMMITTED
        server.parameters = conn_params
        if not self.pool:
            return WatchedConnection.connect(**conn_params)
        self.pool.open()
        return self._take_live_connection()

    def fetch_prepared(self, sql: str, params: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Return the rows of a prepared statement with $1, $2 and so on. Django's own cursor cannot prepare one."""
        with self.wrap_database_errors, self._borrow_connection() as connection:
            cursors = vars(connection).setdefault("prepared_cursors", {})  # Each keeps its adapters for its text.
            if sql not in cursors:
                cursors[sql] = RawCursor(connection)
            cursor = cursors[sql].execute(sql, params, prepare=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

    @contextmanager
    def _borrow_connection(self) -> Iterator[Connection]:
        """Lend the thread's own connection if it has one, and otherwise one from the pool for just this long."""
        if self.connection or self.in_atomic_block or not self.pool or self.pool.closed:
            self.ensure_connection()
            yield self.connection
            return
        connection = self._take_live_connection()
        try:
            if not connection.autocommit:  # It was given back in mid-transaction, and the pool would undo our write.
                connection.autocommit = True
            yield connection
        finally:
            self.pool.putconn(connection)

    def _take_live_connection(self) -> Connection:
        """Return the first pooled connection with nothing to read. An idle one has something only if it was hung up.

        Django's own health check asks the server, which made a turn of an agent a third slower.
        """
        while True:
            connection: Connection = take_connection(self.pool)
            listening = select.poll()
            listening.register(connection, select.POLLIN)
            if not listening.poll(0):
                return connection
            connection.close()
            self.pool.putconn(connection)
