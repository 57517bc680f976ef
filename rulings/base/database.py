"""What differs between SQLite and PostgreSQL for code that works in threads."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import QuerySet
from django.utils import timezone


def release_connection() -> None:
    """Hand this thread's connection back to the pool before a slow wait. SQLite has no pool to run dry."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


def use_own_connection() -> None:
    """Give this thread a connection of its own, for work that must not queue behind everybody else's."""
    shared = connections[DEFAULT_DB_ALIAS]
    options = {name: value for name, value in shared.settings_dict["OPTIONS"].items() if name != "pool"}
    connections[DEFAULT_DB_ALIAS] = type(shared)({**shared.settings_dict, "OPTIONS": options}, DEFAULT_DB_ALIAS)


def advisory_lock(name: str) -> None:
    """Let one transaction at a time past this line. On SQLite, BEGIN IMMEDIATE has already seen to that."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(name.encode())])


server_wait_seconds: ContextVar[float] = ContextVar("patience", default=30)
"""For how many seconds this thread waits for a database server that is known not to answer."""


@contextmanager
def without_waiting_for_server() -> Iterator[None]:
    """A worker waits out a restart, so as to keep what it has paid for. A page would only use up a web thread."""
    before = server_wait_seconds.set(0)
    try:
        yield
    finally:
        server_wait_seconds.reset(before)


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


def probes_with_rows(*probes: Probe) -> set[Probe]:
    if not probes:
        return set()
    sql, parameters = _compiled(probes)
    blank, now = map(connection.ops.adapt_datetimefield_value, (NOW, timezone.now()))
    with connection.cursor() as cursor:
        cursor.execute(sql, [now if each == blank else each for each in parameters])
        return {probe for probe, found in zip(probes, cursor.fetchone(), strict=True) if found}
