"""The console's processes. Each is the real command, forked from a process that has done the importing."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos.servers import until
from tests.support.forks import Fork, ForkServer


@dataclass(eq=False)
class Member:
    name: str
    command: list[str]
    process: Fork
    log: Path
    started_at: float

    @property
    def works(self) -> bool:
        return self.command[0] != "scheduler"

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)


class Fleet:
    def __init__(self, forks: ForkServer, logs: Path) -> None:
        self.forks, self.logs = forks, logs
        self.members: list[Member] = []
        self.mishaps: list[str] = []
        self.drains = self._started = 0

    def start(self, command: list[str]) -> Member:
        self._started += 1
        name = f"{command[0]}-{self._started}"
        out, log = self.logs / f"{name}.out", self.logs / f"{name}.log"
        out.touch()
        started_at = time.monotonic()
        process = self.forks.start(command, {**os.environ, "PGAPPNAME": name}, self.logs, out, log)
        self.members.append(member := Member(name, command, process, log, started_at))
        until(f"{name} to start", lambda: out.read_text() or process.poll() is not None)
        return member

    def with_pid(self, pid: int) -> Member:
        return next(member for member in self.members if member.process.pid == pid)

    def all_started_since(self, moment: float) -> bool:
        return all(member.started_at > moment for member in list(self.members) if member.works)

    def kill(self, member: Member) -> None:
        member.process.kill()
        self._reap(member, -signal.SIGKILL)

    def ask_to_drain(self, member: Member) -> None:
        member.process.terminate()
        until(
            f"{member.name} to hear SIGTERM",
            lambda: "Finishing the calls" in member.log.read_text() or member.process.poll() is not None,
        )

    def wait_for_clean_exit(self, member: Member) -> None:
        self._reap(member, 0)
        self.drains += 1

    def drain(self, member: Member) -> None:
        self.ask_to_drain(member)
        self.wait_for_clean_exit(member)

    def _reap(self, member: Member, expected: int) -> None:
        until(f"{member.name} to exit", lambda: member.process.poll() is not None)
        if (status := member.process.poll()) != expected:
            self.mishaps.append(f"{member.name} exited with status {status}.")
        self.members.remove(member)

    def close(self) -> None:
        for member in self.members:
            member.process.kill()
            member.process.wait()
