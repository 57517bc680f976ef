"""The definitions that every call depends on. A process keeps them, and one small query says if they still hold."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from django.db import DEFAULT_DB_ALIAS, connections

from loops.budgets.ledger import Allowance
from loops.budgets.spec import BudgetSpec
from loops.engine.definitions import store
from loops.providers.spec import ModelSpec
from loops.tools.mcp import McpSpec
from rulings.workspace import secrets
from rulings.workspace.models import zone


@dataclass(frozen=True)
class Setting:
    stamp: str
    models: dict[str, ModelSpec]
    budgets: list[BudgetSpec]
    servers: list[McpSpec]
    zone: ZoneInfo
    allowances: dict[str, Allowance] = field(default_factory=dict)
    """By lineage: how much the budgets left when admission last added them up."""

    def learn_secrets(self) -> None:
        """Call this before storing anything from outside, so that every key a definition names is redacted from it."""
        specs: list[ModelSpec | McpSpec] = [*self.models.values(), *self.servers]
        secrets.learn_variables(name for spec in specs for name in spec.secret_names)


_last_read: Setting | None = None


@cache
def stamp_sql(vendor: str) -> str:
    """Their very text, the console's zone, and each secret's seal. Whoever changes one need tell nobody."""
    joined = "string_agg" if vendor == "postgresql" else "group_concat"
    return f"""(
        SELECT coalesce({joined}((SELECT data FROM engine_version WHERE id = current_id), kind), '')
            || coalesce((SELECT time_zone FROM workspace_workspace), '')
            || coalesce((SELECT {joined}(substr(sealed, length(sealed) - 23), '') FROM workspace_secret), '')
        FROM engine_definition WHERE kind IN ('model', 'budget', 'mcp'))"""


def current() -> Setting:
    global _last_read
    stamp, found = _read_stamp(), _last_read
    if found is None or found.stamp != stamp:
        models = {model.name: model for model in store.all_of(ModelSpec)}
        secrets.learn()
        found = _last_read = Setting(stamp, models, store.all_of(BudgetSpec), store.all_of(McpSpec), zone())
    return found


def last_read() -> Setting:
    """Return the definitions as this process last read them, with no query to ask whether they still hold."""
    return _last_read or current()


def _read_stamp() -> str:
    database: Any = connections[DEFAULT_DB_ALIAS]
    sql = f"SELECT {stamp_sql(database.vendor)}"
    if database.vendor == "postgresql":
        return database.fetch_prepared(sql, [])[0]
    with database.cursor() as cursor:
        return cursor.execute(sql).fetchone()[0]
