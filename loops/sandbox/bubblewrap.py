"""Running a shell command under bubblewrap, and leaving none of its processes behind."""

import json
import os
import selectors
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO, Literal, NamedTuple

from django.conf import settings

from loops.sandbox import processes
from loops.sandbox.folders import disposable_folder
from loops.sandbox.limits import Limit, Limits, Watch
from loops.sandbox.network import NAME_FILES, PROXY_VARIABLES, Network
from loops.sandbox.services import LOOPBACK, Service, listen_inside
from loops.tools import Call
from rulings.base.database import release_connection

WORK, CACHE = "/working-copy", "/setup-cache"  # Unusual names, since each hides any listed folder beneath it.
HOME = "/command-home"  # Under /tmp, Codex would not install the tool with which it edits files.
INPUT = "/command-input"
# These are folders on disk. As tmpfs, their files would take memory that belongs to no process.
TEMPORARY = {"tmp": "/tmp", "home": HOME, "shm": "/dev/shm"}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# Never all of / or /etc: a Unix socket can be connected to through a read-only mount, and /etc holds secrets.
SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"]
ETC = ["alternatives", "ld.so.cache", "localtime", "passwd", "group", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs"]
ETC += ["pki/ca-trust/extracted", "ca-certificates/extracted"]  # Where those lead on Fedora and Arch.
KEPT = 64_000  # Bytes of output from its start, and as many from its end.
POLL_SECONDS = 0.05
# The script waits until its sockets and limits are in place. Unlike bubblewrap's --block-fd, this does not go on
# if the worker dies meanwhile.
GATE = 'echo >&0 && read -r _ && exec /bin/sh -c "$1" <"$2"'

CutShort = Literal["", "time", "stop", "service"] | Limit
EXIT_CODES = {"time": 124, "stop": 124, "service": 124, "memory": 137, "processes": 137, "disk": 137}


@dataclass(frozen=True)
class Access:
    """What a command may reach besides its own folder, and how much it may use."""

    network: bool = False
    """Public addresses and listed hosts. Without it, a sandbox has only its own loopback, with the `services` on it."""
    read: Sequence[Path] = ()
    cache: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    services: Sequence[Service] = ()
    limits: Limits = field(default_factory=Limits)


class CommandResult(NamedTuple):
    """How a command ended. `cut_short` names the limit that ended it, or says that a stop or a service did."""

    exit_code: int
    output: str
    cut_short: CutShort = ""


@cache
def is_available() -> bool:
    """Return whether bubblewrap works here. A container or the kernel can deny it namespaces."""
    if not shutil.which("bwrap"):
        return False
    with tempfile.TemporaryDirectory() as folder:
        sandbox = _bwrap_command(Path(folder), Access())
        return subprocess.run([*sandbox, "/bin/true"], capture_output=True, check=False).returncode == 0


def run(script: str, folder: Path, access: Access, *, seconds: float, call: Call, given: str = "") -> CommandResult:
    """Run a script in the folder, with `given` as its standard input.

    Where there is no sandbox it runs without one, so the caller must have an approval or a waiver.
    """
    release_connection()
    deadline = time.monotonic() + seconds
    network = Network(call)
    with ExitStack() as stack:
        scratch = stack.enter_context(disposable_folder())
        (scratch / "input").write_bytes(given.encode(errors="replace"))
        gate, their_gate = map(stack.enter_context, socket.socketpair())
        with their_gate:
            start = _start_sandboxed if is_available() else _start_bare
            process = start(script, folder, access, scratch, their_gate, stack)
        assert process.stdout
        watch = Watch(process.pid, access.limits, [folder, scratch, *filter(None, [access.cache])], is_available())
        try:
            gate.settimeout(processes.KILL_SECONDS + seconds)
            if gate.recv(1):  # Or else bubblewrap has failed, and its output says why.
                if is_available():
                    _connect(_first_pid(scratch), access, network, stack)
                stack.enter_context(watch.running())
                gate.sendall(b"\n")

            def reason_to_end() -> CutShort:
                if call.abandoned.is_set():
                    return "stop"
                if any(service.has_closed() for service in access.services):
                    return "service"
                extra = sum(service.extra_seconds() for service in access.services)
                return "time" if time.monotonic() > deadline + extra else watch.passed

            output, cut_short = _read_output(process, process.stdout, reason_to_end)
        finally:
            _kill_all(process, scratch)
        cut_short = cut_short or ("disk" if watch.disk_left() < 0 else "")
    text = output.decode(errors="replace") + "".join(f"\n[{refusal}]" for refusal in network.refusals)
    return CommandResult(EXIT_CODES.get(cut_short, process.returncode), text, cut_short)


def _start_sandboxed(
    script: str, folder: Path, access: Access, scratch: Path, gate: socket.socket, stack: ExitStack
) -> subprocess.Popen[bytes]:
    mounts = ["--ro-bind", str(scratch / "input"), INPUT]
    for name, path in TEMPORARY.items():
        (scratch / name).mkdir()
        mounts += ["--bind", str(scratch / name), path]
    for name, text in NAME_FILES.items():
        (scratch / name).write_text(text)
        mounts += ["--ro-bind", str(scratch / name), f"/etc/{name}"]
    env = {"HOME": HOME, **(PROXY_VARIABLES if access.network else {})}
    if access.cache:
        env["XDG_CACHE_HOME"] = CACHE
    for service in access.services:
        env |= service.variables(f"http://{LOOPBACK}:{service.port}")
    with (scratch / "info").open("wb") as info:
        sandbox = _bwrap_command(folder, access, "--info-fd", str(info.fileno()), *mounts)
        command = [*sandbox, "/bin/sh", "-c", GATE, "sh", script, INPUT]
        return stack.enter_context(_start(command, folder, access, env, gate, info.fileno()))


def _start_bare(
    script: str, folder: Path, access: Access, scratch: Path, gate: socket.socket, stack: ExitStack
) -> subprocess.Popen[bytes]:
    env = {"HOME": str(scratch), processes.MARK: str(scratch)}
    if access.cache:
        env["XDG_CACHE_HOME"] = str(access.cache)
    for service in access.services:
        listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        env |= service.variables(f"http://{LOOPBACK}:{listener.getsockname()[1]}")
        stack.enter_context(service.serve(listener))
    command = ["/bin/sh", "-c", GATE, "sh", script, str(scratch / "input")]
    return stack.enter_context(_start(command, folder, access, env, gate))


def _start(
    command: list[str], folder: Path, access: Access, env: dict[str, str], gate: socket.socket, *fds: int
) -> subprocess.Popen[bytes]:
    bins = [str(path / "bin" if (path / "bin").is_dir() else path) for path in access.read]
    return subprocess.Popen(
        command,
        cwd=folder,
        # Not bubblewrap's --setenv, which would show a key in the list of processes.
        env={"PATH": ":".join([*bins, SYSTEM_PATH]), "LANG": "C.UTF-8", **env, **access.env},
        stdin=gate.fileno(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=fds,
        start_new_session=True,
    )


def _connect(pid: int, access: Access, network: Network, stack: ExitStack) -> None:
    """Put the services and the way out on the loopback of this process's sandbox, until the stack closes."""
    served = [("tcp", LOOPBACK, service.port) for service in access.services]
    outward = [address for address in network.addresses() if address not in served] if access.network else []
    sockets = [stack.enter_context(each) for each in listen_inside(pid, [*served, *outward])]
    for service, listener in zip(access.services, sockets, strict=False):
        stack.enter_context(service.serve(listener))
    if outward:
        stack.enter_context(network.serving(sockets[len(served) :]))


def _read_output(
    process: subprocess.Popen[bytes], pipe: IO[bytes], reason_to_end: Callable[[], CutShort]
) -> tuple[bytes, CutShort]:
    """Return the start and the end of the command's output, and what cut the command short, if anything."""
    head, tail, size = b"", b"", 0
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while not (cut_short := reason_to_end()):
            ended = process.poll() is not None  # Asked first, so that what it wrote just before is still read.
            if selector.select(0 if ended else POLL_SECONDS) and (chunk := os.read(pipe.fileno(), 65_536)):
                room = KEPT - len(head)
                head, tail, size = head + chunk[:room], (tail + chunk[room:])[-KEPT:], size + len(chunk)
            elif ended:
                break
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.005)
    missing = size - len(head) - len(tail)
    return head + (f"\n[{missing:,} bytes left out]\n".encode() if missing else b"") + tail, cut_short


def _bwrap_command(folder: Path, access: Access, *options: str) -> list[str]:
    readable = [*map(Path, SYSTEM), *(Path("/etc", name) for name in ETC), *access.read]
    home = Path(settings.LOOPCOURT_HOME).resolve()
    covering_home = [
        path / home.relative_to(path.resolve()) for path in readable if home.is_relative_to(path.resolve())
    ]
    return [
        str(shutil.which("bwrap")),
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *("--proc", "/proc", "--dev", "/dev", *options, "--remount-ro", "/dev"),
        *(part for path in readable for part in ("--ro-bind-try", str(path), str(path))),
        *(part for path in covering_home for part in ("--tmpfs", str(path), "--remount-ro", str(path))),
        *(["--bind", str(access.cache), CACHE] if access.cache else []),
        *("--bind", str(folder), WORK, "--chdir", WORK, "--remount-ro", "/", "--"),
    ]


def _first_pid(scratch: Path) -> int:
    """Return the id of the sandbox's first process, or 0 if bubblewrap has started none."""
    with suppress(ValueError):
        return int(json.loads((scratch / "info").read_text())["child-pid"])
    return 0


def _kill_all(process: subprocess.Popen[bytes], scratch: Path) -> None:
    """Kill all that the command started, so that nothing is left that could still change its folder."""
    if process.poll() is None:
        processes.kill_trees([process.pid])
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    if not is_available():
        processes.kill_marked(scratch)
    elif first := _first_pid(scratch):
        processes.kill_trees([first])  # The first process of a namespace is the last to go.
