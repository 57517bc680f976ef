"""Long work says how far it has come. A command in a terminal listens; elsewhere nobody does."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, TypeVar

from rulings.base.extensions import Registry

T = TypeVar("T")


class ProgressUpdate(NamedTuple):
    doing: str
    done: int = 0
    total: int = 0
    """Zero where the work cannot be counted."""


PROGRESS_LISTENERS: Registry[Callable[[ProgressUpdate], None]] = Registry("progress listener")
"""The functions that hear of each stage."""


def report(doing: str, done: int = 0, total: int = 0) -> None:
    for listener in PROGRESS_LISTENERS.values():
        listener(ProgressUpdate(doing, done, total))


def track(doing: str, items: Collection[T]) -> Iterator[T]:
    for done, item in enumerate(items):
        report(doing, done, len(items))
        yield item
    report(doing, len(items), len(items))
