"""The one way in which a feature adds to code that knows nothing of it.

Each extension point is a `Registry`, kept beside the code that reads it. A feature adds to it in the `ready()` of its
`apps.py`, where it also connects its signal receivers. Importing a module never adds anything.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class Registry(dict[str, T]):
    """A table of things of one sort, by name, in the order added. Between features, that of `INSTALLED_APPS`."""

    def __init__(self, noun: str, named_by: str | None = None) -> None:
        """Name each thing by its attribute `named_by` or, without one, by its dotted path."""
        self.noun = noun
        self.named_by = named_by

    def add(self, *things: T, **named: T) -> None:
        """Add each thing under its own name, or under the keyword that it is given as."""
        for name, thing in [*((self._name_of(thing), thing) for thing in things), *named.items()]:
            if self.setdefault(name, thing) is not thing:
                raise ValueError(f"There is already a {self.noun} named '{name}'. Choose another name.")

    @contextmanager
    def including(self, *things: Any, **named: T) -> Iterator[None]:
        """Add things for the length of a `with` block, which then leaves the registry as it found it."""
        before = dict(self)
        try:
            self.add(*things, **named)
            yield
        finally:
            self.clear()
            self.update(before)

    def _name_of(self, thing: Any) -> str:
        return getattr(thing, self.named_by) if self.named_by else f"{thing.__module__}.{thing.__qualname__}"
