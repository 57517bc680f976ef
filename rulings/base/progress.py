"""Progress reports from long work. A command in a terminal listens to them, and elsewhere nobody does."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, TypeVar

from rulings.base.extensions import Registry

T = TypeVar("T")


class ProgressUpdate(NamedTuple):
    doing: str
    done: int = 0
    total: int = 0
    """The number of things to do, or zero where the work cannot be counted."""


PROGRESS_LISTENERS: Registry[Callable[[ProgressUpdate], None]] = Registry("progress listener")
"""The functions that are called with each update."""


def report(doing: str, done: int = 0, total: int = 0) -> None:
    for listener in PROGRESS_LISTENERS.values():
        listener(ProgressUpdate(doing, done, total))


def track(doing: str, items: Collection[T]) -> Iterator[T]:
    """Yield the items, and report how many of them are done."""
    for done, item in enumerate(items):
        report(doing, done, len(items))
        yield item
    report(doing, len(items), len(items))
