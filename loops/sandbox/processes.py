"""Finding and killing all the processes that a command has started."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

KILL_SECONDS = 10  # A process that is stuck in the kernel cannot be killed.
MARK = "LOOPCOURT_COMMAND_IN"
"""The variable by which an unsandboxed process is found after it has left its parent and its session."""


def tree(pid: int) -> list[psutil.Process]:
    """Return the process and its descendants, or nothing if it is gone."""
    with suppress(psutil.Error):
        first = psutil.Process(pid)
        return [first, *first.children(recursive=True)]
    return []


def kill_trees(pids: Iterable[int]) -> None:
    """Kill these processes and their descendants, and wait until they are gone."""
    doomed = [process for pid in pids for process in tree(pid)]
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + KILL_SECONDS
    while any(map(_is_alive, doomed)) and time.monotonic() < deadline:
        time.sleep(0.002)


def kill_marked(folder: Path) -> None:
    """Kill the processes that were started without a sandbox in this folder, or beneath it."""
    deadline = time.monotonic() + KILL_SECONDS
    while time.monotonic() < deadline and (pids := [pid for pid in psutil.pids() if _is_marked(pid, folder)]):
        kill_trees(pids)


def _is_marked(pid: int, folder: Path) -> bool:
    try:
        return Path(psutil.Process(pid).environ().get(MARK, "")).is_relative_to(folder)
    except (psutil.Error, OSError):
        return False


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
