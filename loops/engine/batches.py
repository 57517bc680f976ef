"""The journal's SQL. Writes are gathered, and committed together only if their guards hold.

On PostgreSQL a batch is one prepared statement. The ORM took longer to build these than the database takes to commit
them: docs/reference/performance.md has the figures.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model

from loops.budgets.caps import Amount
from loops.budgets.ledger import Headroom, quarter_of
from loops.engine.models import Body, Entry, Run
from loops.engine.store import fingerprint_sql
from rulings.base.prepared import numbered

GO = "{go}"  # In a write: true if the guards hold.
NEW_ENTRY = "{new_entry}"  # The id of the row that the write before this one inserted.

# The guard of every batch: this worker's epoch is still the run's. With premises, the guard adds UNCHANGED.
HELD = "SELECT 1 FROM engine_run WHERE id = %s AND epoch = %s AND state = 'running'"
LOCKED = "SELECT 1 FROM engine_run WHERE id = %s"  # In its place, for one who holds the row's lock and no lease.
UNCHANGED = """ AND stop_asked_by = '' AND model_calls = %s AND cost + reserved_usd = %s
    AND input_tokens + output_tokens + reserved_tokens = %s AND NOT EXISTS (SELECT 1 FROM engine_stopswitch)
    AND (SELECT hash FROM law_head) = %s"""
CHECKED_TOTALS = [["model_calls"], ["cost", "reserved_usd"], ["input_tokens", "output_tokens", "reserved_tokens"]]
# Every rise in spending passes through the meter's one row. With premises, it may rise only WITHIN the headroom.
CLAIM = "UPDATE budgets_meter SET usd = usd + %s, tokens = tokens + %s WHERE {go}"
WITHIN = " AND series = %s AND usd + %s <= %s AND tokens + %s <= %s"
POST = """INSERT INTO budgets_spend AS s (usd, tokens, cached_tokens, reserved_usd, reserved_tokens, quarter, lineage)
    SELECT %s, %s, %s, %s, %s, %s, %s WHERE {go} ON CONFLICT (quarter, lineage) DO UPDATE SET
    usd = s.usd + excluded.usd, tokens = s.tokens + excluded.tokens,
    cached_tokens = s.cached_tokens + excluded.cached_tokens,
    reserved_usd = s.reserved_usd + excluded.reserved_usd,
    reserved_tokens = s.reserved_tokens + excluded.reserved_tokens"""
SETTLE = """UPDATE budgets_spend SET usd = usd + %s, tokens = tokens + %s, cached_tokens = cached_tokens + %s,
    reserved_usd = reserved_usd + %s, reserved_tokens = reserved_tokens + %s
    WHERE quarter = %s AND lineage = %s AND {go}"""
DRAFTED = ("run_id", "path", "kind", "name", "created_at", "outages", "outage_since")
BODY_FIELDS = tuple(each.attname for each in Body._meta.fields if not each.primary_key)


class Premises(NamedTuple):
    """The facts that admission took for granted when it allowed a call without a lock.

    The statement that starts the call checks these, and also that the run's totals are as its worker last saw them and
    that nobody has asked it or everything to stop.
    """

    law: str
    """The hash at the head of the case law's chain."""
    definitions: str | None = None
    """The fingerprint of the models and budgets that a model call was quoted by."""
    headroom: Headroom | None = None
    """The reading of the meter up to which every budget has room."""


class Statement(NamedTuple):
    sql: str
    params: Sequence[Any]
    inserts: Entry | None = None


class Change(NamedTuple):
    entry: Entry
    fields: tuple[str, ...]
    body_fields: tuple[str, ...]


