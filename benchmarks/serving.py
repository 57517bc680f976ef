"""Real processes: how soon they serve and act, what idling costs, and how many runs one worker holds.

With DATABASE_URL and REDIS_URL set, it measures a web process, a worker and a scheduler. Otherwise, `loopcourt serve`.
"""

import argparse
import json
import os
import queue
import random
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
import psutil

from tests.standins.models import ModelServer, calls, says
from tests.support.forks import LOOPCOURT
from tests.support.processes import DATABASE_URL, REDIS_URL, Console, new_console, wait_until

DEFINITIONS = """
{kind: model, name: default, model: "openai:stand-in", base_url: "%s", max_output_tokens: 100,
 price: {input: 0.1, output: 0.1}}
---
{kind: loop, name: work, steps: [{id: work, agent: {prompt: Go., tools: [approved]}}]}
"""
TOOL = '''
import time
from pathlib import Path

from loops.tools import tool


@tool(effect="once", approval=True)
def approved() -> str:
    """Note when it was called."""
    (Path(__file__).parent.parent / "called").write_text(str(time.time()))
    return "Done."
'''
CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL"


def report(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


@contextmanager
def running(console: Console, *words: str) -> Iterator[tuple[psutil.Process, dict[str, Any]]]:
    """Start a command, and yield its process and what it printed once it is up."""
    command = [str(LOOPCOURT), *words, "--json"]
    with subprocess.Popen(command, env=console.env, cwd=console.folder, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield psutil.Process(process.pid), json.loads(process.stdout.readline())
        finally:
            process.terminate()


def seconds_to_serve(console: Console, job: str) -> float:
    began = time.monotonic()
    with running(console, job, "--port", "0") as (_, said):
        httpx2.get(said["link"], verify=False, trust_env=False, timeout=60).raise_for_status()  # It is plain HTTP.
        return time.monotonic() - began


def idle(when: str, processes: list[psutil.Process], seconds: int) -> None:
    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    time.sleep(2)
    before = used()
    time.sleep(seconds)
    share, memory = (used() - before) / seconds, sum(process.memory_info().rss for process in processes)
    report(f"Idle, {when}", f"{memory / 1e6:.0f} MB, {share:.1%} of a core")


class Owner:
    """The console's owner, who uses its pages over HTTP."""

    def __init__(self, said: dict[str, Any]) -> None:
        self.client = httpx2.Client(base_url=said["url"], trust_env=False, timeout=60)
        password = "a sample password"
        self.form(said["link"], username="owner", password=password, again=password)()

    def form(self, address: str, **fields: str) -> Callable[[], float]:
        """Open a page, and return a function that sends its form and returns the time at which it began to."""
        hidden = re.findall(r'name="(csrfmiddlewaretoken|digest)" value="(.*?)"', self.client.get(address).text)

        def send() -> float:
            began, answer = time.time(), self.client.post(address, data=dict(hidden) | fields)
            assert answer.status_code == 302, f"{address} answered {answer.status_code}."
            return began

        return send


def latencies(console: Console, owner: Owner, model: ModelServer, rounds: int) -> None:
    asked: queue.Queue[float] = queue.Queue()

    def respond(body: dict[str, Any]) -> object:
        if body["messages"][-1]["role"] == "tool":
            return says("Done.")
        asked.put(time.time())
        return calls(("approved", {}))

    model.respond = respond
    start, chance, starts, approvals = owner.form("/loops/work/run/"), random.Random(1), [], []
    for _ in range(rounds + 1):
        time.sleep(chance.uniform(0, 0.1))  # Out of step with anything that polls.
        began = start()
        starts.append(asked.get(timeout=60) - began)
        wait_until(lambda: console.query("SELECT 1 FROM engine_run WHERE state = 'waiting'"))
        [(pause,)] = console.query("SELECT id FROM engine_pause WHERE outcome = ''")
        began = owner.form(f"/approvals/{pause}/", decision="approve")()
        wait_until(lambda: not console.query("SELECT 1 FROM engine_run WHERE state <> 'succeeded'"))
        approvals.append(float((console.home / "called").read_text()) - began)
    report("From the first start to its model call, which loads the client", f"{starts[0] * 1000:,.0f} ms")
    for what, (_, *taken) in {"a start to its model call": starts, "an approval to its tool call": approvals}.items():
        report(f"From {what}", f"median {statistics.median(taken) * 1000:.0f} ms, most {max(taken) * 1000:.0f}")


def in_flight(console: Console, owner: Owner, model: ModelServer, worker: psutil.Process, runs: int) -> None:
    """Measure many model calls in one worker. None is answered until all have been open together for two seconds."""
    held, let_go, peaks = [], threading.Event(), []

    def respond(body: dict[str, Any]) -> object:
        held.append(body)
        let_go.wait(120)
        return says("Done.")

    def look() -> bool:
        if DATABASE_URL:
            connections = console.query(CONNECTIONS)[0][0]
        else:
            connections = sum(file.path.endswith(".sqlite3-wal") for file in worker.open_files())
        peaks.append((connections, worker.memory_info().rss))
        return True

    model.respond, start = respond, owner.form("/loops/work/run/")
    try:
        for number in range(runs):
            start()
            if number % 10 == 0:
                look()
        wait_until(lambda: look() and len(held) == runs)
        time.sleep(2)
    finally:
        let_go.set()
    began = time.monotonic()
    wait_until(lambda: look() and not console.query("SELECT 1 FROM engine_run WHERE ended_at IS NULL"))
    assert len(held) == runs and not console.query("SELECT 1 FROM engine_run WHERE state <> 'succeeded'")
    connections, memory = map(max, zip(*peaks, strict=True))
    figures = f"{connections} connections, {memory / 1e6:.0f} MB; all succeeded within {time.monotonic() - began:.1f} s"
    report(f"{runs} model calls open at once in one worker", figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="To keep in flight. A tenth of it is measured too.")
    parser.add_argument("--rounds", type=int, default=21, help="Of starting and approving.")
    parser.add_argument("--idle", type=int, default=20, help="Seconds.")
    asked = parser.parse_args()
    if bool(DATABASE_URL) != bool(REDIS_URL):
        parser.error("Set both DATABASE_URL and REDIS_URL, or neither.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with ExitStack() as stack:
        model = stack.enter_context(ModelServer())
        console = stack.enter_context(new_console(Path(stack.enter_context(TemporaryDirectory()))))
        job, threads = "web" if DATABASE_URL else "serve", ["--threads", str(asked.runs)]
        print(f"| What | {'PostgreSQL and Redis' if DATABASE_URL else 'Embedded'} |\n|---|---|")
        report("To the first page, making the tables", f"{seconds_to_serve(console, job):.1f} s")
        report("On later starts", f"{statistics.median(seconds_to_serve(console, job) for _ in range(3)):.1f} s")
        (console.home / "tools").mkdir(parents=True, exist_ok=True)
        (console.home / "tools" / "timed.py").write_text(TOOL)
        commands = [["web", "--port", "0"], ["scheduler"], ["worker", *threads]]
        commands = commands if DATABASE_URL else [["serve", "--port", "0", *threads]]
        started = [stack.enter_context(running(console, *words)) for words in commands]
        processes, owner = [process for process, _ in started], Owner(started[0][1])
        console.apply(DEFINITIONS % model.url)
        idle("before any run", processes, asked.idle)
        latencies(console, owner, model, asked.rounds)
        idle("with the model's client loaded", processes, asked.idle)
        for runs in max(1, asked.runs // 10), asked.runs:
            in_flight(console, owner, model, processes[-1], runs)


if __name__ == "__main__":
    main()
