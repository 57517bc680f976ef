"""Compare the engines: DATABASE_URL=postgres://… python -m benchmarks.engines"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

import psycopg

from benchmarks.engines.workload import Contender
from benchmarks.scratch import scratch_console

THREADS, RUNS = 8, 80
SIZE = """SELECT sum(pg_total_relation_size(c.oid)) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = %s AND c.relkind = 'r'"""


def turn_ms(turns: int, contender: Contender) -> float:
    """Return a whole run's milliseconds divided by its turns, so that starting and ending it count too."""
    runs, began = max(1, 100 // turns), time.perf_counter()
    for _ in range(runs):
        contender.run(turns)
    return (time.perf_counter() - began) * 1000 / turns / runs


def runs_a_second(contender: Contender) -> float:
    began = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(contender.run, [5] * RUNS))
    return RUNS / (time.perf_counter() - began)


def kilobytes(url: str, contender: Contender) -> float:
    """Return what one run adds to its tables and their indexes, with no vacuum."""
    with psycopg.connect(url, autocommit=True) as connection:
        before = connection.execute(SIZE, [contender.schema]).fetchone()[0]
        contender.run(250)
        return float(connection.execute(SIZE, [contender.schema]).fetchone()[0] - before) / 1000


def row(label: str, measure: Callable[[Contender], float], contenders: list[Contender], rounds: int) -> str:
    """Measure every contender, and return a row of the table.

    Each round takes the contenders in turn, beginning with another, so that none has a quiet minute to itself.
    """
    taken: dict[str, list[float]] = {each.name: [] for each in contenders}
    for number in range(rounds):
        start = number % len(contenders)
        for each in contenders[start:] + contenders[:start]:
            taken[each.name].append(measure(each))
    medians = {name: statistics.median(figures) for name, figures in taken.items()}
    cells = (f"{figure:,.{2 if figure < 100 else 0}f} ({figure / medians['DBOS']:.2f})" for figure in medians.values())
    return f"| {label} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--skip-langgraph", action="store_true", help="It takes most of the time.")
    asked = parser.parse_args()
    if not os.environ.get("DATABASE_URL"):
        sys.exit("Set DATABASE_URL to a PostgreSQL on which you may create a database.")
    with scratch_console():
        from dbos import DBOS
        from django.db import connection

        from benchmarks.engines import others, ours

        url = urlsplit(os.environ["DATABASE_URL"])._replace(path=connection.settings_dict["NAME"]).geturl()
        with psycopg.connect(url) as check:
            if {check.execute(f"SHOW {name}").fetchone()[0] for name in ["fsync", "synchronous_commit"]} != {"on"}:
                sys.exit("Turn on fsync and synchronous_commit. Without them nothing here is durable.")
        graphs = [] if asked.skip_langgraph else [others.langgraph(url), others.langgraph(url, delta=True)]
        contenders = [ours.contender(), others.dbos(url), *graphs, others.floor(url)]
        for each in contenders:
            each.run(25)
        print(f"| Median of {asked.rounds} (DBOS = 1) | {' | '.join(each.name for each in contenders)} |")
        print("|---" * (len(contenders) + 1) + "|")
        for label, measure in [
            ("ms a turn, in a run of 25", partial(turn_ms, 25)),
            ("ms a turn, in a run of 250", partial(turn_ms, 250)),
            (f"Runs a second, 5 turns each, {THREADS} threads", runs_a_second),
            ("kB stored for 250 turns", partial(kilobytes, url)),
        ]:
            print(row(label, measure, contenders, asked.rounds), flush=True)
        DBOS.destroy()


if __name__ == "__main__":
    main()
