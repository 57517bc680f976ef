"""The gateway beside a direct call and LiteLLM's proxy: the time it adds, and its memory, storage and limits.

Everything runs in a network that has only loopback, with a PostgreSQL server of its own. That needs Linux, bubblewrap,
and PostgreSQL's programs where `pg_config --bindir` says.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.gateway import servers
from benchmarks.gateway.agent import TOOLS, Agent, chance, conversation, result_of, text
from benchmarks.gateway.provider import SLOW_REPLY
from benchmarks.gateway.servers import DEFINITIONS, RULINGS, Loopcourt, Server
from tests.support.processes import wait_until

WARM_UP = 5  # Requests that are not counted.
REST = 0.01  # Seconds after each request, so that what one server does after its reply does not slow the next.
LARGEST_REQUEST = 50_000_000  # Bytes.
PAGES = ["/", "/runs/", "/budgets/"]

Figures = dict[str, str]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def new_runs(server: Server, size: int, stream: bool) -> Iterator[float]:
    agent = Agent(server, session=False)
    while True:
        agent.ask([{"role": "user", "content": text(size)}], stream=stream)
        yield agent.seconds


def replies(server: Server, size: int, stream: bool) -> Iterator[float]:
    agent, earlier, last_turn = Agent(server), conversation(size), []
    while True:
        prompt = {"role": "user", "content": text(300)}
        last_turn = [prompt, agent.ask([*earlier, *last_turn, prompt], stream=stream)]
        yield agent.seconds


def tool_calls(server: Server, size: int, stream: bool) -> Iterator[float]:
    agent, earlier, last_turn = Agent(server), [*conversation(size), {"role": "user", "content": "Go."}], []
    while True:
        call = agent.ask([*earlier, *last_turn], stream=stream, tools=TOOLS)
        last_turn = [call, result_of(call, 200)]
        yield agent.seconds


WORKLOADS = {"Opens a run": new_runs, "Next prompt": replies, "Next tool call": tool_calls}


def added_time(direct: Server, rival: Server, consoles: list[Loopcourt], rounds: int) -> None:
    """Print the median milliseconds that each server adds, and for a console its share of what the rival adds."""
    every = [direct, rival, *consoles]
    heading("Request", "Direct, ms", *(f"{each.name} adds" for each in every[1:]), "Their CPU, ms")
    for (what, workload), size, stream in product(WORKLOADS.items(), [1000, 100_000], [False, True]):
        timers = {server.name: workload(server, size, stream) for server in every}
        taken: dict[str, list[float]] = {name: [] for name in timers}
        for number in range(WARM_UP + rounds):
            if number == WARM_UP:
                cpu_before = {server.name: server.cpu_seconds() for server in every}
            for name in chance.sample(list(timers), len(timers)):
                taken[name].append(next(timers[name]) * 1000)
                time.sleep(REST)
        base, theirs, *ours = (median(each[WARM_UP:]) for each in taken.values())
        cpu = [(each.cpu_seconds() - cpu_before[each.name]) / rounds * 1000 for each in every[1:]]
        row(
            f"{what}, {size // 1000} KB{', streamed' * stream}",
            f"{base:.1f}",
            f"{theirs - base:.1f}",
            *(f"{each - base:.1f} ({(each - base) / (theirs - base):.2f})" for each in ours),
            ", ".join(f"{each:.0f}" for each in cpu),
        )


def page_milliseconds(console: Loopcourt) -> Iterator[float]:
    for page in PAGES:
        yield console.owner.client.get(page).raise_for_status().elapsed.total_seconds() * 1000


def slow_streams(console: Loopcourt, count: int) -> Figures:
    """Open many streams at once, each in a run of its own with 100 KB of history, and use the pages meanwhile."""
    opened, peaks, pages = [], [], []

    def stream() -> None:
        messages = [*conversation(100_000), {"role": "user", "content": text(300)}]
        response = Agent(console).begin(messages, model="slow", stream=True)
        opened.append(time.monotonic())
        assert response.read().count(b'word"') == len(SLOW_REPLY.split())

    def look() -> bool:
        peaks.append((console.process.memory_info().rss, console.process.num_threads(), console.connections()))
        return True

    before = [taken for _ in range(4) for taken in page_milliseconds(console)][len(PAGES) :]
    with ThreadPoolExecutor(count) as agents:
        began, streams = time.monotonic(), [agents.submit(stream) for _ in range(count)]
        wait_until(lambda: look() and (len(opened) == count or any(each.done() for each in streams)))
        while not any(each.done() for each in streams):
            pages.extend(page_milliseconds(console))
            look()
            time.sleep(0.5)
        wait_until(lambda: look() and all(each.done() for each in streams))
    for each in streams:
        each.result()
    assert pages, "One stream ended before the last began."
    memory, threads, connections = map(max, zip(*peaks, strict=True))
    return {
        f"Until all of {count} streams have begun": f"{max(opened) - began:.1f} s",
        "Most memory": f"{memory / 1e6:.0f} MB",
        "Most threads": str(threads),
        "Most connections to PostgreSQL": str(connections or ""),
        "A page before them, median": f"{median(before):.0f} ms",
        "A page while all are open, median and most": f"{median(pages):.0f} ms, {max(pages):.0f}",
    }


def storage(console: Loopcourt) -> Figures:
    def stored_by(turns: int, sessions: int) -> float:
        before = console.stored_bytes()
        for _ in range(sessions):
            agent, messages = Agent(console), [*conversation(1000), {"role": "user", "content": text(300)}]
            for _ in range(turns):
                call = agent.ask(messages, tools=TOOLS)
                messages += [call, result_of(call, 1000)]
        return (console.stored_bytes() - before) / sessions

    short, long = stored_by(25, sessions=10), stored_by(250, sessions=1)  # Ten, since tables grow by whole pages.
    return {"Stored by 25 turns, and by 250": f"{short / 1000:.0f} kB, {long / 1000:.0f} ({long / short:.1f} times)"}


def largest_request(console: Loopcourt) -> Figures:
    agent = Agent(console)
    agent.ask([{"role": "user", "content": text(LARGEST_REQUEST - 1000)}])
    began, too_long = time.perf_counter(), {"Content-Length": str(LARGEST_REQUEST + 1)}
    agent.connection.request("POST", console.path, b"{", agent.headers | too_long)
    status, seconds = agent.connection.getresponse().status, time.perf_counter() - began
    agent.connection.close()
    assert status == 413, status
    return {
        "The largest request is answered in": f"{agent.seconds:.1f} s",
        "One that declares a byte more is refused in": f"{seconds * 1000:.0f} ms",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("litellm", type=Path, help="The `litellm` program, in a virtual environment of its own.")
    parser.add_argument("--rounds", type=int, default=40, help="Of each kind of request.")
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--only", choices=["time", "streams", "storage", "largest"], action="append")
    asked = parser.parse_args()
    servers.leave_the_network()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    measures: dict[str, Callable[[Loopcourt], Figures]] = {
        "streams": lambda console: slow_streams(console, asked.streams),
        "storage": storage,
        "largest": largest_request,
    }
    wanted = asked.only or ["time", *measures]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        direct, address = (stack.enter_context(start(folder)) for start in (servers.provider, servers.postgresql))
        consoles = [stack.enter_context(servers.loopcourt(folder, DEFINITIONS, RULINGS, url)) for url in ("", address)]
        if "time" in wanted:
            with servers.litellm(folder, asked.litellm.absolute()) as rival:
                added_time(direct, rival, consoles, asked.rounds)
                memory = (f"{each.name} {each.process.memory_info().rss / 1e6:.0f} MB" for each in [rival, *consoles])
                print(f"\nMemory after that: {', '.join(memory)}.")
        if wanted != ["time"]:
            heading("", *(console.name for console in consoles))
        for measure in (measures[name] for name in measures if name in wanted):
            figures = [measure(console) for console in consoles]
            for what in figures[0]:
                row(what, *(each[what] for each in figures))


if __name__ == "__main__":
    main()
