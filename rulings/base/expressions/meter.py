"""The limits of one evaluation, the meter that holds it to them, and metered ways to write its values as text."""

import io
import json
import pprint
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID

from jinja2 import StrictUndefined, Undefined

from rulings.base.cpu_limits import CpuAllowance

SECONDS = 2
"""The processor time of one evaluation."""
LONGEST = 2_000_000
"""The most characters by which a text, or a list or a mapping as JSON, may be larger than the given data."""
LARGEST = 20_000_000
"""The most characters in any value, however much data is given."""
MOST_DIGITS = 1_000
MOST_BYTES = 100_000_000
"""The most memory for the values that one evaluation holds at once."""
ITEM_BYTES = 32
SHORT_TEXT = 100

SCALARS = (int, float, type(None), Decimal, date, time, timedelta, UUID)


class ExpressionError(ValueError):
    """A template or a condition is not valid, or cannot be worked out."""


class Measured(NamedTuple):
    value: Any
    """The value itself, which is kept so that its id cannot pass to another."""
    size: int
    memory: int


class EvaluationMeter(CpuAllowance):
    """What one evaluation has left of its time and its memory. Every value that it makes is shown to `admit`."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(SECONDS)
        self._names = names
        self._bytes = 0
        self._measured: dict[int, Measured] = {}

    def admit(self, value: Any) -> Any:
        """Give the value back, if it is within the limits."""
        self.check()
        if isinstance(value, Iterator) and not callable(value):  # Jinja's `loop` is an iterator too.
            return self.each(value)
        if is_data(value):
            self.expect(self.size(value))
        return value

    def extended(self, first: list[Any], second: list[Any]) -> list[Any]:
        """Add two lists without measuring their items again, since this is how a loop collects its results."""
        self.expect(size := self.size(first) + self.size(second))
        self._note(whole := first + second, size)
        return whole

    def paced(self, items: Iterable[Any]) -> Iterator[Any]:
        """Give the items one by one, for as long as there is time."""
        for item in items:
            self.check()
            yield item

    def each(self, items: Iterable[Any]) -> Iterator[Any]:
        """Give the items one by one, for as long as a list of them would be within the limits."""
        size = 0
        for item in self.paced(items):
            self.expect(size := size + self.size(item) + 1)
            yield item

    def expect(self, characters: int) -> None:
        """Refuse a result of this length, which may not have been made yet."""
        if characters > LONGEST and (characters > LARGEST or characters > LONGEST + self.size(self._names)):
            most = f"{LARGEST:,} characters" if characters > LARGEST else f"{LONGEST:,} characters beyond its data"
            raise ExpressionError(f"it makes more than {most}. Cut the data down first")

    def hold(self, memory: int) -> None:
        """Count these bytes as held."""
        self._bytes += memory
        if self._bytes > MOST_BYTES:
            self._forget_dropped_values()
            self.check()
        if self._bytes > MOST_BYTES:
            raise ExpressionError(f"it holds more than {MOST_BYTES // 10**6} MB at once. Do this work in a tool")

    def size(self, value: Any) -> int:
        """Return about the length of the value as JSON. A part that occurs twice counts twice, but is measured once."""
        if isinstance(value, str) and len(value) <= SHORT_TEXT:
            return len(value) + 2
        if known := self._measured.get(id(value)):
            return known.size
        self.check()
        if isinstance(value, SCALARS):
            return _scalar_size(value)
        if not is_data(value):
            raise ExpressionError(_why_not_data(value))
        if isinstance(value, Undefined | Iterator):  # The items of an iterator are measured as they come.
            return 0
        if isinstance(value, range):
            return len(value) * (1 + max(map(_scalar_size, (value.start, value.stop))))
        if isinstance(value, str):
            size = len(value) + 2
        else:
            parts = chain(value.keys(), value.values()) if isinstance(value, Mapping) else value
            size = sum(map(self.size, parts)) + len(value) + 1
        self._note(value, size)
        return size

    def _note(self, value: Any, size: int) -> None:
        memory = sys.getsizeof(value) if isinstance(value, str) else ITEM_BYTES * (len(value) + 4)
        self._measured[id(value)] = Measured(value, size, memory)
        self.hold(memory)

    def _forget_dropped_values(self) -> None:
        """Let go of what only the meter still holds. The newest go first, since a whole is noted after its parts."""
        for key in reversed(list(self._measured)):
            if sys.getrefcount(self._measured[key].value) <= 2:  # One is the meter's, and one is this call's.
                self._bytes -= self._measured.pop(key).memory


def is_data(value: Any) -> bool:
    """Return whether the value has a size that can be told, unlike a method, a macro or a namespace."""
    if isinstance(value, (str, list, dict, Undefined, *SCALARS)):
        return True
    return isinstance(value, Collection | Iterator) and not callable(value)


def _why_not_data(value: Any) -> str:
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


current: ContextVar[EvaluationMeter] = ContextVar("meter")
"""The meter of the evaluation under way. It is unset during compiling, so nothing metered can run then."""


def to_plain_data(value: Any) -> Any:
    """Return the value as plain data. An undefined name fails here even when it hides inside a list."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, SCALARS):
        return value
    if isinstance(value, StrictUndefined):
        value._fail_with_undefined_error()
    if isinstance(value, Undefined):  # What `x if y` gives when it has no `else`.
        return ""
    if not is_data(value):
        raise ExpressionError(_why_not_data(value))
    meter = current.get()
    meter.check()
    meter.hold(ITEM_BYTES)
    if isinstance(value, Mapping):
        return {key: to_plain_data(item) for key, item in value.items()}
    return [to_plain_data(item) for item in value]


def as_json(value: Any, indent: int | None = None) -> str:
    encoder = json.JSONEncoder(ensure_ascii=False, indent=indent, default=str)
    value = current.get().admit(to_plain_data(value))
    return encoder.encode(value) if indent is None else concatenate(encoder.iterencode(value))


def pretty(value: Any) -> str:
    """Return what Jinja's `pprint` would. Its indents can make a text of any size, so it is measured as it grows."""
    pprint.pprint(value, text := MeteredText())
    return text.getvalue().removesuffix("\n")


class MeteredText(io.StringIO):
    def write(self, part: str) -> int:
        current.get().check()
        current.get().expect(self.tell() + len(part))
        return super().write(part)


def as_text(value: Any) -> str:
    return plain if isinstance(plain := to_plain_data(value), str) else as_json(plain)


def concatenate(parts: Iterable[str]) -> str:
    meter, taken, length = current.get(), [], 0
    for part in parts:
        meter.expect(length := length + len(part))
        taken.append(part)
    return meter.admit("".join(taken))
