"""The faults. Each begins by starting its share of the runs, and most wait for a call to be in flight."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.utils import timezone

from benchmarks.chaos.fleet import Fleet, Member
from benchmarks.chaos.outside import Outside, Trap
from benchmarks.chaos.person import unless_database_fails
from benchmarks.chaos.servers import Disk, PostgreSQL, until
from loops.engine.models import Entry, Run, State

HOLDING_LOCKS = """SELECT application_name FROM pg_stat_activity
    WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL AND application_name LIKE 'worker-%'"""


def wait_for(what: str, condition: Callable[[], Any], every: float = 0.2) -> Any:
    return until(what, lambda: unless_database_fails(condition), every)


@dataclass
class Faults:
    """The faults of one experiment. Each is a method that returns its name for the report."""

    chance: random.Random
    outside: Outside
    fleet: Fleet
    start_runs: Callable[[], None]
    outage: float
    postgresql: PostgreSQL | None = None
    redis: Any = None
    disk: Disk | None = None

    def one_round(self) -> list[Callable[[], str]]:
        faults = [self.kill_after_effect, self.kill_before_effect, self.kill_all, self.freeze, self.drain, self.cut]
        if self.disk:
            faults += [self.fill_disk]
        else:
            faults += [self.kill_schedulers, self.freeze_with_locks, self.flush_redis, self.crash_postgresql]
        return self.chance.sample(faults, len(faults))

    @contextmanager
    def _during(self, tool: str, *, before_effect: bool = False) -> Iterator[Any]:
        self.outside.trap = trap = Trap(tool, before_effect)
        try:
            self.start_runs()
            until(f"a call of {tool}", lambda: trap.call)
            time.sleep(self.chance.uniform(0, 0.3))  # So that the other threads are caught anywhere.
            yield trap
        finally:
            trap.released.set()

    def _caller(self, trap: Any) -> Member:
        return self.fleet.with_pid(trap.call["pid"])

    def _replace(self, *members: Member) -> None:
        for member in members:
            self.fleet.kill(member)
        for member in members:
            self.fleet.start(member.command)

    def kill_after_effect(self) -> str:
        with self._during(self.chance.choice(["receipt", "hold_stock"])) as trap:
            self._replace(self._caller(trap))
        return "SIGKILL just after an effect"

    def kill_before_effect(self) -> str:
        with self._during("receipt", before_effect=True) as trap:
            trap.dropped = True
            self._replace(self._caller(trap))
        return "SIGKILL just before an effect"

    def kill_all(self) -> str:
        with self._during("model"):
            self._replace(*self.fleet.members)
        return "SIGKILL of every process in a model call"

    def kill_schedulers(self) -> str:
        self.start_runs()
        self._replace(*(member for member in self.fleet.members if not member.works))
        return "SIGKILL of the schedulers"

    def freeze(self) -> str:
        """Freeze a worker in a call, which then arrives after the thaw, when others have long had the run."""
        with self._during("receipt", before_effect=True) as trap:
            (frozen := self._caller(trap)).freeze()
            if self.disk:
                wait_for("the lease to run out", lambda: self._has_no_lease(trap))
            else:
                wait_for("another worker to ask about the call", self._entry(trap).filter(state="unknown").exists)
            frozen.thaw()
        return "frozen past its lease"

    def freeze_with_locks(self) -> str:
        """Freeze a worker inside a transaction, where it holds rows that everybody else needs."""

        def holders() -> list[str]:
            with connection.cursor() as cursor:
                return [name for (name,) in cursor.execute(HOLDING_LOCKS).fetchall()]

        self.start_runs()
        while Run.objects.filter(state__in=[State.QUEUED, State.RUNNING]).exists():
            time.sleep(0.02)
            names = holders()
            if frozen := next((member for member in self.fleet.members if member.name in names), None):
                frozen.freeze()
                time.sleep(0.1)  # A commit may have been on its way.
                if caught := frozen.name in holders():
                    wait_for("a frozen worker's locks to be released", lambda: frozen.name not in holders())
                frozen.thaw()
                if caught:
                    return "frozen while holding locks"
        return "(no worker was caught holding locks)"

    def drain(self) -> str:
        with self._during("receipt") as trap:
            self.fleet.ask_to_drain(member := self._caller(trap))
        self.fleet.wait_for_clean_exit(member)
        entry = wait_for("the journal", self._entry(trap).get)
        if entry.state != Entry.State.DONE and not entry.body.late:
            self.fleet.mishaps.append(f"{member.name} left on SIGTERM without recording {trap.call['key']}.")
        self.fleet.start(member.command)
        return "SIGTERM in a call"

    def cut(self) -> str:
        before, self.outside.provider_is_cut = self.outside.turned_away, True
        self.start_runs()
        until("a call to be cut", lambda: self.outside.turned_away > before)
        time.sleep(self.outage)
        self.outside.provider_is_cut = False
        return f"provider cut for {self.outage:g} s"

    def flush_redis(self) -> str:
        """Flush Redis while the workers are away, so that there are messages to lose."""
        workers = [member for member in self.fleet.members if member.works]
        for member in workers:
            self.fleet.drain(member)
        self.start_runs()
        until("messages in Redis", lambda: self.redis.keys("*:runs"))
        self.redis.flushall()
        for member in workers:
            self.fleet.start(member.command)
        self.redis.flushall()  # And again under workers that are connected.
        return "Redis flushed"

    def crash_postgresql(self) -> str:
        assert self.postgresql
        with self._during("receipt"):
            self.postgresql.crash()
        time.sleep(self.outage / 4)
        self.postgresql.start()
        connection.close()
        return "PostgreSQL crashed and restarted"

    def fill_disk(self) -> str:
        assert self.disk

        def empty_the_log() -> bool:  # Or SQLite would go on writing in the room that its log already has.
            with connection.cursor() as cursor:
                return not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

        with self._during("receipt") as trap:
            wait_for("a checkpoint", empty_the_log)
            with self.disk.full(trap.call["pid"]):
                trap.released.set()
                wait_for("the lease to run out", lambda: self._has_no_lease(trap))
        return f"disk full ({self.disk.kind})"

    def _entry(self, trap: Any) -> Any:
        path = trap.call["key"].partition("/")[2]
        return Entry.objects.filter(run=trap.call["run"], path=path, set_aside=False).select_related("body")

    def _has_no_lease(self, trap: Any) -> bool:
        return not Run.objects.filter(pk=trap.call["run"], lease_until__gt=timezone.now()).exists()
