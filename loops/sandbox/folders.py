"""Disposable folders, which are cleared away even after the worker that made them is killed."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from loops.sandbox.processes import kill_marked


def work_folder() -> Path:
    """Return the folder that holds all disposable folders."""
    return Path(settings.LOOPCOURT_HOME) / "work"


@contextmanager
def disposable_folder() -> Iterator[Path]:
    """Make a folder for the length of a `with` block.

    It is locked while in use. The kernel drops the lock when a process dies, which is how `remove_abandoned` knows it.
    """
    work_folder().mkdir(mode=0o700, exist_ok=True)
    # Under this lock, `remove_abandoned` cannot see the folder between its making and its own locking.
    with locked(work_folder(), fcntl.LOCK_SH):
        folder = Path(tempfile.mkdtemp(dir=work_folder()))
        held = os.open(folder, os.O_RDONLY)
        fcntl.flock(held, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        remove(folder)
        os.close(held)


def remove_abandoned() -> None:
    """Remove the disposable folders that killed workers have left behind."""
    if work_folder().is_dir():
        with locked(work_folder(), fcntl.LOCK_EX):
            found = list(work_folder().iterdir())
        for folder in found:
            with suppress(BlockingIOError, FileNotFoundError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                kill_marked(folder)  # A sandbox dies with its worker, but a bare command does not.
                remove(folder)


@contextmanager
def locked(folder: Path, how: int) -> Iterator[None]:
    """Hold an `flock` of this kind on the folder."""
    held = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(held, how)
        yield
    finally:
        os.close(held)


def remove(folder: Path) -> None:
    """Remove a folder in which a command has worked."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # A command may have left folders that cannot be entered, or that are too deep for Python.
        for program in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*program, folder], capture_output=True, check=False)
