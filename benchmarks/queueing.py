"""Real processes with a long queue: who waits for it, how fast it drains, and what it costs while it stands still.

With DATABASE_URL and REDIS_URL set, it measures a scheduler and two workers. Otherwise, `loopcourt serve`.
"""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import redis

from benchmarks.serving import report, running
from console.processes import THREADS
from tests.support.processes import DATABASE_URL, REDIS_URL, Console, new_console, wait_until

DEFINITIONS = """
{kind: loop, name: bulk, steps: [{id: pass, tool: {name: gate}},
                                 {id: pay, when: "input.ask", tool: {name: echo, approval: true}}]}
---
{kind: loop, name: other, steps: [{id: say, tool: {name: echo}}]}
"""
TOOL = '''
import time
from pathlib import Path

from loops.tools import tool


@tool(effect="read")
def echo() -> None:
    """Do nothing."""


@tool(effect="read", timeout=600)
def gate() -> None:
    """Hold this run's thread for as long as the gate is shut."""
    while (Path(__file__).parent.parent / "shut").exists():
        time.sleep(0.5)
'''
COPIES = """
    INSERT INTO engine_run ({columns})
    WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {runs})
    SELECT {columns} FROM copies, engine_run WHERE id = {run} RETURNING id"""
COLUMNS = {
    "sqlite": "SELECT name FROM pragma_table_info('engine_run')",
    "postgresql": "SELECT column_name FROM information_schema.columns WHERE table_name = 'engine_run'",
}
PATIENCE = 900  # Seconds.


def fill_queue(console: Console, runs: int) -> None:
    """Copy one queued run's row, since as many commands would take an hour."""
    first = console.call("start", "bulk", "--input", '{"ask": false}')
    names = console.query(COLUMNS["postgresql" if DATABASE_URL else "sqlite"])
    columns = ", ".join(f'"{name}"' for (name,) in names if name != "id")
    console.query(COPIES.format(columns=columns, runs=runs, run=first["id"]))


def count(console: Console, where: str) -> int:
    return int(console.query(f"SELECT count(*) FROM engine_run WHERE {where}")[0][0])


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def messages_in_redis(console: Console) -> int:
    broker: Any = redis.Redis.from_url(str(REDIS_URL))
    with broker:
        return sum(broker.llen(key) for key in broker.scan_iter(f"loopcourt:{console.database}:*:runs", 1000, "list"))


@contextmanager
def started_workers(console: Console, *, workers: int = 2) -> Iterator[list[psutil.Process]]:
    commands = [["scheduler"], *[["worker"]] * workers] if REDIS_URL else [["serve", "--port", "0"]]
    with ExitStack() as stack:
        try:
            yield [stack.enter_context(running(console, *words))[0] for words in commands]
        finally:
            (console.home / "shut").unlink(missing_ok=True)  # Or a worker would wait for its calls before it ends.


def measure_standing_still(console: Console, processes: list[psutil.Process], when: str, seconds: int) -> None:
    def memory() -> int:
        return sum(process.memory_info().rss for process in processes)

    time.sleep(5)
    cpu_before, memory_before = cpu_seconds(processes), memory()
    time.sleep(seconds)
    share, growth = (cpu_seconds(processes) - cpu_before) / seconds, (memory() - memory_before) / 1e6 * 60 / seconds
    in_redis = f", {messages_in_redis(console):,} in Redis" if REDIS_URL else ""
    report(f"Standing still, {when}", f"{growth:+.1f} MB a minute, {share:.1%} of a core{in_redis}")


def measure_draining(console: Console, processes: list[psutil.Process], asking: dict[str, Any]) -> None:
    """Open the gate, and while the queue moves, approve a run and start another loop's."""
    began, cpu_before, left = time.monotonic(), cpu_seconds(processes), count(console, "ended_at IS NULL")
    (console.home / "shut").unlink()
    [pause] = asking["pauses"]
    approving = console.spawn("pauses", "approve", pause["id"], "--digest", pause["digest"])
    other = console.call("start", "other")
    console.finish(approving)
    while count(console, "ended_at IS NULL") and time.monotonic() - began < PATIENCE:
        time.sleep(0.5)
    seconds, cpu = time.monotonic() - began, cpu_seconds(processes) - cpu_before
    assert not count(console, "state <> 'succeeded'")
    for whose, run, since in [
        ("A run that was just approved", asking, f"SELECT decided_at FROM engine_pause WHERE id = {pause['id']}"),
        ("Another loop's run", other, f"SELECT created_at FROM engine_run WHERE id = {other['id']}"),
    ]:
        behind = f"ended_at > ({since})"
        ahead = count(console, f"{behind} AND ended_at < (SELECT ended_at FROM engine_run WHERE id = {run['id']})")
        report(whose, f"Ended after {ahead:,} of the {count(console, behind) - 1:,} that were left")
    report("Draining the queue", f"{left / seconds:.0f} runs a second, {cpu / left * 1000:.1f} ms of CPU each")


def measure(console: Console, runs: int, seconds: int) -> None:
    asking = console.call("run", "bulk", "--input", '{"ask": true}', status=4)
    fill_queue(console, runs)
    if REDIS_URL:
        with started_workers(console, workers=0) as processes:
            measure_standing_still(console, processes, "with no worker", seconds)
    (console.home / "shut").touch()
    with started_workers(console) as processes:
        wait_until(lambda: count(console, "state = 'running'") >= THREADS * (2 if REDIS_URL else 1))
        other = console.call("start", "other")
        measure_standing_still(console, processes, "with every thread held by one loop", seconds)
        got_through = count(console, f"id = {other['id']} AND state = 'succeeded'")
        report("Another loop's run, meanwhile", "Succeeded" if got_through else "Still queued")
        measure_draining(console, processes, asking)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="To queue.")
    parser.add_argument("--seconds", type=int, default=45, help="To watch a queue that stands still.")
    asked = parser.parse_args()
    if bool(DATABASE_URL) != bool(REDIS_URL):
        parser.error("Set both DATABASE_URL and REDIS_URL, or neither.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with TemporaryDirectory() as folder, new_console(Path(folder)) as console:
        console.call("users", "add", "owner", "--role", "owner")
        (console.home / "tools").mkdir(exist_ok=True)
        (console.home / "tools" / "timed.py").write_text(TOOL)
        console.apply(DEFINITIONS)
        print(f"| With {asked.runs:,} runs queued | {'PostgreSQL and Redis' if REDIS_URL else 'Embedded'} |\n|---|---|")
        measure(console, asked.runs, asked.seconds)


if __name__ == "__main__":
    main()
