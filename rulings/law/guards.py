"""What keeps case law as it was recorded: triggers in both databases, and on SQLite an authorizer as well.

They stop mistakes, including those of Python tools. They do not stop somebody who holds the database and means harm;
the hash chain is there to show what such a person did.
"""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from django.db import ProgrammingError, connection, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from rulings.base.database import advisory_lock
from rulings.base.errors import NotAllowed
from rulings.law import worker_role
from rulings.law.chain import FIRST_PREVIOUS

logger = logging.getLogger(__name__)

RULINGS, HEAD = TABLES = "law_ruling", "law_head"
REFUSAL = "Case law is never changed. An owner can record a later ruling that supersedes or repeals this one."

# When each statement is refused. No condition names the other table, which would make SQLite refuse to rebuild it.
REFUSED_WHEN = {
    (RULINGS, "INSERT"): f"NEW.number <> (SELECT coalesce(max(number), 0) + 1 FROM {RULINGS})",
    (RULINGS, "UPDATE"): "TRUE",
    (RULINGS, "DELETE"): "TRUE",
    (HEAD, "INSERT"): f"EXISTS (SELECT 1 FROM {HEAD})",
    (HEAD, "UPDATE"): "NEW.number <> OLD.number + 1",
    (HEAD, "DELETE"): "TRUE",
}

_TEMPORARY = {sqlite3.SQLITE_CREATE_TEMP_TABLE, sqlite3.SQLITE_CREATE_TEMP_VIEW, sqlite3.SQLITE_CREATE_TEMP_TRIGGER}

_machine: ContextVar[bool] = ContextVar("machine")
_unmarked_is_machine = threading.Event()
_unshadowed: WeakSet[Any] = WeakSet()  # The pool hands each connection out many times.


def mark_as_machine() -> None:
    """Keep this thread, which must be a tool's own, from writing case law for the rest of its life."""
    _machine.set(True)


def mark_as_person() -> None:
    """Let this thread write case law. It must be one that answers web requests, and so never runs a tool file."""
    _machine.set(False)


def is_machine() -> bool:
    return _machine.get(_unmarked_is_machine.is_set())


@contextmanager
def other_threads_as_machines() -> Iterator[None]:
    """Take every other thread for a tool's until it is marked, since one that a tool starts inherits no mark."""
    token = _machine.set(is_machine())
    _unmarked_is_machine.set()
    try:
        yield
    finally:
        _unmarked_is_machine.clear()
        _machine.reset(token)


def _trigger_name(table: str, statement: str) -> str:
    return f"{table}_guard_{statement.lower()}"


def _guards() -> dict[tuple[str, str], str]:
    truncating = {(table, "TRUNCATE"): "TRUE" for table in TABLES if connection.vendor == "postgresql"}
    return REFUSED_WHEN | truncating


def _trigger_source(table: str, statement: str, condition: str) -> str:
    """Return the text that the database keeps: SQLite's whole trigger, or the body of PostgreSQL's function."""
    if connection.vendor == "sqlite":
        return (
            f"CREATE TRIGGER {_trigger_name(table, statement)} BEFORE {statement} ON {table} "
            f"WHEN {condition} BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
        )
    return (
        f"BEGIN IF {condition} OR current_setting('loopcourt.recording', true) IS DISTINCT FROM 'on' THEN "
        f"RAISE EXCEPTION '{REFUSAL}' USING ERRCODE = 'restrict_violation'; END IF; RETURN NEW; END"
    )


def _remove(cursor: Any) -> None:
    for table, statement in _guards():
        on = "" if connection.vendor == "sqlite" else f" ON {table}"
        cursor.execute(f"DROP TRIGGER IF EXISTS {_trigger_name(table, statement)}{on}")


