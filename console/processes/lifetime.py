"""How a process keeps going, and how it ends."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from django.db import Error, connection
from django.utils import timezone

from loops.engine.models import Pulse
from loops.engine.walk import draining
from rulings.base.database import Probe, probes_with_rows, release_connection

logger = logging.getLogger(__name__)

PULSE_EVERY = 20  # Seconds.


@contextmanager
def draining_on_signals() -> Iterator[None]:
    """Let calls in flight finish at the first SIGINT or SIGTERM. Exit at the second: runs survive that."""

    def drain(number: int, frame: FrameType | None) -> None:
        if draining.is_set():
            os._exit(128 + number)
        draining.set()
        os.write(2, b"Finishing the calls in flight. Interrupt again to exit at once.\n")

    before = {number: signal.signal(number, drain) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def wait_for_signal() -> None:
    release_connection()
    while not draining.is_set():  # Not wait(): the handler would deadlock if it found this thread inside its lock.
        time.sleep(0.1)


class Chore:
    """A job that is repeated whatever became of its last try. An error that recurs is logged only once."""

    def __init__(self, name: str, do: Callable[[], object], only_if: Probe | None = None) -> None:
        self.name, self.do, self.only_if, self.trouble = name, do, only_if, ""

    def __call__(self) -> None:
        try:
            if self.only_if is None or probes_with_rows(self.only_if):
                self.do()
        except Exception as error:
            if self.trouble != repr(error):
                outage = isinstance(error, Error | ConnectionError)
                logger.error("Could not %s, and will keep trying: %s", self.name, error, exc_info=not outage)
            self.trouble = repr(error)
            connection.close()
        else:
            if self.trouble:
                logger.warning("Able to %s again.", self.name)
            self.trouble = ""


@contextmanager
def repeating(seconds: float, *chores: Chore, at_once: bool = True) -> Iterator[None]:
    """Do the chores now if `at_once`, and then in a thread for as long as the block lasts."""
    over = threading.Event()

    def do_all() -> None:
        for chore in chores:
            chore()
        release_connection()

    def repeat() -> None:
        while not over.wait(seconds):
            do_all()
        connection.close()

    if at_once:
        do_all()
    thread = threading.Thread(target=repeat, name=chores[0].name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(2)  # A chore that is stuck on a dead database has nothing to lose.


def pulse(job: str) -> None:
    """Record that a worker or a scheduler is alive now."""
    Pulse.objects.bulk_create(
        [Pulse(job=job, at=timezone.now())], update_conflicts=True, unique_fields=["job"], update_fields=["at"]
    )
