"""The limits of one evaluation, and the meter that holds it to them."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

from jinja2 import Undefined

from rulings.allowances import Allowance

SECONDS = 2
"""The processor time of one evaluation."""
LONGEST = 2_000_000
"""The characters in a text. A list or a mapping, as JSON, may be this much larger than the data that is given."""
LARGEST = 20_000_000
"""The characters in a list or a mapping, however much data is given."""
MOST_DIGITS = 1_000
MOST_BYTES = 100_000_000
"""The memory of all the values that one evaluation handles, whether or not it keeps them."""
ITEM_BYTES = 32
SHORT_TEXT = 100

SCALARS = (int, float, type(None), Decimal, date, time, timedelta, UUID)


class ExpressionError(ValueError):
    pass


class Meter(Allowance):
    """What one evaluation has left of its time and its memory. Every value that it makes is shown to `admit`."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(SECONDS)
        self._names = names
        self._bytes = 0
        # Each value is kept with its size, or its id could pass to another.
        self._sizes: dict[int, tuple[int, Any]] = {}

    def admit(self, value: Any) -> Any:
        """Give the value back, if it is within the limits."""
        self.check()
        if isinstance(value, Iterator) and not callable(value):  # Jinja's `loop` is an iterator too.
            return self.each(value)
        if isinstance(value, str):
            self.expect(len(value))
            self.size(value)
        elif is_data(value) and (size := self.size(value)) > LONGEST:
            self._expect_collection(size)
        return value

    def paced(self, items: Iterable[Any]) -> Iterator[Any]:
        """Give the items one by one, for as long as there is time."""
        for item in items:
            self.check()
            yield item

    def each(self, items: Iterable[Any]) -> Iterator[Any]:
        """Give the items one by one, for as long as a list of them would be within the limits."""
        size = 0
        for item in self.paced(items):
            if (size := size + self.size(item) + 1) > LONGEST:
                self._expect_collection(size)
            yield item

    def expect(self, characters: int) -> None:
        """Refuse a result of this length, which may not have been made yet."""
        if characters > LONGEST:
            raise ExpressionError(f"it makes more than {LONGEST:,} characters. Cut the data down first")

    def spend(self, memory: int) -> None:
        self._bytes += memory
        if self._bytes > MOST_BYTES:
            raise ExpressionError(f"it handles more than {MOST_BYTES // 10**6} MB in all. Do this work in a tool")

    def size(self, value: Any) -> int:
        """About the length of the value as JSON. A part that occurs twice counts twice, but is measured once."""
        if isinstance(value, str) and len(value) <= SHORT_TEXT:
            return len(value) + 2
        if known := self._sizes.get(id(value)):
            return known[0]
        self.check()
        if isinstance(value, SCALARS):
            return _scalar_size(value)
        if not is_data(value):
            raise ExpressionError(not_data(value))
        if isinstance(value, Undefined | Iterator):  # The items of an iterator are measured as they come.
            return 0
        if isinstance(value, range):
            return len(value) * (1 + max(map(_scalar_size, (value.start, value.stop))))
        if isinstance(value, str):
            self.spend(sys.getsizeof(value))
            size = len(value) + 2
        else:
            self.spend(ITEM_BYTES * (len(value) + 4))
            parts = chain(value.keys(), value.values()) if isinstance(value, Mapping) else value
            size = sum(map(self.size, parts)) + len(value) + 1
        self._sizes[id(value)] = size, value
        return size

    def _expect_collection(self, size: int) -> None:
        if size > LARGEST:
            raise ExpressionError(f"it makes more than {LARGEST:,} characters. Cut the data down first")
        self.expect(size - self.size(self._names))


def is_data(value: Any) -> bool:
    """Whether this is something other than a method, a macro, a namespace or the like, whose size cannot be told."""
    if isinstance(value, (str, list, dict, Undefined, *SCALARS)):
        return True
    return isinstance(value, Collection | Iterator) and not callable(value)


def not_data(value: Any) -> str:
    if callable(value) and hasattr(value, "__name__"):
        return f"there is no key '{value.__name__}', only a method of that name"
    return f"a {type(value).__name__} is not a value. Use one of its attributes"


def _scalar_size(value: Any) -> int:
    # Arithmetic on a number, and printing it, take time that grows faster than its digits.
    digits = 0
    if isinstance(value, int):
        digits = value.bit_length() * 3 // 10
    elif isinstance(value, Decimal):
        digits = abs(value.adjusted())
    if digits > MOST_DIGITS:
        raise ExpressionError(f"a number has more than {MOST_DIGITS:,} digits")
    return len(str(value))


current: ContextVar[Meter] = ContextVar("meter")
"""It is set only during an evaluation, so nothing that needs it can be run while a template is compiled."""
