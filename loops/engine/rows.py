"""The few statements that find a run and change its row. They are written out for the reason that `batches` gives."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import connection

from loops.engine.models import Run
from loops.engine.turns import Line

BULKY = ("input", "output", "redo", "script")
EVERY_COLUMN = ", ".join(f'"{field.column}"' for field in Run._meta.fields)
SMALL_COLUMNS = ", ".join(f'"{field.column}"' for field in Run._meta.fields if field.name not in BULKY)
CLAIM = f"""
    UPDATE engine_run SET state = 'running', epoch = epoch + 1, claimed_at = %s, lease_until = %s,
        waits_for = '', wake_at = NULL, detail = ''
    WHERE {{which}} RETURNING {EVERY_COLUMN}"""
WORKABLE = "id = %s AND (state = 'queued' OR state = 'waiting' AND wake_at <= %s)"
# The condition of the index `run_by_line`, spelt so that no other index fits it. A queue fills faster than statistics
# follow, and PostgreSQL would then choose an index on `state` and sort the whole queue to find one run.
QUEUED = "SELECT id FROM engine_run WHERE LOWER(state) = 'queued'"
FIRST_IN_LINE = f"""
    id = ({QUEUED} AND lineage = %s AND purpose = %s AND released = %s AND id >= %s ORDER BY id LIMIT 1{{lock}})"""
FIRST = "ORDER BY lineage, purpose, released, id LIMIT 1"
# This hops through that index from the head of one line to the head of the next, so its cost depends on the number of
# lines and not on their length. GROUP BY, a join, or one comparison of all three columns may each read every run.
HEADS = f"""
    WITH RECURSIVE head(id) AS (
        SELECT ({QUEUED} {FIRST})
        UNION ALL
        SELECT (
            SELECT COALESCE(
                ({QUEUED} AND lineage = seen.lineage AND purpose = seen.purpose AND released > seen.released {FIRST}),
                ({QUEUED} AND lineage = seen.lineage AND purpose > seen.purpose {FIRST}),
                ({QUEUED} AND lineage > seen.lineage {FIRST}))
            FROM engine_run seen WHERE seen.id = head.id)
        FROM head WHERE id IS NOT NULL)
    SELECT
        (SELECT lineage FROM engine_run WHERE id = head.id),
        (SELECT purpose FROM engine_run WHERE id = head.id),
        (SELECT released FROM engine_run WHERE id = head.id),
        id,
        (SELECT COALESCE(root_id, id) FROM engine_run WHERE id = head.id)
    FROM head WHERE id IS NOT NULL"""
CURRENT_DEFINITION = """
    SELECT definition.id, version.data FROM engine_run run
    JOIN engine_definition definition ON definition.id = run.loop_id
    JOIN engine_version version ON version.id = definition.current_id
    WHERE run.id = %s AND run.purpose = 'real'"""
# A process that froze with these locks would hold up every other, and the scheduler that should take its runs back.
# So the server ends the transaction if it falls silent for as long as a lease lasts.
END_IF_SILENT = "set_config('idle_in_transaction_session_timeout', %s, true)"
LOCK = f"AND {END_IF_SILENT} IS NOT NULL ORDER BY id FOR NO KEY UPDATE"
SHORTEST_SILENCE = 5  # Seconds.
RENEW = """UPDATE engine_run SET lease_until = %s
    WHERE id IN (SELECT id FROM engine_run WHERE id = %s AND epoch = %s AND state = 'running'{lock})"""


def lines() -> list[Line]:
    """Every line that has a run in it."""
    return [Line(*row) for row in _rows(HEADS)]


def claimed(run_id: int, now: datetime, until: datetime) -> Run | None:
    """Claim this run, if it is `workable`."""
    at, ends = map(connection.ops.adapt_datetimefield_value, (now, until))
    return next(iter(Run.objects.raw(CLAIM.format(which=WORKABLE), [at, ends, run_id, at])), None)


def claimed_from(line: Line, now: datetime, until: datetime) -> Run | None:
    """Claim the oldest run of the line. Workers that race get one each, and none waits for another."""
    at, ends = map(connection.ops.adapt_datetimefield_value, (now, until))
    claim = CLAIM.format(which=FIRST_IN_LINE.format(lock=_skipping_locked()))
    return next(iter(Run.objects.raw(claim, [at, ends, line.lineage, line.purpose, line.released, line.first])), None)


def current_definition(run_id: int) -> list[tuple[int, str]]:
    """The id of a real run's loop, with the JSON text of the loop's current version. Empty if there is none."""
    return _rows(CURRENT_DEFINITION, run_id)


def loops_of_working_runs() -> list[int]:
    """A loop's id for each real run that holds a lease. Asked by loop, a database may read the loop's whole history."""
    return _column("SELECT loop_id FROM engine_run WHERE state = 'running' AND purpose = 'real'")


def end_transaction_if_silent() -> None:
    """For a transaction that is about to take a lock other than a run's."""
    if connection.vendor == "postgresql":
        _rows(f"SELECT {END_IF_SILENT}", f"{SHORTEST_SILENCE}s")


def locked(ids: Sequence[int]) -> list[Run]:
    if not ids:
        return []
    select = f"SELECT {SMALL_COLUMNS} FROM engine_run WHERE id IN ({', '.join(['%s'] * len(ids))})"
    if connection.vendor != "postgresql":
        return list(Run.objects.raw(f"{select} ORDER BY id", ids))
    silence = max(settings.LOOPCOURT_LEASE_SECONDS, SHORTEST_SILENCE)
    return list(Run.objects.raw(f"{select} {LOCK}", [*ids, f"{silence:.0f}s"]))


def renew(run_id: int, epoch: int, until: datetime) -> None:
    """One statement, so that a process cannot freeze with the lock."""
    ends = connection.ops.adapt_datetimefield_value(until)
    with connection.cursor() as cursor:
        cursor.execute(RENEW.format(lock=_skipping_locked()), [ends, run_id, epoch])


def update(run_id: int, changes: Mapping[str, Any]) -> None:
    with connection.cursor() as cursor:
        fields: list[Any] = [Run._meta.get_field(name) for name in changes]
        values = [field.get_db_prep_save(changes[field.attname], cursor.db) for field in fields]
        sets = ", ".join(f'"{field.column}" = %s' for field in fields)
        cursor.execute(f"UPDATE engine_run SET {sets} WHERE id = %s", [*values, run_id])


def any_is_short_of_money() -> bool:
    """Whether a run that a worker can take up waits for money. A cooperative run's agent asks again by itself."""
    waiting = "state = 'waiting' AND waits_for = 'money' AND NOT cooperative"
    return bool(_column(f"SELECT id FROM engine_run WHERE {waiting} LIMIT 1"))


def everything_is_stopped() -> bool:
    return bool(_column("SELECT id FROM engine_stopswitch"))


def _skipping_locked() -> str:
    return " FOR NO KEY UPDATE SKIP LOCKED" if connection.vendor == "postgresql" else ""


def _column(sql: str) -> list[int]:
    return [value for (value,) in _rows(sql)]


def _rows(sql: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())
