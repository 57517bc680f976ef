"""Telling workers to look at the queue.

The runs' rows are the queue, and a message names none of them. So one message serves for any number of runs, and a
lost, doubled or late one changes nothing.
"""

import logging
import time
from collections.abc import Callable
from functools import partial

from django.db import transaction

logger = logging.getLogger(__name__)

REST_AFTER_FAILURE = 5  # Seconds. A broker that hangs would otherwise hold up every request that queues a run.

senders: list[Callable[[], object]] = []
"""How this process reaches a broker. With none, the scheduler tells the workers on its next tick."""

_resting_until: dict[Callable[[], object], float] = {}


def announce() -> None:
    """Have a worker look at the queue, once the current transaction has committed."""
    for send in senders:
        transaction.on_commit(partial(_send, send))


def _send(send: Callable[[], object]) -> None:
    if time.monotonic() < _resting_until.get(send, 0):
        return
    try:
        send()
    except Exception as error:
        _resting_until[send] = time.monotonic() + REST_AFTER_FAILURE
        logger.warning("Could not tell a worker that runs are queued, so the scheduler will: %s", error)
