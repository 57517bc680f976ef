"""Replacing a console's data with a backup's, in one transaction.

This lies in `console` because restoring rewrites case law, which nothing in `loops` may do.
"""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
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
from loops.alerts.models import Copy
from loops.engine import transitions
from loops.engine.exceptions import Blocked, Halt
from loops.engine.journal import write_off_model_calls
from loops.engine.models import Pause, Pulse, Reason, Run, State, WaitsFor
from loops.ops.erasing import withdraw_unused_approvals
from loops.packs.updating import update_ready_made_loops
from loops.sales.team.models import SlackMessage
from loops.schedules import slots
from rulings.base import progress
from rulings.base.errors import NotAllowed, Refused
from rulings.law import book, guards
from rulings.law.models import Ruling
from rulings.people.access import log, require
from rulings.people.models import Activity, Role, User
from rulings.workspace import secrets

LARGEST_TOOL = 256_000_000  # Bytes.
SILENCE = timedelta(seconds=PULSE_EVERY + 10)


@dataclass(frozen=True)
class Restored:
    manifest: Manifest
    rulings: int
    halted: list[int]
    waiting: list[int]
    """The runs with a pause that is still open."""
    unreadable_secrets: list[str]
    set_aside: Path | None
    """A backup of what was replaced."""


def restore(
    by: User, path: Path, *, replace: bool = False, accept_loss: bool = False, nothing_ran_since: bool = False
) -> Restored:
    if guards.is_machine():
        raise NotAllowed("A loop or a tool cannot restore a backup.", "Ask an owner.")
    require(by, Role.OWNER, "restore a backup")
    with backups.opened(path) as (file, manifest), TemporaryDirectory(dir=settings.LOOPCOURT_HOME) as staged:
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
            with _refusing_damage(path), _upgraded(file, manifest) as current, guards.lifted():
                rulings = _load(*current, accept_loss)
                halted = [] if nothing_ran_since else _hold_unfinished_work(manifest.made_at)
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


@contextmanager
def _upgraded(file: ZipFile, manifest: Manifest) -> Iterator[tuple[ZipFile, Manifest]]:
    """Yield a zip of the backup's tables as this version has them, with its manifest.

    The usual migrations run on a scratch SQLite file, so the console's own database changes only in the restore itself.
    """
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


def _hold_unfinished_work(snapshot: datetime) -> list[int]:
    """Halt the runs that may have gone on after the backup was made, and return the ids of their roots.

    Alerts, messages and slots that were due are given up too, since the old console may have dealt with them.
    """
    when = f"{snapshot:%Y-%m-%d %H:%M} UTC"
    why = (
        f"It was unfinished in the backup of {when}, and may have gone on afterwards. "
        "Check what it did since then before you resume it: a resume makes those calls again."
    )
    unfinished = list(Run.objects.real().live().order_by("-pk"))  # Children first.
    for run in unfinished:
        _return_to_its_pause(run)
    moving = {run.family[0] for run in unfinished if not _only_waits_for_a_person(run)}
    live = [run for run in unfinished if run.family[0] in moving]
    for each in live:
        family = transitions.lock(each.family)
        if (run := family[-1]).is_live:
            write_off_model_calls(family)
            transitions.change(run, epoch=run.epoch + 1, worked_seconds=run.worked(snapshot), claimed_at=None)
            transitions.halt(run, Halt(Reason.STOPPED, why))
        if not each.ancestors:
            transitions.change(run, acknowledged_at=None)
    withdraw_unused_approvals(Run.objects.real())
    Copy.objects.filter(state=Copy.State.WAITING).update(state=Copy.State.UNCONFIRMED)
    SlackMessage.objects.filter(state=SlackMessage.State.DUE).update(state=SlackMessage.State.UNCONFIRMED)
    slots.restart_from(timezone.now())  # The old console may have fired them.
    return sorted(each.pk for each in live if not each.ancestors)


def _return_to_its_pause(run: Run) -> None:
    """Make a run wait again, if only a new ruling queued it. Its call is judged anyway once it is approved."""
    if run.state != State.QUEUED or run.stop_asked_by or not (pause := run.pauses.open().first()):
        return
    others = run.entries.filter(ended_at=None).exclude(pk=pause.entry_id)
    if not others.exists():
        blocked = Blocked(WaitsFor.PERSON, pause.why, pause.deadline)
        blocked.path = pause.entry.path
        transitions.wait(run, blocked)


def _only_waits_for_a_person(run: Run) -> bool:
    """Say whether a run waits for a person or a child, with no timer but a pause's deadline to set it going."""
    if run.state != State.WAITING or run.waits_for not in (WaitsFor.PERSON, WaitsFor.CHILD):
        return False
    return run.wake_at is None or run.pauses.open().filter(deadline=run.wake_at).exists()
