"""The processes that a console is made of: all in one, or one job each. Each runs until SIGINT or SIGTERM."""

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from django.conf import settings
from django.utils import timezone

from console.processes import THREADS, migrating, startup
from console.processes.lifetime import Chore, draining_on_signals, repeating, wait_for_signal
from console.processes.scheduler import ALERT_EVERY, scheduling
from loops.engine import queue
from loops.engine.walk import draining
from loops.gateway import hosting
from loops.mail.links import remember_address
from loops.ops import health
from rulings.base.errors import Refused
from rulings.law import guards
from rulings.people import links
from rulings.workspace.credentials import hide_from_children

LOOPBACK = "127.0.0.1"
DRAIN_SECONDS = 20  # For requests that are open at a signal. A stream that is still open then is cut.
VERSION_EVERY = 5  # Seconds.

Show = Callable[[Any, str], None]  # Prints that the process is ready, given the news as JSON and as text.


def serve(show: Show, port: int, link: str | None = None, threads: int = THREADS) -> None:
    """Run the web server, a worker and the scheduler in one process.

    `link` is a path that signs somebody in. It is printed in place of the link that creates the owner.
    """
    hide_from_children()
    guards.reinstall()
    with draining_on_signals(), listen(LOOPBACK, port) as listener:
        from console.processes.broker import working

        queue.sender = startup.send
        with working(threads), scheduling(), answering(listener):
            _say_where(show, listener, link)
            _wait_until_stopped()


def web(show: Show, host: str, port: int) -> None:
    hide_from_children()
    guards.reinstall()
    watch = Chore("watch the scheduler", partial(health.stand_in_for_scheduler, timezone.now()))
    with (
        draining_on_signals(),
        listen(host, port) as listener,
        answering(listener),
        repeating(ALERT_EVERY, watch, at_once=False),
    ):
        _say_where(show, listener)
        _wait_until_stopped()


def worker(show: Show, threads: int) -> None:
    _need_redis("worker")
    guards.reinstall()
    with draining_on_signals():
        from console.processes.broker import working

        with working(threads):
            show({"job": "worker", "threads": threads}, f"Working up to {threads} runs at once.")
            _wait_until_stopped()


def scheduler(show: Show) -> None:
    _need_redis("scheduler")
    guards.reinstall()
    with draining_on_signals(), scheduling():
        show({"job": "scheduler"}, "Scheduling.")
        _wait_until_stopped()


def _wait_until_stopped() -> None:
    """Wait for a signal, or until a newer version migrates the database, whose rows this one might misread."""
    refusals: list[Refused] = []

    def look_at_the_tables() -> None:
        try:
            migrating.refuse_newer_data("This console's database", migrating.migrations_applied())
        except Refused as refusal:
            refusals.append(refusal)
            draining.set()

    with repeating(VERSION_EVERY, Chore("check the database's version", look_at_the_tables), at_once=False):
        wait_for_signal()
    if refusals:
        raise refusals[0]


def _need_redis(job: str) -> None:
    if not settings.REDIS_URL:
        raise Refused(
            f"A separate {job} needs Redis, and REDIS_URL is not set.",
            "Set it, or use `loopcourt serve`, which runs everything in one process.",
        )


def _say_where(show: Show, listener: socket.socket, link: str | None = None) -> None:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    remember_address(url)
    lines = [f"Loopcourt is serving at {url}/", f"Its data folder is {settings.LOOPCOURT_HOME}"]
    way_in = None
    if path := link or links.setup_link():
        way_in = (settings.LOOPCOURT_URL or url) + path
        lines += ["", "Open this link to go in:" if link else "Open this one-time link to create the owner:", way_in]
    show({"url": url, "link": way_in}, "\n".join(lines))


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise Refused(
            f"Cannot listen on port {port} of {host}: {cause}.", "Choose another with --port (0 picks a free one)."
        ) from None


def answering(listener: socket.socket) -> AbstractContextManager[None]:
    """Answer HTTP requests on the socket while the block lasts."""
    from console.processes.application import Application

    return hosting.answering(Application(), listener, DRAIN_SECONDS)