def _install(cursor: Any) -> None:
    _remove(cursor)
    for (table, statement), condition in _guards().items():
        name, source = _trigger_name(table, statement), _trigger_source(table, statement, condition)
        if connection.vendor == "sqlite":
            cursor.execute(source)
            continue
        when = f"BEFORE {statement} ON {table} FOR EACH {'STATEMENT' if condition == 'TRUE' else 'ROW'}"
        cursor.execute(f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $${source}$$")
        cursor.execute(f"CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()")
        cursor.execute(f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}")  # Or replica mode would skip it.


def missing_triggers() -> list[str]:
    """Return the names of the triggers that are gone, disabled or rewritten."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT tbl_name, name, sql FROM sqlite_master WHERE type = 'trigger'"
            if connection.vendor == "sqlite"
            else "SELECT tgrelid::regclass::text, tgname, prosrc FROM pg_trigger "
            "JOIN pg_proc ON pg_proc.oid = tgfoid WHERE tgenabled = 'A'"
        )
        found = set(cursor.fetchall())
    return [
        _trigger_name(table, statement)
        for (table, statement), condition in _guards().items()
        if (table, _trigger_name(table, statement), _trigger_source(table, statement, condition)) not in found
    ]


def reinstall() -> None:
    """Put missing guards back, if this process's role can."""
    if not (gone := ", ".join(missing_triggers())) or not _tables_exist():
        return
    try:
        with lifted():
            logger.warning("Putting back missing guards of case law: %s.", gone)
    except ProgrammingError:
        logger.warning("Guards of case law are missing: %s. Start `loopcourt web` as the tables' owner.", gone)


def existing_tables() -> set[str]:
    """Return which of the two tables exist. Django's list would take a tool's temporary table for a dropped one."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name IN (%s, %s)"
            if connection.vendor == "sqlite"
            else "SELECT relname FROM pg_class WHERE relname IN (%s, %s) "
            "AND relpersistence <> 't' AND pg_table_is_visible(oid)",
            TABLES,
        )
        return {name for (name,) in cursor.fetchall()}


def _tables_exist() -> bool:
    return existing_tables() == set(TABLES)


def _authorize(action: int, first: str | None, second: str | None, database: str | None, trigger: str | None) -> int:
    match action:
        case sqlite3.SQLITE_INSERT | sqlite3.SQLITE_UPDATE | sqlite3.SQLITE_DELETE | sqlite3.SQLITE_DROP_TABLE:
            denied = first in TABLES
        case sqlite3.SQLITE_ALTER_TABLE | sqlite3.SQLITE_CREATE_TRIGGER | sqlite3.SQLITE_DROP_TRIGGER:
            denied = second in TABLES
        case sqlite3.SQLITE_CREATE_INDEX:  # A unique one could keep the owner from recording.
            denied = second in TABLES
        case sqlite3.SQLITE_CREATE_TABLE | sqlite3.SQLITE_CREATE_VIEW | sqlite3.SQLITE_CREATE_VTABLE:
            denied = database == "temp"  # CREATE TABLE temp.x, which is the same as CREATE TEMP TABLE x.
        case sqlite3.SQLITE_PRAGMA:
            denied = str(first).lower() == "writable_schema"
        case _:  # A temporary table could stand in front of the real one, and an attached file is a second way in.
            denied = action in _TEMPORARY or action == sqlite3.SQLITE_ATTACH
    return sqlite3.SQLITE_DENY if denied else sqlite3.SQLITE_OK


def _set_authorizer(database: BaseDatabaseWrapper, on: bool) -> None:
    if database.vendor == "sqlite":
        database.ensure_connection()
        database.connection.set_authorizer(_authorize if on else None)


def _refuse_the_machine() -> None:
    if is_machine():
        raise NotAllowed("A loop or a tool cannot lift the guards of case law.", "It can file a proposal.")


def guard_new_connection(connection: BaseDatabaseWrapper, **kwargs: Any) -> None:
    _set_authorizer(connection, True)
    if connection.vendor == "postgresql" and connection.connection not in _unshadowed:
        # Temporary tables are searched first unless they are named, and a tool's would outlive it in the pool.
        path = "concat_ws(', ', nullif(current_setting('search_path'), ''), 'pg_temp')"
        connection.connection.execute(f"SELECT set_config('search_path', {path}, false)")
        _unshadowed.add(connection.connection)


def before_migrating(using: str, **kwargs: Any) -> None:
    _refuse_the_machine()
    _set_authorizer(connections[using], False)


def after_migrating(using: str, **kwargs: Any) -> None:
    """Install the guards again, because SQLite silently drops a table's triggers when a migration rebuilds it."""
    if _tables_exist():
        with lifted(), connection.cursor() as cursor:
            cursor.execute(
                f"INSERT INTO {HEAD} (id, number, hash) SELECT 1, 0, %s "
                f"WHERE NOT EXISTS (SELECT 1 FROM {HEAD}) AND NOT EXISTS (SELECT 1 FROM {RULINGS})",
                [FIRST_PREVIOUS],
            )
            worker_role.renew_grants()
    _set_authorizer(connections[using], True)


@contextmanager
def open_for_recording() -> Iterator[None]:
    """Let this connection, which is in a transaction, add the next ruling and move the head on to it."""
    _refuse_the_machine()
    if connection.vendor == "sqlite":
        _set_authorizer(connection, False)
        try:
            yield
        finally:
            _set_authorizer(connection, True)
    else:
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL loopcourt.recording = 'on'")
            yield
            cursor.execute("SET LOCAL loopcourt.recording = 'off'")


@contextmanager
def lifted() -> Iterator[None]:
    """Open a transaction that has no guards, and that ends with all of them in place."""
    with transaction.atomic(), open_for_recording(), connection.cursor() as cursor:
        advisory_lock("case law")
        _remove(cursor)
        yield
        _install(cursor)
