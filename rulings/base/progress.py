"""Long work says how far it has come. A command in a terminal listens; elsewhere nobody does."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from rulings.base.extensions import Registry

T = TypeVar("T")


class Stage(NamedTuple):
    doing: str
    done: int = 0
    total: int = 0
    """Zero where the work cannot be counted."""


PROGRESS_LISTENERS: Registry[Callable[[Stage], None]] = Registry("progress listener")
"""The functions that hear of each stage."""


def tell(doing: str, done: int = 0, total: int = 0) -> None:
    for listener in PROGRESS_LISTENERS.values():
        listener(Stage(doing, done, total))


def counting(doing: str, items: Collection[T]) -> Iterator[T]:
    for done, item in enumerate(items):
        tell(doing, done, len(items))
        yield item
    tell(doing, len(items), len(items))


# MERGED logs: Which run a thread is working for, so that a line of the log can say.


current_run: ContextVar[int | None] = ContextVar("current_run", default=None)
"""A new thread starts without it."""


@contextmanager
def working_for(run_id: int) -> Iterator[None]:
    before = current_run.set(run_id)
    try:
        yield
    finally:
        current_run.reset(before)
