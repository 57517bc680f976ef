"""Upgrading the tables of an earlier version's backup, with the same migrations that upgrade a database.

That happens in a scratch SQLite file, so the console's own database changes only in the one transaction of a restore.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.utils import ConnectionHandler

from console.backups import archive
from console.backups.archive import Manifest
from rulings import progress
from rulings.law import guards


@contextmanager
def upgraded(file: ZipFile, manifest: Manifest) -> Iterator[tuple[ZipFile, Manifest]]:
    """Give a zip of the backup's tables as this version has them, with its manifest."""
    if manifest.migrations == archive.latest_migrations():
        yield file, manifest
        return
    with (
        TemporaryDirectory(dir=settings.LOOPCOURT_HOME, prefix=".upgrade-") as folder,
        ZipFile(Path(folder, "tables.zip"), "w", ZIP_DEFLATED, compresslevel=1) as converted,
    ):
        with _scratch_database(Path(folder, "scratch.sqlite3")) as scratch:
            progress.tell("making the tables of the backup's version")
            earlier = MigrationExecutor(scratch).migrate(list(manifest.migrations.items()))
            with transaction.atomic():
                archive.load_tables(file, manifest, earlier.apps)
            progress.tell("upgrading")
            MigrationExecutor(scratch).migrate(list(archive.latest_migrations().items()))
            contents = archive.save_tables(converted)
        yield converted, manifest.model_copy(update=contents)


@contextmanager
def _scratch_database(path: Path) -> Iterator[BaseDatabaseWrapper]:
    """Stand in for this thread's default database, so that a data migration need not say which one it means."""
    options = {"init_command": "PRAGMA synchronous=OFF"}
    described = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": options}
    own, scratch = connections[DEFAULT_DB_ALIAS], ConnectionHandler({DEFAULT_DB_ALIAS: described})[DEFAULT_DB_ALIAS]
    connections[DEFAULT_DB_ALIAS] = scratch
    try:
        with guards.open_for_recording():
            yield scratch
    finally:
        scratch.close()
        connections[DEFAULT_DB_ALIAS] = own
