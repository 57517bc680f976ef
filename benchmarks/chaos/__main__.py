"""Work runs while processes, servers and the provider fail. Prints the audit, and exits 1 on a breach."""

import argparse
import gc
import json
import logging
import os
import random
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.chaos import audit, servers, workload
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.outside import Outside
from tests.support.forks import fork_server

FEWEST_RUNS = 30  # In each round, since each fault needs runs of its own.


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--size", choices=["production", "embedded"], default="production")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2, help="how often each fault strikes")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--outage", type=float, default=20, help="seconds for which the provider is cut")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the record and the processes' logs there")
    parser.add_argument("--audit", type=Path, metavar="FILE", help="only judge a record that was kept")
    parser.set_defaults(progress=lambda line: print(line, file=sys.stderr))
    options = parser.parse_args()
    if options.audit:
        return options
    if options.rounds < 1 or options.workers < 2 or options.outage < 0 or options.runs < FEWEST_RUNS * options.rounds:
        parser.error(f"It takes at least 1 round, 2 workers, {FEWEST_RUNS} runs a round and an outage of 0.")
    if options.size == "production" and not (servers.postgresql_programs() and shutil.which("redis-server")):
        parser.error("This size needs pg_config, initdb and redis-server. Install them, or give --size embedded.")
    return options


def make_record(options: argparse.Namespace) -> audit.Record:
    if options.size == "embedded":
        servers.enter_own_namespace()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the servers are stopped.
    for name in list(os.environ):  # Nothing here may touch a console that is in use.
        if name.startswith(("LOOPCOURT_", "PG")) or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="chaos-", dir="/tmp")))  # A socket's path is short.
        (logs := (options.keep or folder / "logs").resolve()).mkdir(parents=True, exist_ok=True)
        own: dict[str, Any] = {}
        if options.size == "embedded":
            own["disk"] = stack.enter_context(servers.Disk(folder / "disk"))
        else:
            own["postgresql"] = stack.enter_context(servers.PostgreSQL(folder / "postgresql"))
            own["redis"] = stack.enter_context(servers.own_redis(folder))
            os.environ.update(DATABASE_URL=own["postgresql"].url, REDIS_URL=own["redis"].url)
        outside = Outside(workload.jobs(options.runs, random.Random(options.seed)))
        provider, shop = stack.enter_context(outside.serving())
        os.environ.update(LOOPCOURT_HOME=str(folder / "disk" / "home"), LOOPCOURT_LEASE_SECONDS="5", CHAOS_SHOP=shop)
        fleet = Fleet(stack.enter_context(fork_server()), logs)
        stack.callback(fleet.close)

        from console.processes import startup

        gc.disable()  # Collecting slows the migrations.
        startup.set_up_django()
        startup.open_console()
        gc.freeze()
        gc.enable()
        logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # It would report our own faults.
        from benchmarks.chaos import scenario

        record = scenario.run(options, outside, provider, fleet, own)
        (logs / "record.json").write_text(json.dumps(record))
        return record


if __name__ == "__main__":
    options = parse()
    table, kept = audit.report(json.loads(options.audit.read_text()) if options.audit else make_record(options))
    print(table)
    sys.exit(0 if kept else 1)
