"""Connections, locks and cheap queries that work alike on SQLite and PostgreSQL."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import QuerySet
from django.utils import timezone

T = TypeVar("T")

server_wait_seconds: ContextVar[float] = ContextVar("server_wait_seconds", default=30)
"""The seconds for which this thread waits for a database server that is known not to answer."""


Probe = Callable[[datetime], QuerySet[Any]]
"""A function from the time to the rows that would mean work.

It is called only once, so it may compare with that time but not add to it, and may depend on nothing else that changes.
"""

TIME_PLACEHOLDER = datetime(9000, 1, 1, tzinfo=UTC)  # It stands for the real time in a compiled probe.


def in_batches(keys: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Split the keys into lists that are short enough for an `IN` clause."""
    ordered = list(keys)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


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
    """Hold the named lock until the transaction ends. On SQLite, BEGIN IMMEDIATE already admits one at a time."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(name.encode())])


@contextmanager
def without_waiting_for_server() -> Iterator[None]:
    """Fail at once if the server is down.

    A worker waits out a restart, so as to keep what it has paid for. A page would only use up a web thread.
    """
    before = server_wait_seconds.set(0)
    try:
        yield
    finally:
        server_wait_seconds.reset(before)


@cache
def _compile(probes: tuple[Probe, ...]) -> tuple[str, list[Any]]:
    parts = [probe(TIME_PLACEHOLDER).query.exists().sql_with_params() for probe in probes]
    return "SELECT " + ", ".join(f"EXISTS({sql})" for sql, _ in parts), [each for _, given in parts for each in given]


def probes_with_rows(*probes: Probe) -> set[Probe]:
    """Return the probes that find a row, by asking one statement that is compiled only once.

    Building a query costs the ORM many times what the database spends on finding nothing. That matters for what is
    asked on every page or every tick.
    """
    if not probes:
        return set()
    sql, parameters = _compile(probes)
    placeholder, now = map(connection.ops.adapt_datetimefield_value, (TIME_PLACEHOLDER, timezone.now()))
    with connection.cursor() as cursor:
        cursor.execute(sql, [now if each == placeholder else each for each in parameters])
        return {probe for probe, found in zip(probes, cursor.fetchone(), strict=True) if found}
