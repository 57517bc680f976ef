"""The processes that are measured. They share a network of their own, so their ports are known to be free."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.serving import CONNECTIONS, Owner, running
from tests.support.processes import Console, wait_until

PROVIDER_PORT, LITELLM_PORT, POSTGRESQL_PORT = 8001, 8002, 8003
PROVIDER_URL = f"http://127.0.0.1:{PROVIDER_PORT}/v1"
MODELS = {"instant": "gpt-4.1-mini", "slow": "gpt-4.1"}  # LiteLLM knows their prices, as it would a real model's.
DEFINITIONS = [
    *(
        {
            "kind": "model",
            "name": name,
            "model": f"openai:{model}",
            "base_url": PROVIDER_URL,
            "api_key_env": "SAMPLE_KEY",
        }
        | {"max_output_tokens": 1000, "price": {"input": 0.4, "output": 1.6}}
        for name, model in MODELS.items()
    ),
    {"kind": "budget", "name": "default", "period": "day", "usd": 10_000},
    {"kind": "budget", "name": "agents", "period": "month", "tokens": 10**11, "loops": ["agent"]},
    {"kind": "loop", "name": "agent", "gateway": {"models": list(MODELS), "usd_a_day": 1000}, "limits": {"usd": 100}},
]
TABLE_BYTES = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"


@dataclass
class Server:
    name: str
    port: int
    process: psutil.Process
    path: str = "/v1/chat/completions"
    key: str = "sk-made-up"

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in [self.process, *self.process.children(recursive=True)])


@dataclass(kw_only=True)
class Loopcourt(Server):
    console: Console
    owner: Owner

    def connections(self) -> int:
        """Return the connections to PostgreSQL. On SQLite, a thread has at most one."""
        return self.console.query(CONNECTIONS)[0][0] if self.console.database else 0

    def stored_bytes(self) -> int:
        """Return the size of the tables and their indexes, without the space that dead rows leave."""
        if not self.console.database:
            return self.console.query("SELECT sum(pgsize - unused) FROM dbstat")[0][0]
        with psycopg.connect(self.console.env["DATABASE_URL"], autocommit=True) as connection:
            for (table,) in connection.execute(
                "SELECT relname FROM pg_stat_user_tables WHERE n_tup_upd > 0"
            ).fetchall():
                connection.execute(f"VACUUM FULL {table}")
        return self.console.query(TABLE_BYTES)[0][0]


def leave_the_network() -> None:
    """Start this program again where there is only loopback, and not as root, whom PostgreSQL refuses."""
    if not os.environ.get("BENCHMARK_IS_OFFLINE"):
        alone = ["--unshare-net", "--unshare-user", "--uid", "1000", "--unshare-pid", "--die-with-parent"]
        inside = ["--dev-bind", "/", "/", "--proc", "/proc", "--setenv", "BENCHMARK_IS_OFFLINE", "1"]
        os.execvp("bwrap", ["bwrap", *alone, *inside, sys.executable, *sys.orig_argv[1:]])


@contextmanager
def _listening(port: int, command: list[Any], log: Path, **options: Any) -> Iterator[psutil.Process]:
    def answers() -> bool:
        assert process.poll() is None, log.read_text()
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            wait_until(answers, seconds=180)
            yield psutil.Process(process.pid)
        finally:
            process.send_signal(signal.SIGINT)


@contextmanager
def provider(folder: Path) -> Iterator[Server]:
    command = [sys.executable, "-m", "uvicorn", "benchmarks.gateway.provider:application", f"--port={PROVIDER_PORT}"]
    options = ["--lifespan=off", "--no-access-log", "--timeout-keep-alive=600"]
    with _listening(PROVIDER_PORT, [*command, *options], folder / "provider.log") as process:
        yield Server("Direct", PROVIDER_PORT, process)


@contextmanager
def litellm(folder: Path, executable: Path) -> Iterator[Server]:
    """Start LiteLLM's proxy with a key and its models, and with no database, budget, guardrail or callback."""
    provider = {"api_base": PROVIDER_URL, "api_key": Server.key}
    models = [{"model_name": "instant", "litellm_params": {"model": f"openai/{MODELS['instant']}", **provider}}]
    key = f"sk-{os.urandom(24).hex()}"
    (folder / "litellm.yaml").write_text(json.dumps({"model_list": models, "general_settings": {"master_key": key}}))
    command = [executable, "--config=litellm.yaml", "--host=127.0.0.1", f"--port={LITELLM_PORT}"]
    env = {"HOME": str(folder), "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
    with _listening(LITELLM_PORT, command, folder / "litellm.log", cwd=folder, env=env) as process:
        yield Server("LiteLLM", LITELLM_PORT, process, key=key)


@contextmanager
def postgresql(folder: Path) -> Iterator[str]:
    """Start a PostgreSQL server with its default settings, which make every commit durable, and yield its address."""
    programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    data = folder / "postgresql"
    create = [programs / "initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", data]
    subprocess.run(create, check=True, capture_output=True)
    command = [programs / "postgres", "-D", data, "-p", str(POSTGRESQL_PORT), "-k", ""]
    with _listening(POSTGRESQL_PORT, command, folder / "postgresql.log"):
        wait_until(lambda: "ready to accept" in (folder / "postgresql.log").read_text())
        yield f"postgres://postgres@127.0.0.1:{POSTGRESQL_PORT}/postgres"


def ruling(number: int) -> dict[str, Any]:
    """Return one of 20 rulings: four are advice, four forbid a host, and twelve are conditions on the one tool."""
    rules = [
        None,
        {"kind": "forbid_host", "host": f"host-{number}.example"},
        {"kind": "require_approval", "tool": "look_up", "when": f"args.page > {1000 + number}"},
        *[{"kind": "forbid_tool", "tool": "look_up", "when": f"args.page == {-1 - number}"}] * 2,
    ]
    return {"text": f"Sample ruling {number}.", "rule": rules[number % 5]}


RULINGS = [ruling(number) for number in range(20)]


@contextmanager
def loopcourt(
    folder: Path, definitions: Sequence[Any], rulings: Sequence[Any], database_url: str = ""
) -> Iterator[Loopcourt]:
    """Start `loopcourt serve`, which has the worker and the scheduler in the same process as the gateway.

    Its key is for the loop `agent`, which the definitions must have.
    """
    name = "PostgreSQL" if database_url else "SQLite"
    (folder / name).mkdir()
    console = Console(folder / name)
    console.env["DATABASE_URL"] = console.database = database_url
    console.env["SAMPLE_KEY"] = Server.key
    with running(console, "serve", "--port", "0") as (process, said):
        owner = Owner(said)
        console.apply("\n---\n".join(map(json.dumps, definitions)))
        (console.folder / "rulings.yaml").write_text("\n---\n".join(map(json.dumps, rulings)))
        console.call("rulings", "add", "rulings.yaml")
        assert len(console.call("rulings", "list")) == len(rulings)
        token = console.call("tokens", "make", "benchmark", "--loop", "agent")["token"]
        port = int(said["url"].rpartition(":")[2])
        yield Loopcourt(name, port, process, "/gateway/v1/chat/completions", token, console=console, owner=owner)
