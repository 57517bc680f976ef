"""Disposable folders, which are cleared away even if the process that used one is killed."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from loops.commands import processes


def root() -> Path:
    return Path(settings.LOOPCOURT_HOME) / "work"


@contextmanager
def disposable() -> Iterator[Path]:
    """It is locked while in use. The kernel drops that lock when a process dies, so none can go stale."""
    root().mkdir(mode=0o700, exist_ok=True)
    with locked(root(), fcntl.LOCK_SH):  # So that `clear_away` cannot see it between its making and its locking.
        folder = Path(tempfile.mkdtemp(dir=root()))
        held = os.open(folder, os.O_RDONLY)
        fcntl.flock(held, fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        _remove(folder)
        os.close(held)


def clear_away() -> None:
    """Remove those that no living process holds."""
    if root().is_dir():
        with locked(root(), fcntl.LOCK_EX):
            found = list(root().iterdir())
        for folder in found:
            with suppress(BlockingIOError, FileNotFoundError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                processes.end_marked(folder)  # A sandbox dies with its worker, but a bare command does not.
                _remove(folder)


@contextmanager
def locked(folder: Path, how: int) -> Iterator[None]:
    """Hold an `flock` of this kind on the folder."""
    held = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(held, how)
        yield
    finally:
        os.close(held)


def _remove(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # A command may have left folders that cannot be entered, or that are too deep for Python.
        for program in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*program, folder], capture_output=True, check=False)