@dataclass
class Batch:
    """Writes that are committed together. The objects in memory change at once, and the database at `commit`."""

    changes: dict[int, Change] = field(default_factory=dict)
    totals: dict[int, Counter[str]] = field(default_factory=dict)
    postings: dict[tuple[datetime, str], tuple[Amount, Amount]] = field(default_factory=dict)
    claimed: Amount = field(default_factory=Amount)
    progress: bool = False

    def __bool__(self) -> bool:
        return bool(self.changes or self.totals or self.postings)

    def copy(self) -> "Batch":
        totals = {run: counts.copy() for run, counts in self.totals.items()}
        return Batch(dict(self.changes), totals, dict(self.postings), self.claimed, self.progress)

    def write(self, entry: Entry, body: dict[str, Any] | None = None, **changes: Any) -> None:
        """Change these fields of an entry, and those in `body` of its body."""
        vars(entry).update(changes)
        if body:
            vars(entry.body).update(body)
        _, fields, body_fields = self.changes.get(id(entry)) or (entry, (), ())
        merged = (tuple(dict.fromkeys([*old, *new])) for old, new in [(fields, changes), (body_fields, body or ())])
        self.changes[id(entry)] = Change(entry, *merged)

    def add(self, runs: Sequence[Run], *, progress: bool = False, **amounts: int) -> None:
        """Add to the totals of these runs. `progress` also clears the count of the run's reclaims."""
        self.progress |= progress
        for run in runs:
            counts = self.totals.setdefault(run.pk, Counter())
            for name, amount in amounts.items():
                counts[name] += amount
                vars(run)[name] += amount

    def post(self, lineage: str, reserved_at: datetime, *, spent: Amount, reserved: Amount) -> None:
        """Add to the ledger at the time of the call's reservation, since that is the period it was checked against."""
        key = quarter_of(reserved_at), lineage
        before = self.postings.get(key) or (Amount(), Amount())
        self.postings[key] = before[0] + spent, before[1] + reserved
        self.claimed += (spent + reserved).at_least(Amount())

    def commit(
        self, run: Run, renewed_until: datetime | None = None, premises: Premises | None = None, *, locked: bool = False
    ) -> bool:
        """Write it all. Write nothing and return False if the run has left that epoch or a premise has failed."""
        database = connections[DEFAULT_DB_ALIAS]
        guard = Statement(LOCKED, [run.pk]) if locked and not premises else self._guard(database, run, premises)
        claim = self._claim(premises)
        writes = [*self._entries(database), *self._totals(database, run, renewed_until), *self._postings(database)]
        execute = _as_one_statement if database.vendor == "postgresql" else _one_by_one
        ids = execute(database, guard, claim, bool(premises and premises.headroom), writes)
        if ids is None:
            return False
        for entry, pk in zip([write.inserts for write in writes if write.inserts], ids, strict=True):
            body = entry.body
            entry.id = vars(body)["entry_id"] = pk  # Django would forget the body's entry if it saw this change.
            entry._state.adding = body._state.adding = False
        return True

    def _guard(self, database: BaseDatabaseWrapper, run: Run, premises: Premises | None) -> Statement:
        if premises is None:
            return Statement(HELD, [run.pk, run.epoch])
        # The run in memory has this batch added already, so take it off to get what the row should hold.
        ours = self.totals.get(run.pk) or Counter()
        calls, usd, tokens = (sum(vars(run)[name] - ours[name] for name in names) for names in CHECKED_TOTALS)
        params = [run.pk, run.epoch, calls, usd, tokens, premises.law]
        if premises.definitions is None:
            return Statement(HELD + UNCHANGED, params)
        same_definitions = f" AND {fingerprint_sql(database.vendor)} = %s"
        return Statement(HELD + UNCHANGED + same_definitions, [*params, premises.definitions])

    def _claim(self, premises: Premises | None) -> Statement | None:
        """Return the statement that raises the meter, which with a headroom fails if that would be passed."""
        usd, tokens = self.claimed.usd, self.claimed.tokens
        if premises and (room := premises.headroom):
            return Statement(CLAIM + WITHIN, [usd, tokens, room.series, usd, room.up_to.usd, tokens, room.up_to.tokens])
        return Statement(CLAIM, [usd, tokens]) if usd or tokens else None

    def _entries(self, database: BaseDatabaseWrapper) -> Iterator[Statement]:
        for entry, fields, body_fields in self.changes.values():
            if entry.pk is None:
                fields = tuple(dict.fromkeys([*DRAFTED, *fields]))
                yield Statement(_insert(Entry, fields), _values(database, entry, fields), entry)
                yield Statement(_insert(Body, BODY_FIELDS), _values(database, entry.body, BODY_FIELDS))
                continue
            if fields:
                yield Statement(_update(Entry, fields), [*_values(database, entry, fields), entry.pk])
            if body_fields:
                yield Statement(_update(Body, body_fields), [*_values(database, entry.body, body_fields), entry.pk])

    def _totals(self, database: BaseDatabaseWrapper, run: Run, until: datetime | None) -> Iterator[Statement]:
        for pk, counts in self.totals.items():
            sets, params = [f"{name} = {name} + %s" for name in counts], list[Any](counts.values())
            if pk == run.pk and self.progress:
                sets.append("reclaims = 0")
            if pk == run.pk and until:  # The heartbeat passes over a row that is locked, as a busy run's often is.
                sets.append("lease_until = %s")
                params.append(database.ops.adapt_datetimefield_value(until))
            if sets:
                yield Statement(f"UPDATE engine_run SET {', '.join(sets)} WHERE id = %s AND {GO}", [*params, pk])

    def _postings(self, database: BaseDatabaseWrapper) -> Iterator[Statement]:
        for (quarter, lineage), (spent, reserved) in self.postings.items():
            amounts = [spent.usd, spent.tokens + spent.cached, spent.cached, reserved.usd, reserved.tokens]
            # What gives anything back has its row already, and as a new row it would break a constraint.
            sql = SETTLE if min(reserved.usd, reserved.tokens) < 0 else POST
            yield Statement(sql, [*amounts, database.ops.adapt_datetimefield_value(quarter), lineage])


