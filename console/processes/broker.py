"""Celery, with its one task. Without Redis the broker is this process's memory."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from django.conf import settings
from django.db import Error, connection
from django.db.migrations.recorder import MigrationRecorder
from kombu.exceptions import OperationalError as BrokerError
from kombu.transport import memory

from console.processes.lifetime import PULSE_EVERY, Chore, pulse, repeating
from loops.engine import worker
from loops.engine.queue import FairOrder, spare_threads
from loops.engine.walk import draining
from loops.gateway import mcp_worker
from loops.sandbox import folders
from rulings import outages
from rulings.base.errors import Refused

logger = logging.getLogger(__name__)

TASK = "loopcourt.advance"
QUEUE = "runs"

_turns = FairOrder()
_unread = threading.Event()
"""This is set while a message waits in memory. The queue cannot tell, since Celery takes each off it at once."""
_arrived = threading.Event()


def advance(*ignored: object) -> None:
    """Work the queue. Whatever a message carries is ignored, since the rows say whose turn it is."""
    _unread.clear()
    try:
        mcp_worker.work_calls(_turns)
        worker.work_queue(_turns)
    except Error as error:
        if not outages.advice(error):
            raise
        logger.error("Could not work the queue, and will try again. %s", outages.explain(error))
    finally:
        connection.close()


def key_prefix() -> str:
    """Return the prefix that keeps this console's keys apart from those of others on the same Redis.

    It names no host, which two processes might spell differently.
    """
    born = MigrationRecorder.Migration.objects.earliest("id").applied
    return f"loopcourt:{connection.settings_dict['NAME']}:{sha256(born.isoformat().encode()).hexdigest()[:8]}:"


def verifying(url: str) -> str:
    """Have a `rediss://` address verify the server unless it says not to. Kombu's default is to trust any server."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(parts.query))
    # Kombu reads a word that it does not know as "none", so every word but that one has to mean "required".
    verify = options["ssl_cert_reqs"].lower() not in ("none", "cert_none")
    options["ssl_cert_reqs"] = "required" if verify else "none"
    options.setdefault("ssl_check_hostname", str(verify))
    return parts._replace(query=urlencode(options)).geturl()


@cache
def app() -> Celery:
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # They are another project's, and would win over any setting.
    on_redis = {"global_keyprefix": key_prefix(), "socket_connect_timeout": 2, "socket_timeout": 2, "max_retries": 0}
    celery = Celery("loopcourt", fixups=[])  # Django's fix-up is for forking workers, and closes the shared pool.
    celery.conf.update(
        broker_url=verifying(settings.REDIS_URL) or "memory://localhost/",
        broker_transport=None if settings.REDIS_URL else "console.processes.broker:Transport",
        broker_transport_options=on_redis if settings.REDIS_URL else {},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1 if settings.REDIS_URL else 0,
    )
    celery.task(advance, name=TASK)
    celery.set_default()  # The pool's threads look the task up there.
    return celery


def send() -> None:
    """Send a message unless one is still unread, so that they never pile up, however long the workers are away."""
    if settings.REDIS_URL:
        with app().producer_or_acquire() as producer:
            if not producer.channel.queue_declare(QUEUE).message_count:
                app().tasks[TASK].apply_async(producer=producer)
    elif not _unread.is_set():
        _unread.set()
        app().tasks[TASK].delay()


def _pulse_if_connected() -> None:
    try:
        with app().connection_for_read() as broker:
            broker.ensure_connection(max_retries=0)
    except BrokerError as error:
        raise ConnectionError(f"Redis does not answer. {error}") from None
    pulse("worker")


@contextmanager
def working(threads: int) -> Iterator[None]:
    """Run a Celery worker on a thread while the block lasts, and then let its calls in flight finish."""
    from celery.worker import state

    quiet = {"without_heartbeat": True, "without_mingle": True, "without_gossip": True}
    controller = app().WorkController(pool_cls="threads", concurrency=threads + spare_threads(threads), **quiet)
    _turns.threads = threads

    def consume() -> None:
        controller.start()
        draining.set()  # Should Celery give up, the process must not live on as a worker that does no work.

    consumer = threading.Thread(target=consume, name="consumer", daemon=True)
    consumer.start()
    try:
        with (
            repeating(PULSE_EVERY, Chore("record the worker's pulse", _pulse_if_connected)),
            repeating(10, Chore("clear away the folders of killed workers", folders.remove_abandoned)),
        ):
            yield
    finally:
        gave_up = not consumer.is_alive()
        draining.set()
        state.should_stop = 0
        while consumer.is_alive():
            if not settings.REDIS_URL:
                app().tasks[TASK].delay()  # An idle consumer of memory looks at `should_stop` only every few seconds.
            consumer.join(0.05)
    if gave_up:
        raise Refused("The worker stopped by itself. The log above says why.", "Mend that, then start it again.")


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        _arrived.set()


class Transport(memory.Transport):
    """An in-memory broker that wakes its consumer. Kombu's own polls, so it is slow to answer or costly when idle."""

    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:  # type: ignore[override]
        _arrived.clear()
        try:
            super().drain_events(connection, timeout=0)
        except TimeoutError:
            if not _arrived.wait(timeout):
                raise
