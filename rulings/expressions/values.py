"""How a template's values are written as text, and turned back into plain data."""

import io
import json
import pprint
from collections.abc import Iterable, Mapping
from typing import Any

from jinja2 import StrictUndefined, Undefined

from rulings.expressions.meter import ITEM_BYTES, SCALARS, ExpressionError, current, is_data, not_data


def settled(value: Any) -> Any:
    """The value as plain data. An undefined name fails here even when it hides inside a list."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, SCALARS):
        return value
    if isinstance(value, StrictUndefined):
        value._fail_with_undefined_error()
    if isinstance(value, Undefined):  # What `x if y` gives when it has no `else`.
        return ""
    if not is_data(value):
        raise ExpressionError(not_data(value))
    meter = current.get()
    meter.check()
    meter.hold(ITEM_BYTES)
    if isinstance(value, Mapping):
        return {key: settled(item) for key, item in value.items()}
    return [settled(item) for item in value]


def as_json(value: Any, indent: int | None = None) -> str:
    encoder = json.JSONEncoder(ensure_ascii=False, indent=indent, default=str)
    value = current.get().admit(settled(value))
    return encoder.encode(value) if indent is None else concatenated(encoder.iterencode(value))


def pretty(value: Any) -> str:
    """What Jinja's `pprint` gives. Its indents can make a text of any size, so it is measured as it is written."""
    pprint.pprint(value, text := MeteredText())
    return text.getvalue().removesuffix("\n")


class MeteredText(io.StringIO):
    def write(self, part: str) -> int:
        current.get().check()
        current.get().expect(self.tell() + len(part))
        return super().write(part)


def as_text(value: Any) -> str:
    return plain if isinstance(plain := settled(value), str) else as_json(plain)


def concatenated(parts: Iterable[str]) -> str:
    meter, taken, length = current.get(), [], 0
    for part in parts:
        meter.expect(length := length + len(part))
        taken.append(part)
    return meter.admit("".join(taken))