@cache
def _insert(model: type[Model], fields: tuple[str, ...]) -> str:
    """Build an INSERT of these fields. The others' defaults are written into its text, where they cost nothing."""
    values = dict.fromkeys(fields, "%s")
    for each in model._meta.fields:
        if not each.primary_key and each.column not in values:
            default = each.get_default()
            values[each.column] = "NULL" if default is None else repr(getattr(default, "value", default))
    if model is Body:
        values["entry_id"] = NEW_ENTRY
    columns = ", ".join(f'"{name}"' for name in values)
    return f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {', '.join(values.values())} WHERE {GO}"


@cache
def _update(model: type[Model], fields: tuple[str, ...]) -> str:
    sets = ", ".join(f'"{name}" = %s' for name in fields)
    return f"UPDATE {model._meta.db_table} SET {sets} WHERE {model._meta.pk.column} = %s AND {GO}"


def _values(database: BaseDatabaseWrapper, row: Model, fields: tuple[str, ...]) -> list[Any]:
    held = vars(row)
    if isinstance(row, Body):
        return [Body._meta.get_field(name).get_prep_value(held[name]) for name in fields]  # type: ignore[union-attr]
    adapt = database.ops.adapt_datetimefield_value
    return [adapt(value) if isinstance(value := held[name], datetime) else value for name in fields]


def _one_by_one(
    database: BaseDatabaseWrapper, guard: Statement, claim: Statement | None, must_claim: bool, writes: list[Statement]
) -> list[int] | None:
    """Commit on SQLite, which has no writes inside WITH. Its transaction has the only write lock throughout."""
    with transaction.atomic(savepoint=False), database.cursor() as cursor:
        if not cursor.execute(guard.sql, guard.params).fetchone():
            return None
        if claim and not cursor.execute(claim.sql.format(go="1"), claim.params).rowcount and must_claim:
            return None
        ids = []
        for write in writes:
            cursor.execute(write.sql.format(go="1", new_entry="last_insert_rowid()"), write.params)
            if write.inserts:
                ids.append(cursor.lastrowid)
        return ids


def _as_one_statement(
    database: Any, guard: Statement, claim: Statement | None, must_claim: bool, writes: list[Statement]
) -> list[int] | None:
    """Commit on PostgreSQL, in one round trip. Return the ids of the new entries, or None if a guard failed."""
    shape = tuple((write.sql, write.inserts is not None) for write in writes)
    sql = _composed(guard.sql, claim.sql if claim else "", must_claim, shape)
    params = [param for statement in (guard, claim, *writes) if statement for param in statement.params]
    rows = database.fetch_prepared(sql, params)
    return list(rows[0]) if rows else None


@lru_cache(maxsize=256)
def _composed(guard: str, claim: str, must_claim: bool, writes: tuple[tuple[str, bool], ...]) -> str:
    """Chain the parts into one statement. Each waits on the last, so it locks the run, the meter, then the rest."""
    parts = [f"held AS ({guard} FOR NO KEY UPDATE)"]
    if claim:
        parts.append(f"claimed AS ({claim.format(go='EXISTS (SELECT FROM held)')} RETURNING 1)")
    claimed = f" WHERE (SELECT count(*) FROM claimed) >= {must_claim:d}" if claim else ""
    parts.append(f"go AS MATERIALIZED (SELECT FROM held{claimed})")
    for number, (sql, inserts) in enumerate(writes):
        sql = sql.format(go="EXISTS (SELECT FROM go)", new_entry=f"(SELECT id FROM write_{number - 1})")
        parts.append(f"write_{number} AS ({sql}{' RETURNING id' if inserts else ''})")
    ids = [f"(SELECT id FROM write_{number})" for number, (_, inserts) in enumerate(writes) if inserts]
    return numbered(f"WITH {', '.join(parts)} SELECT {', '.join(ids)} FROM go")
