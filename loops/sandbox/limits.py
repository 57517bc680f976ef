"""A command's limits on memory, processes and disk.

They are kept by measuring. An ordinary user can seldom make a control group or a quota, root is exempt from the
kernel's limit on processes, and Node, Bun and the JVM reserve far more address space than they use.
"""

import os
import re
import resource
import shutil
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import psutil
from pydantic import Field

from loops.sandbox import processes
from rulings.base.specs import Spec

MB = 2**20
POLL_SECONDS = 0.1
WALK_SECONDS = 2  # The least time between two walks of the folders, unless the disk is filling.
SPARE_PROCESSES = 2048  # The kernel's own limit lies this far above, so that ours is passed first and can be named.

Limit = Literal["memory", "processes", "disk"]


class Limits(Spec):
    """How much a command may use."""

    memory_mb: int | None = Field(None, ge=16, le=10**8)
    """For all its processes together. By default, half of the machine's memory and at least 2,048."""
    processes: int = Field(4096, ge=8, le=10**6)
    """How many it may have at once. Each thread counts as one."""
    disk_mb: int = Field(20_480, ge=1, le=10**9)
    """For its folder, its temporary files and a setup's cache together."""

    @property
    def most_memory_mb(self) -> int:
        return self.memory_mb or max(2048, psutil.virtual_memory().total // 2 // MB)

    def explain(self, limit: Limit) -> str:
        """Return a sentence for the end of the output of a command that passed this limit."""
        amount, name = {
            "memory": (f"{self.most_memory_mb:,} MB of memory", "memory_mb"),
            "processes": (f"{self.processes:,} processes and threads", "processes"),
            "disk": (f"{self.disk_mb:,} MB of disk", "disk_mb"),
        }[limit]
        return f"Ended at its limit of {amount}. To allow more, raise `sandbox.{name}`."


class Watch:
    """Measures a process with its descendants, and the folders in which they can write."""

    def __init__(self, pid: int, limits: Limits, folders: Sequence[Path], sandboxed: bool) -> None:
        self.pid, self.limits, self.folders, self.sandboxed = pid, limits, folders, sandboxed
        self.passed: Limit | Literal[""] = ""
        self._ended = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Set `passed` as soon as a limit is. Enter this before the command has started anything."""
        if self.sandboxed:
            self._tell_the_kernel()
        # Two threads, so that a long walk of the folders does not leave memory unwatched.
        threads = [threading.Thread(target=watch, daemon=True) for watch in (self._watch_processes, self._watch_disk)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._ended.set()
            for thread in threads:
                thread.join()

    def disk_left(self) -> int:
        """Return how many more bytes the command may store, which is negative if it has passed its limit."""
        command = ["du", "-skx", *map(str, self.folders)]
        if self.sandboxed and os.geteuid():  # Or else a folder with no permissions would hide what it holds.
            as_root = ["--unshare-user", "--uid", "0", "--cap-add", "CAP_DAC_READ_SEARCH", "--ro-bind", "/", "/"]
            command = ["bwrap", *as_root, *command]
        listed = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=False).stdout
        named = sum(int(kilobytes) * 1024 for kilobytes in re.findall(rb"^(\d+)\t", listed, re.MULTILINE))
        return self.limits.disk_mb * MB - named - _size_of_deleted_files(processes.tree(self.pid))

    def _tell_the_kernel(self) -> None:
        """Guard the machine between two measurements: cap forks, and offer the command first if memory runs out."""
        most = self.limits.processes + SPARE_PROCESSES
        for process in processes.tree(self.pid):
            with suppress(OSError, ValueError):  # A lower limit may be in force already.
                resource.prlimit(process.pid, resource.RLIMIT_NPROC, (most, most))
            with suppress(OSError):
                Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")

    def _watch_processes(self) -> None:
        most_memory = self.limits.most_memory_mb * MB
        while not self._ended.wait(POLL_SECONDS):
            tree = processes.tree(self.pid)
            if len(tree) > self.limits.processes or _total(psutil.Process.num_threads, tree) > self.limits.processes:
                self.passed = "processes"
            elif _total(_resident, tree) > most_memory and _total(_own_share, tree) > most_memory:
                self.passed = "memory"

    def _watch_disk(self) -> None:
        """Walk the folders now and then, and at once if the disk has lost more room than the command had left."""
        left, free, due = self.limits.disk_mb * MB, self._free(), time.monotonic() + WALK_SECONDS
        while left >= 0 and not self._ended.wait(POLL_SECONDS):
            if (began := time.monotonic()) > due or free - self._free() > left:
                free, left = self._free(), self.disk_left()
                due = began + max(WALK_SECONDS, 20 * (time.monotonic() - began))
        if left < 0:
            self.passed = "disk"

    def _free(self) -> int:
        return shutil.disk_usage(self.folders[0]).free


def _total(measure: Callable[[psutil.Process], int], tree: Sequence[psutil.Process]) -> int:
    total = 0
    for process in tree:
        with suppress(psutil.Error):
            total += measure(process)
    return total


def _resident(process: psutil.Process) -> int:
    return process.memory_info().rss


def _own_share(process: psutil.Process) -> int:
    """Return the process's memory, with each shared page divided among its users. This is slow to find out."""
    with suppress(psutil.AccessDenied, AttributeError):  # Only Linux knows it.
        return process.memory_full_info().pss
    return _resident(process)


def _size_of_deleted_files(tree: Sequence[psutil.Process]) -> int:
    """Return the size of the open files that have no name, such as temporary ones, which `du` cannot see."""
    sizes = {}
    for link in (link for process in tree for link in _open_files(process)):
        with suppress(OSError):
            if stat.S_ISREG((file := link.stat()).st_mode) and not file.st_nlink:
                sizes[file.st_dev, file.st_ino] = file.st_blocks * 512
    return sum(sizes.values())


def _open_files(process: psutil.Process) -> list[Path]:
    with suppress(OSError):
        return list(Path(f"/proc/{process.pid}/fd").iterdir())
    return []
