"""Migrating the database at start-up, and refusing data that a newer version has written."""

import pkgutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.files import locks
from django.db import DatabaseError, ProgrammingError, connection

from console.processes.environment import unusable_home
from rulings import outages
from rulings.base import progress
from rulings.base.errors import Refused

INSUFFICIENT_PRIVILEGE = "42501"  # PostgreSQL's SQLSTATE.

Migration = tuple[str, str]
"""A migration is known by its app's label and its name."""


def migrate() -> None:
    """Create or update the tables. Of many commands that start together, one does it while the others wait."""
    with _postgresql_lock() if connection.vendor == "postgresql" else _file_lock():
        try:
            applied = migrations_applied()
        except DatabaseError as error:
            if outages.advice(error):  # Such as a full disk, for which a restore would be the wrong advice.
                raise
            name = connection.settings_dict["NAME"]
            raise Refused(
                f"The database {name} cannot be read: {error}.", "Check its permissions, or restore it."
            ) from None
        refuse_newer_data("This console's database", applied)
        if behind := migrations_on_disk() - applied:
            _apply_migrations(len(behind))


def refuse_newer_data(holder: str, migrations: Iterable[Migration]) -> None:
    """Refuse data that has been through a migration which this version lacks, since it might be misread."""
    if unknown := set(migrations) - migrations_on_disk():
        raise Refused(
            f"{holder} was written by a newer version of Loopcourt: this one lacks its migration "
            f"{'.'.join(min(unknown))}. Nothing was changed.",
            "Install the newer version, or restore a backup from "
            "before the upgrade into a new data folder and database.",
        )


def _apply_migrations(total: int) -> None:
    from django.core.management import call_command
    from django.core.management.commands.migrate import Command

    applied = count(1)

    class Counting(Command):
        def migration_progress_callback(self, action: str, migration: object = None, fake: bool = False) -> None:
            if action == "apply_success":
                progress.report("migrations", next(applied), total)

    progress.report("migrations", 0, total)
    try:
        call_command(Counting(), verbosity=0, interactive=False, skip_checks=True)
    except ProgrammingError as error:
        if getattr(error.__cause__, "sqlstate", None) != INSUFFICIENT_PRIVILEGE:
            raise
        raise Refused(
            "The database's tables are behind this version of Loopcourt, and this role may not migrate them.",
            "Start `loopcourt web` with the DATABASE_URL of the database's owner, then try again.",
        ) from None


def migrations_on_disk() -> set[Migration]:
    """List this version's migrations by file name. Django's loader imports each, which would slow every command."""
    return {
        (app.label, module.name)
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([str(Path(app.path, "migrations"))])
    }


def migrations_applied() -> set[Migration]:
    if "django_migrations" not in connection.introspection.table_names():
        return set()
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        return set(cursor.fetchall())


@contextmanager
def _file_lock() -> Iterator[None]:
    try:
        file = (settings.LOOPCOURT_HOME / "migrate.lock").open("w")
    except OSError as error:
        raise unusable_home(error) from None
    with file:
        locks.lock(file, locks.LOCK_EX)
        yield


@contextmanager
def _postgresql_lock() -> Iterator[None]:
    import psycopg

    # Outside the pool, which would spend half a minute on a server that is down and then not say why.
    with connection.wrap_database_errors:
        own = psycopg.connect(**{"connect_timeout": 5, **connection.get_connection_params()}, autocommit=True)
    with own:
        own.execute("SELECT pg_advisory_lock(%s)", [zlib.crc32(b"migrate")])
        yield
