"""Replacing a console's data with a backup's, in one transaction."""

import filecmp
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.utils import ConnectionHandler
from django.utils import timezone

from console.ops import backups
from console.ops.backups import Manifest
from console.processes.lifetime import PULSE_EVERY
from console.processes.migrating import refuse_newer_data
from loops.engine.models import Pause, Pulse, Run
from loops.ops.retention import hold_unfinished_work
from loops.packs.updating import update_ready_made_loops
from rulings.base import progress
from rulings.base.errors import NotAllowed, Refused
from rulings.law import book, guards
from rulings.law.models import Ruling
from rulings.people.access import log, require
from rulings.people.models import Activity, Role, User
from rulings.workspace import secrets

# MERGED upgrading: Upgrading the tables of an earlier version's backup, with the same migrations that upgrade a
# database.
# That happens in a scratch SQLite file, so the console's own database changes only in the one transaction of a
# restore.


@contextmanager
def upgraded(file: ZipFile, manifest: Manifest) -> Iterator[tuple[ZipFile, Manifest]]:
    """Give a zip of the backup's tables as this version has them, with its manifest."""
    if manifest.migrations == backups.latest_migrations():
        yield file, manifest
        return
    with (
        TemporaryDirectory(dir=settings.LOOPCOURT_HOME, prefix=".upgrade-") as folder,
        ZipFile(Path(folder, "tables.zip"), "w", ZIP_DEFLATED, compresslevel=1) as converted,
    ):
        with _scratch_database(Path(folder, "scratch.sqlite3")) as scratch:
            progress.report("making the tables of the backup's version")
            earlier = MigrationExecutor(scratch).migrate(list(manifest.migrations.items()))
            with transaction.atomic():
                backups.load_tables(file, manifest, earlier.apps)
            progress.report("upgrading")
            MigrationExecutor(scratch).migrate(list(backups.latest_migrations().items()))
            contents = backups.save_tables(converted)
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


# MERGED restoring: Replacing a console's data with a backup's, in one transaction.


LARGEST_TOOL = 256_000_000  # Bytes.
SILENCE = timedelta(seconds=PULSE_EVERY + 10)


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    rulings: int
    halted: list[int]
    waiting: list[int]
    """Runs with a pause that is still open."""
    unreadable_secrets: list[str]
    set_aside: Path | None
    """A backup of what was replaced."""


def restore(
    by: User, path: Path, *, replace: bool = False, accept_loss: bool = False, nothing_ran_since: bool = False
) -> Restored:
    if guards.is_machine():
        raise NotAllowed("A loop or a tool cannot restore a backup.", "Ask an owner.")
    require(by, Role.OWNER, "restore a backup")
    with backups.opened(path) as (file, manifest), tempfile.TemporaryDirectory(dir=settings.LOOPCOURT_HOME) as staged:
        refuse_newer_data(str(path), manifest.migrations.items())
        if Pulse.objects.filter(at__gt=timezone.now() - SILENCE).exists():
            raise Refused(
                "This console is running.", f"Stop its processes, wait {SILENCE.seconds} seconds, and try again."
            )
        with _refusing_damage(path):
            _stage_tools(file, manifest, Path(staged))
        if (has_data := _has_data(Path(staged), manifest)) and not replace:
            raise Refused("This console has data.", "Restore into a new data folder and database, or add --replace.")
        aside = settings.LOOPCOURT_HOME / f"before-restore-{timezone.now():%Y%m%dT%H%M%S%f}.zip" if has_data else None
        if aside:
            backups.write(aside)
        try:
            with _refusing_damage(path), upgraded(file, manifest) as current, guards.lifted():
                rulings = _load(*current, accept_loss)
                halted = [] if nothing_ran_since else hold_unfinished_work(manifest.made_at)
                log(by, f"restored the backup {path.name}, made at {manifest.made_at:%Y-%m-%d %H:%M} UTC")
        except Refused:
            if aside:
                aside.unlink()
            book.read()  # Or this process would remember the backup's case law for a moment.
            raise
        shutil.copytree(staged, backups.tools_folder(), dirs_exist_ok=True)
    update_ready_made_loops()
    waiting = sorted(set(Pause.objects.open().values_list("run", flat=True)))
    return Restored(manifest, rulings, halted, waiting, secrets.unreadable_names(), aside)


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (*backups.DAMAGE, TypeError, ValidationError) as error:
        raise Refused(f"{path} is damaged: {error}. Nothing was changed.", "Use another copy.") from None
    except (DatabaseError, OSError) as error:
        raise Refused(f"Could not restore {path}: {str(error).strip()}.", "Nothing was changed.") from None


def _has_data(staged: Path, manifest: Manifest) -> bool:
    """Say whether a restore would replace anything. Whatever people have set up shows in the activity log."""
    files = {name: backups.tools_folder() / name for name in manifest.tools}
    in_the_way = any(
        ours.exists() and not filecmp.cmp(ours, staged / name, shallow=False) for name, ours in files.items()
    )
    return in_the_way or any(table.objects.exists() for table in (User, Activity, Run, Ruling))


def _stage_tools(file: ZipFile, manifest: Manifest, folder: Path) -> None:
    for name in manifest.tools:
        target = (folder / name).resolve()
        if not target.is_relative_to(folder.resolve()):
            raise ValueError(f"the tool file {name!r} lies outside the tools folder")
        if file.getinfo(f"tools/{name}").file_size > LARGEST_TOOL:
            raise Refused(f"The tool file {name!r} is larger than {LARGEST_TOOL:,} bytes.", "Back up without it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.read(f"tools/{name}"))


def _load(file: ZipFile, manifest: Manifest, accept_loss: bool) -> int:
    """Load the backup's tables, check its case law, and return how many rulings it has."""
    before = dict(Ruling.objects.values_list("hash", "number"))
    backups.load_tables(file, manifest, apps)
    law = book.read()
    if law.fault:
        raise Refused(
            f"The backup's case law fails verification. {law.fault} Nothing was changed.", "Use another backup."
        )
    lost = sorted(before[each] for each in before.keys() - {ruling.hash for ruling in law.rulings})
    if lost and not accept_loss:
        raise Refused(
            f"The backup lacks this console's case law from ruling {lost[0]} on. Nothing was changed.",
            "To give those rulings up, add --accept-loss.",
        )
    return len(law.rulings)
