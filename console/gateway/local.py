"""The run of an `exec` whose console is on this machine, with a gateway of its own."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from django.db import connection

from console.cli.people import actor
from console.processes import THREADS
from console.processes.lifetime import Chore, repeating
from console.processes.serving import LOOPBACK, listen
from loops.engine import store
from loops.engine.queue import FairOrder
from loops.gateway import command_runs, hosting, mcp_worker, sessions, turns
from loops.gateway.app import Gateway
from rulings.law import guards

CHORES_EVERY, CALLS_EVERY = 5, 0.1  # Seconds.
OPEN_DATABASE = (
    "Warning: PostgreSQL let the console in without a password. The command can get in the same way, so a hostile "
    "agent could approve its own calls. Require a password in pg_hba.conf."
)


@contextmanager
def serving_run(loop: str) -> Iterator[tuple[dict[str, Any], Callable[[int | None], dict[str, Any]]]]:
    """Yield the opened run, and the function that closes it."""
    guards.reinstall()
    warning = OPEN_DATABASE if _needs_no_password() else ""
    with guards.other_threads_as_machines(), ExitStack() as stack:
        # There may be no scheduler to clear up after an `exec` that was killed outright.
        write_off = Chore("write off lost gateway calls", turns.write_off_lost_turns, only_if=turns.lost_turns)
        end_quiet = Chore("end quiet gateway runs", sessions.end_quiet_runs, only_if=sessions.quiet_runs)
        stack.enter_context(repeating(CHORES_EVERY, write_off, end_quiet))
        listener = stack.enter_context(listen(LOOPBACK, 0))
        opened = command_runs.open_run(actor(), store.get("loop", loop))
        if opened["tools"]:
            stack.enter_context(_making_calls(opened["run"]))
        stack.enter_context(hosting.serving(Gateway(), listener))

        def close(exit_code: int | None) -> dict[str, Any]:
            stack.close()  # First, so that the cost includes any stream which the command left open.
            return command_runs.close_run(opened["run"], exit_code)

        yield opened | {"gateway": f"http://{LOOPBACK}:{listener.getsockname()[1]}/gateway", "warning": warning}, close


@contextmanager
def _making_calls(run: int) -> Iterator[None]:
    """Be the worker for the run's calls over MCP, since there may be no other. One that has begun is seen out."""
    order = FairOrder(THREADS)

    def work() -> None:
        Chore("make a call over MCP", partial(mcp_worker.work_calls, order, of=run))()
        connection.close()

    with ThreadPoolExecutor(THREADS) as threads:
        look = Chore("look for calls over MCP", partial(threads.submit, work), only_if=mcp_worker.due_calls)
        with repeating(CALLS_EVERY, look):
            yield


def _needs_no_password() -> bool:
    connection.ensure_connection()
    return connection.vendor == "postgresql" and not connection.connection.pgconn.used_password
