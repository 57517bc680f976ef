import select
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db.backends.postgresql import base
from psycopg import Connection, IsolationLevel, RawCursor

from rulings.postgresql.watching import WatchedConnection, server, take_connection

# These end a connection whose other end has vanished, as in a failover. DATABASE_URL may give others.
TIME_LIMITS = {"connect_timeout": 5, "keepalives_idle": 15, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
# The pool doubles its pause between tries to connect. Starting afresh soon lets it notice that the server is back.
POOL = {"connection_class": WatchedConnection, "reconnect_timeout": 5}


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any  # Django's property, which its stubs lack.

    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if pool := settings_dict["OPTIONS"].get("pool"):
            pool.update(POOL)
        super().__init__(settings_dict, *args, **kwargs)

    def get_connection_params(self) -> dict[str, Any]:
        return TIME_LIMITS | super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Connection:
        self.isolation_level = IsolationLevel.READ_COMMITTED
        server.parameters = conn_params
        if not self.pool:
            return WatchedConnection.connect(**conn_params)
        self.pool.open()
        return self._first_alive()

    def fetch_prepared(self, sql: str, params: Sequence[Any]) -> tuple[Any, ...] | None:
        """With $1, $2 and so on. Django's own cursor writes the values into the text, so nothing could be prepared."""
        with self.wrap_database_errors, self._borrowed() as connection:
            cursors = vars(connection).setdefault("loopcourt_cursors", {})  # Each keeps its adapters for its text.
            if sql not in cursors:
                cursors[sql] = RawCursor(connection)
            return cursors[sql].execute(sql, params, prepare=True).fetchone()

    @contextmanager
    def _borrowed(self) -> Iterator[Connection]:
        """The thread's own connection if it has one, and otherwise one from the pool for just this long."""
        if self.connection or self.in_atomic_block or not self.pool or self.pool.closed:
            self.ensure_connection()
            yield self.connection
            return
        connection = self._first_alive()
        try:
            if not connection.autocommit:  # It was given back in mid-transaction, and the pool would undo our write.
                connection.autocommit = True
            yield connection
        finally:
            self.pool.putconn(connection)

    def _first_alive(self) -> Connection:
        """An idle connection has something to read only if the server has hung up.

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
