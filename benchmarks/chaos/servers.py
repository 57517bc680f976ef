"""A PostgreSQL, a Redis and a disk that belong to this command alone, so that it may break them."""

import os
import resource
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

T = TypeVar("T")

PATIENCE = 600  # Seconds. Only a console that is stuck is waited for this long.
IN_NAMESPACE = "CHAOS_HAS_ITS_OWN_MOUNTS"


class Stuck(Exception):
    pass


def until(what: str, condition: Callable[[], T | None], every: float = 0.1) -> T:
    """Wait until the condition is true, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Stuck(f"Waited {PATIENCE} s in vain for {what}.")
        time.sleep(every)
    return value


def postgresql_programs() -> Path | None:
    if not shutil.which("pg_config"):
        return None
    folder = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    return folder if (folder / "initdb").exists() else None


class PostgreSQL:
    """A PostgreSQL server that listens only on a socket in its own folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.url = folder, f"postgres://postgres@{quote(str(folder), safe='')}/postgres"
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self) -> "PostgreSQL":
        self.folder.mkdir(mode=0o700)
        if self.user:
            self.folder.parent.chmod(0o711)
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale")
        self.start()
        return self

    def __exit__(self, *_: Any) -> None:
        with suppress(subprocess.CalledProcessError):
            self.crash()

    def start(self) -> None:
        options = f"-c listen_addresses= -k {self.folder}"
        self._run("pg_ctl", "start", f"--timeout={PATIENCE}", f"--log={self.folder}/log", f"--options={options}")

    def crash(self) -> None:
        """Stop with no checkpoint, so that the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program: str, *args: str) -> None:
        command = [f"{postgresql_programs()}/{program}", "-D", "data", *args]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def own_redis(folder: Path) -> Iterator[Any]:
    """Start a Redis and yield a client, with `url`. The password is new, so no other server would take its orders."""
    import redis

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, password = probe.getsockname()[1], secrets.token_hex(16)
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", password]
    log = folder / "redis.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, stdout=output) as server:
        try:
            until("Redis to start", lambda: "Ready to accept" in log.read_text())
            client: Any = redis.Redis.from_url(url := f"redis://:{password}@127.0.0.1:{port}/0")
            client.url = url
            yield client
        finally:
            server.kill()


def enter_own_namespace() -> None:
    """Start this command again where it can mount a disk that nobody else sees, if the system allows that."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if IN_NAMESPACE in os.environ or not shutil.which("unshare"):
        return
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "trial", "/tmp"], capture_output=True).returncode == 0:
        os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], os.environ | {IN_NAMESPACE: "1"})


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder, self.is_mounted = folder, IN_NAMESPACE in os.environ
        self.kind = "a tmpfs" if self.is_mounted else "a file-size limit"

    def __enter__(self) -> "Disk":
        self.folder.mkdir()
        if self.is_mounted:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "chaos", self.folder], check=True)
        return self

    def __exit__(self, *_: Any) -> None:
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)

    @contextmanager
    def full(self, pid: int) -> Iterator[None]:
        if self.is_mounted:
            with suppress(OSError), (self.folder / "ballast").open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(2**20))
            yield
            (self.folder / "ballast").unlink()
        else:
            before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
            yield
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
