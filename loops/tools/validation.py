"""The `jsonschema` package, held to a time limit.

A few lines of schema can ask for endless work: by a pattern, by `anyOf` within `$ref`, or by `uniqueItems`.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import SimpleNamespace
from typing import Any

import attrs
from jsonschema import Draft202012Validator, ValidationError, _keywords, _legacy_keywords, _utils, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from rulings import patterns
from rulings.allowances import Allowance, OutOfTime

SECONDS = 1
SECONDS_A_VALUE = 0.0002
MOST_SECONDS = 10
LONGEST_MESSAGE = 1000

Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError] | None]

_allowance: ContextVar[Allowance] = ContextVar("allowance")


@contextmanager
def validating(schema: dict[str, Any], value: Any) -> Iterator[Any]:
    """Gives a validator, with time in proportion to the value. Raises ValueError if it cannot come to a verdict."""
    seconds = min(SECONDS + SECONDS_A_VALUE * _count(value), MOST_SECONDS)
    dialect = _bounded(validators.validator_for(schema, default=Draft202012Validator))
    token = _allowance.set(Allowance(seconds))
    try:
        yield dialect(schema, registry=Registry())  # Left to its own registry, jsonschema would download any $ref.
    except (Unresolvable, RecursionError):
        raise ValueError("The schema has a $ref that leads outside it, or round in a circle.") from None
    except OverflowError:
        raise ValueError("A number is too large to be checked against the schema.") from None
    except OutOfTime:
        raise ValueError(
            "Checking this against the schema takes too long. Send less, or simplify the schema's patterns and choices."
        ) from None
    finally:
        _allowance.reset(token)


def check_time() -> None:
    _allowance.get().check()


def _count(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, parts))


@cache
def _bounded(dialect: Any) -> Any:
    keywords = dialect.VALIDATORS | {"uniqueItems": _unique_items}
    bounded = validators.extend(dialect, {name: _timed(name, keyword) for name, keyword in keywords.items()})
    bounded.evolve = _evolve
    return bounded


def _evolve(validator: Any, **changes: Any) -> Any:
    """The library's own goes back to a validator without limits at any part that has a `$schema`."""
    check_time()
    return attrs.evolve(validator, **changes)


def _timed(name: str, keyword: Keyword) -> Keyword:
    def timed(validator: Any, wanted: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
        check_time()
        if name.startswith("unevaluated") and type(instance) in PACED:
            instance = PACED[type(instance)](instance)
        for error in keyword(validator, wanted, instance, schema) or ():
            if len(error.message) > LONGEST_MESSAGE:  # It quotes the whole value, and `anyOf` keeps every one.
                error.message = f"{error.message[: LONGEST_MESSAGE // 2]}…{error.message[1 - LONGEST_MESSAGE // 2 :]}"
                error.args = ()
            yield error

    return timed


class Paced:
    """The `unevaluated` keywords search a list once for each item, and this lets the clock be read in between."""

    def __iter__(self) -> Iterator[Any]:
        for item in super().__iter__():  # type: ignore[misc]
            check_time()
            yield item


PACED = {kind: type(kind.__name__, (Paced, kind), {}) for kind in (list, dict)}


def _unique_items(validator: Any, wanted: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """The library's own compares every object with every other."""
    if wanted and isinstance(instance, list) and len(set(map(_identity, instance))) < len(instance):
        yield ValidationError(f"{instance!r} has non-unique elements")


def _identity(value: Any) -> Hashable:
    """It is equal for values that JSON Schema holds equal: 1 and 1.0, but not 1 and true."""
    if isinstance(value, dict):
        return frozenset((key, _identity(part)) for key, part in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    # As text, since numbers can be chosen so that all their hashes collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _search(pattern: str, text: str) -> Any:
    if (allowance := _allowance.get(None)) is None:
        return re.search(pattern, text)
    try:
        return patterns.search(pattern, text, allowance)
    except patterns.BadPattern as error:
        raise ValueError(f"The schema's pattern {pattern[:120]!r} cannot be used: {error}. Rewrite it.") from None


# The library has no setting for its regular expressions, and calls `re.search` for four keywords, partly from helpers
# that no extension can replace. Outside `validating`, as in a user's own tool, it behaves as it always does.
for module in (_keywords, _legacy_keywords, _utils):
    module.re = SimpleNamespace(search=_search)  # type: ignore[attr-defined]
