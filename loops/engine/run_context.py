"""Which run a thread is working for, so that a line of the log can name it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

current_run: ContextVar[int | None] = ContextVar("current_run", default=None)
"""The id of the run that this thread works for. A new thread starts without one."""


@contextmanager
def working_for(run_id: int) -> Iterator[None]:
    before = current_run.set(run_id)
    try:
        yield
    finally:
        current_run.reset(before)
