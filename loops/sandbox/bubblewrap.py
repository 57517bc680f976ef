"""Running a shell command under bubblewrap, and leaving none of its processes or folders behind."""

import fcntl
import os
import re
import selectors
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Literal, NamedTuple

import psutil
from django.conf import settings

from rulings.base.database import release_connection

WORK, CACHE = "/working-copy", "/setup-cache"  # Unusual names, since each hides any listed folder beneath it.
HOME = "/command-home"  # Under /tmp, Codex would not install the tool with which it edits files.
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Never all of / or /etc: a Unix socket can be connected to through a read-only mount, and /etc holds secrets.
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"]
ETC = ["alternatives", "ld.so.cache", "localtime", "passwd", "group", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs"]
ETC += ["pki/ca-trust/extracted", "ca-certificates/extracted"]  # Where those lead on Fedora and Arch.
ETC_FOR_THE_NETWORK = ["hosts", "resolv.conf", "nsswitch.conf"]
KEPT = 64_000  # Bytes of output from its start, and as many from its end.
POLL_SECONDS = 0.05
KILL_SECONDS = 10  # A process that is stuck in the kernel cannot be killed.
MARK = "LOOPCOURT_COMMAND_IN"
"""The variable by which an unsandboxed process is found after it has left its parent and its session."""

CutShort = Literal["", "time", "stop"]


@dataclass(frozen=True)
class Access:
    """What a command may reach besides its own folder."""

    network: bool = False
    read: Sequence[Path] = ()
    cache: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)


class CommandResult(NamedTuple):
    """How a command ended. `cut_short` says whether its time limit or a stop of the run ended it."""

    exit_code: int
    output: str
    cut_short: CutShort = ""


@cache
def is_available() -> bool:
    """Return whether bubblewrap works here. A container or the kernel can deny it namespaces."""
    if not shutil.which("bwrap"):
        return False
    with tempfile.TemporaryDirectory() as folder:
        tried = subprocess.run([*_bwrap_command(Path(folder), Access()), "/bin/true"], capture_output=True, check=False)
    return tried.returncode == 0


def run(
    script: str, folder: Path, access: Access, *, seconds: float, abandoned: threading.Event, given: str = ""
) -> CommandResult:
    """Run a script in the folder, with `given` as its standard input.

    Where there is no sandbox it runs without one, so the caller must have an approval or a waiver.
    """
    release_connection()
    boxed = is_available()
    with disposable_folder() as scratch, (scratch / "in").open("w+b") as stdin, (scratch / "info").open("wb") as info:
        stdin.write(given.encode(errors="replace"))
        stdin.seek(0)
        wrapper = _bwrap_command(folder, access, "--info-fd", str(info.fileno())) if boxed else []
        with subprocess.Popen(
            [*wrapper, "/bin/sh", "-c", script],
            cwd=folder,
            env=_environment(access, None if boxed else scratch),  # --setenv would show a key in the list of processes.
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[info.fileno()] if boxed else [],
            start_new_session=True,
        ) as process:
            assert process.stdout
            try:
                output, cut_short = _read_output(process, process.stdout, time.monotonic() + seconds, abandoned)
            finally:
                _kill_all(process, scratch, boxed=boxed)
    return CommandResult(124 if cut_short else process.returncode, output.decode(errors="replace"), cut_short)


def _environment(access: Access, bare_home: Path | None) -> dict[str, str]:
    bins = [str(path / "bin" if (path / "bin").is_dir() else path) for path in access.read]
    env = {"PATH": ":".join([*bins, SYSTEM_PATH]), "HOME": str(bare_home or HOME), "LANG": "C.UTF-8"}
    if bare_home:
        env[MARK] = str(bare_home)
    if access.cache:
        env["XDG_CACHE_HOME"] = str(access.cache if bare_home else CACHE)
    return {**env, **access.env}


def _read_output(
    process: subprocess.Popen[bytes], pipe: IO[bytes], deadline: float, abandoned: threading.Event
) -> tuple[bytes, CutShort]:
    """Return the start and the end of the command's output, and what cut the command short, if anything."""
    head, tail, size = b"", b"", 0
    cut_short: CutShort = ""
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while not abandoned.is_set() and time.monotonic() < deadline:
            ended = process.poll() is not None  # Asked first, so that what it wrote just before is still read.
            if selector.select(0 if ended else POLL_SECONDS) and (chunk := os.read(pipe.fileno(), 65_536)):
                room = KEPT - len(head)
                head, tail, size = head + chunk[:room], (tail + chunk[room:])[-KEPT:], size + len(chunk)
            elif ended:
                break
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.005)
        else:
            cut_short = "stop" if abandoned.is_set() else "time"
    missing = size - len(head) - len(tail)
    return head + (f"\n[{missing:,} bytes left out]\n".encode() if missing else b"") + tail, cut_short


def _bwrap_command(folder: Path, access: Access, *options: str) -> list[str]:
    etc = [*ETC, *(ETC_FOR_THE_NETWORK if access.network else [])]
    readable = [*map(Path, SYSTEM), *(Path("/etc", name) for name in etc), *access.read]
    home = Path(settings.LOOPCOURT_HOME).resolve()
    covering_home = [
        path / home.relative_to(path.resolve()) for path in readable if home.is_relative_to(path.resolve())
    ]
    return [
        str(shutil.which("bwrap")),
        *("--unshare-all", *(["--share-net"] if access.network else [])),
        *("--die-with-parent", "--new-session", "--cap-drop", "ALL", *options),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", HOME),
        *(part for path in readable for part in ("--ro-bind-try", str(path), str(path))),
        *(part for path in covering_home for part in ("--tmpfs", str(path), "--remount-ro", str(path))),
        *(["--bind", str(access.cache), CACHE] if access.cache else []),
        *("--bind", str(folder), WORK, "--chdir", WORK, "--remount-ro", "/", "--"),
    ]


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
        _remove(folder)
        os.close(held)


def remove_abandoned() -> None:
    """Remove the disposable folders that killed workers have left behind."""
    if work_folder().is_dir():
        with locked(work_folder(), fcntl.LOCK_EX):
            found = list(work_folder().iterdir())
        for folder in found:
            with suppress(BlockingIOError, FileNotFoundError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                _kill_marked(folder)  # A sandbox dies with its worker, but a bare command does not.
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


def _kill_all(process: subprocess.Popen[bytes], scratch: Path, *, boxed: bool) -> None:
    """Kill all that the command started, so that nothing is left that could still change its folder."""
    if process.poll() is None:
        _kill_trees([process.pid])
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    if not boxed:
        _kill_marked(scratch)
    elif first := re.search(r'"child-pid": (\d+)', (scratch / "info").read_text()):
        _kill_trees([int(first[1])])  # The first process of a namespace is the last to go.


def _kill_trees(pids: Iterable[int]) -> None:
    """Kill these processes and their descendants, and wait until they are gone."""
    doomed = []
    for pid in pids:
        with suppress(psutil.Error):
            doomed.append(process := psutil.Process(pid))
            doomed += process.children(recursive=True)
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + KILL_SECONDS
    while any(map(_is_alive, doomed)) and time.monotonic() < deadline:
        time.sleep(0.002)


def _kill_marked(folder: Path) -> None:
    """Kill the processes that were started without a sandbox in this folder, or beneath it."""
    deadline = time.monotonic() + KILL_SECONDS
    while time.monotonic() < deadline and (pids := [pid for pid in psutil.pids() if _is_marked(pid, folder)]):
        _kill_trees(pids)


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
