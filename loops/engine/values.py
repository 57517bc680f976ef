"""The one form in which values enter a run: plain JSON that is safe to store and holds no known secret."""

import hashlib
import json
import math
from decimal import Decimal
from typing import Any

from rulings.base.errors import BadValue
from rulings.base.text import load_json, storable, without_duplicates
from rulings.law.arguments import NUMBER
from rulings.workspace.secrets import redact

DEEPEST = 64
LARGEST_RESULT = 2_000_000  # Characters of JSON.


def safe_text(text: str) -> str:
    return redact(storable(text))


def plain(value: Any, *, lenient: bool = False, depth: int = 0) -> Any:
    """Return a safe copy. What JSON cannot hold raises ValueError, unless `lenient`, which writes it out as text."""
    if isinstance(value, str):
        return safe_text(str(value))
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth < DEEPEST and isinstance(value, dict):
        pairs = ((safe_text(str(key)), plain(item, lenient=lenient, depth=depth + 1)) for key, item in value.items())
        return dict(pairs) if lenient else without_duplicates(pairs)  # Two keys can become the same text.
    if depth < DEEPEST and isinstance(value, list | tuple):
        return [plain(item, lenient=lenient, depth=depth + 1) for item in value]
    if depth >= DEEPEST:
        if lenient:
            return f"[nested more than {DEEPEST} deep]"
        raise BadValue(f"The value is nested more than {DEEPEST} deep.", fix="Flatten it.")
    if lenient:
        return safe_text(str(value))
    raise BadValue(f"{value!r:.80} is not a JSON value.", fix="Use text, finite numbers, lists and mappings.")


def parse(text: str) -> Any:
    """Read JSON text as a plain value, or raise a ValueError that says what is wrong with it."""
    try:
        return plain(load_json(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not valid JSON: {error}.") from None
    except RecursionError:
        raise BadValue(f"The value is nested more than {DEEPEST} deep.", fix="Flatten it.") from None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def shorten(text: str, longest: int) -> str:
    """Cut out the middle of a long text, since logs and tracebacks say the most in their last lines."""
    if len(text) <= longest:
        return text
    head, tail = text[: longest * 3 // 4], text[-(longest // 4) :]
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} of {len(text):,} characters left out …]\n{tail}"


def as_result(value: Any) -> Any:
    """Return a tool's result as the journal keeps it. The effect has happened, so nothing here may refuse."""
    value = plain(value, lenient=True)
    text = as_text(value)
    return value if len(text) <= LARGEST_RESULT else shorten(text, LARGEST_RESULT)


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def same(one: Any, other: Any) -> bool:
    """Return whether these are equal as JSON values, where 1 is 1.0 and is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def matches(wanted: dict[str, Any], args: Any) -> bool:
    """Return whether the arguments include the wanted ones, with their values."""
    return all(isinstance(args, dict) and name in args and _fits(value, args[name]) for name, value in wanted.items())


def _fits(wanted: Any, given: Any) -> bool:
    """Compare as `same` does, except that a number also fits a text that spells it, as a Decimal is stored."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        return wanted.keys() == given.keys() and matches(wanted, given)
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_fits, wanted, given))
    if type(wanted) in (int, float) and isinstance(given, str):
        return NUMBER.read(given) == Decimal(repr(wanted))
    return same(wanted, given)
