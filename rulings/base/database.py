"""What differs between SQLite and PostgreSQL for code that works in threads."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, Error, InterfaceError, InternalError, OperationalError, connection, connections
from django.db.models import QuerySet
from django.db.transaction import TransactionManagementError
from django.utils import timezone


def release_connection() -> None:
    """Hand this thread's connection back to the pool before a slow wait. SQLite has no pool to run dry."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


def leave_the_pool() -> None:
    """Give this thread a connection of its own, for work that must not queue behind everybody else's."""
    shared = connections[DEFAULT_DB_ALIAS]
    options = {name: value for name, value in shared.settings_dict["OPTIONS"].items() if name != "pool"}
    connections[DEFAULT_DB_ALIAS] = type(shared)({**shared.settings_dict, "OPTIONS": options}, DEFAULT_DB_ALIAS)


def take_turns(name: str) -> None:
    """Let one transaction at a time past this line. On SQLite, BEGIN IMMEDIATE has already seen to that."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(name.encode())])


# MERGED outages: Telling a failure of the database itself from a fault in what was asked of it, and saying which it
# was.


FULL = "The database's disk is full. Free some space on it."
DAMAGED = "The database is damaged. Restore it from a backup."
READ_ONLY = "The database cannot be written to. Check its permissions, and that it is not a replica."
BY_CODE = {
    "SQLITE_FULL": FULL,
    "SQLITE_IOERR": "The database's disk failed a read or a write. See whether it is full, or past a quota.",
    "SQLITE_CORRUPT": DAMAGED,
    "SQLITE_NOTADB": DAMAGED,
    "SQLITE_READONLY": READ_ONLY,
    "SQLITE_CANTOPEN": "The database's file cannot be opened. Check the permissions and free space of LOOPCOURT_HOME.",
    "SQLITE_BUSY": "Another process has kept the database locked. See which one has it open.",
    "53100": FULL,
    "25006": READ_ONLY,
    "XX001": DAMAGED,
    "XX002": DAMAGED,
}
"""By SQLite's name for the error, or PostgreSQL's SQLSTATE."""
OTHERWISE = "The database cannot be used. Check it, and DATABASE_URL or LOOPCOURT_HOME."

patience: ContextVar[float] = ContextVar("patience", default=30)
"""For how many seconds this thread waits for a database server that is known not to answer."""


@contextmanager
def impatient() -> Iterator[None]:
    """A worker waits out a restart, so as to keep what it has paid for. A page would only use up a web thread."""
    before = patience.set(0)
    try:
        yield
    finally:
        patience.reset(before)


def advice(error: BaseException | None) -> str:
    """The cause and the fix, which name no host or path. Empty if this error is not a failure of the database."""
    if isinstance(error, TransactionManagementError):  # A transaction that failed cannot always be rolled back.
        return advice(error.__cause__ or error.__context__)
    if not isinstance(error, Error):
        return ""
    sqlite_name = "_".join(getattr(error.__cause__, "sqlite_errorname", "").split("_")[:2])
    if known := BY_CODE.get(sqlite_name or getattr(error.__cause__, "sqlstate", None) or ""):
        return known
    # An InternalError is how PostgreSQL says that it has ended a silent transaction.
    return OTHERWISE if isinstance(error, OperationalError | InterfaceError | InternalError) else ""


def explain(error: BaseException) -> str:
    """The advice, the database's own words and any notes on the error, for a terminal or the log."""
    said = " ".join(str(error).split()).rstrip(".")
    return " ".join([advice(error), f"It said: {said}.", *getattr(error, "__notes__", [])])


# MERGED probes: Asking in one statement whether any of several queries would find a row.
# Building a query costs the ORM many times what the database spends on finding nothing. What is asked on every page
# or every tick, and nearly always finds nothing, is therefore compiled once.


Probe = Callable[[datetime], QuerySet[Any]]
"""Given the time, the rows that would mean work. It is called once, so it may compare with that time but not add to
it, and may depend on nothing else that changes."""

NOW = datetime(9000, 1, 1, tzinfo=UTC)  # Keeps the place of the real time among the parameters.


@cache
def _compiled(probes: tuple[Probe, ...]) -> tuple[str, list[Any]]:
    parts = [probe(NOW).query.exists().sql_with_params() for probe in probes]
    return "SELECT " + ", ".join(f"EXISTS({sql})" for sql, _ in parts), [each for _, given in parts for each in given]


def finding_rows(*probes: Probe) -> set[Probe]:
    if not probes:
        return set()
    sql, parameters = _compiled(probes)
    blank, now = map(connection.ops.adapt_datetimefield_value, (NOW, timezone.now()))
    with connection.cursor() as cursor:
        cursor.execute(sql, [now if each == blank else each for each in parameters])
        return {probe for probe, found in zip(probes, cursor.fetchone(), strict=True) if found}
