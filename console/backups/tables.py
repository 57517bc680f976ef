"""Every model's rows as lines of JSON, which mean the same in SQLite and PostgreSQL.

Django's own serialisers round times to the millisecond, and load by `save`, a row at a time and with signals.
"""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from itertools import islice
from typing import Any

from django.apps import apps
from django.apps.registry import Apps
from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.functions import Cast
from django.utils.duration import duration_iso_string

from rulings.fields import JSONText

BATCH = 200
# A session is as good as a password, and a pulse would say that a process is alive. Restoring empties both.
LEFT_EMPTY = {"sessions.Session", "engine.Pulse"}

Table = type[models.Model]


def every_table(registry: Apps = apps) -> list[Table]:
    """List this version's tables or, given the registry of a migration, those of an earlier one."""
    found = registry.get_models(include_auto_created=True)
    return [each for each in found if each._meta.managed and not each._meta.proxy]


def columns(table: Table) -> list[Any]:
    return [field for field in table._meta.local_concrete_fields if not field.generated]


def layout() -> dict[str, list[str]]:
    return {table._meta.label: [field.attname for field in columns(table)] for table in every_table()}


def lines_of(table: Table) -> Iterator[bytes]:
    if table._meta.label in LEFT_EMPTY:
        return
    wanted = [
        Cast(each.name, models.TextField()) if isinstance(each, JSONText) else each.attname for each in columns(table)
    ]
    for row in table._base_manager.order_by("pk").values_list(*wanted).iterator(BATCH):
        yield json.dumps(row, default=_as_text, ensure_ascii=False).encode() + b"\n"


def _as_text(value: Any) -> str:
    """Write a value that JSON lacks in the form that its field's `to_python` reads."""
    match value:
        case bytes() | memoryview():
            return b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return duration_iso_string(value)
    return str(value)


def empty(table: Table) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {connection.ops.quote_name(table._meta.db_table)}")


def fill(table: Table, headings: list[str], lines: Iterable[bytes]) -> int:
    """Insert rows whose cells are in the order of `headings`. `bulk_create` would stamp `auto_now` fields afresh."""
    known = {field.attname: field for field in columns(table)}
    if sorted(headings) != sorted(known):
        raise ValueError(f"{table._meta.label} has other columns than its migrations make")
    database, fields, count = connections[DEFAULT_DB_ALIAS], [known[name] for name in headings], 0
    quoted = database.ops.quote_name
    names, places = ", ".join(quoted(field.column) for field in fields), ", ".join(["%s"] * len(fields))

    def stored(field: Any, value: Any) -> Any:
        as_it_is = value is None or isinstance(field, JSONText)
        return value if as_it_is else field.get_db_prep_save(field.to_python(value), database)

    rows = ([stored(*cell) for cell in zip(fields, json.loads(line), strict=True)] for line in lines)
    with database.cursor() as cursor:
        while batch := list(islice(rows, BATCH)):
            cursor.executemany(f"INSERT INTO {quoted(table._meta.db_table)} ({names}) VALUES ({places})", batch)
            count += len(batch)
        if database.vendor == "postgresql" and (key := table._meta.auto_field):
            # Only ever forwards: a rollback does not undo `setval`.
            cursor.execute(
                f"SELECT setval(ids, greatest((SELECT max({quoted(key.column)}) FROM {quoted(table._meta.db_table)}), "
                "nextval(ids))) FROM pg_get_serial_sequence(%s, %s) AS ids",
                [quoted(table._meta.db_table), key.column],
            )
    return count
