"""Checking a value against a JSON Schema in bounded time, filling in its defaults, and saying what is wrong."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from functools import cache
from itertools import accumulate, islice
from types import SimpleNamespace
from typing import Any

import attrs
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, _keywords, _legacy_keywords, _utils
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from rulings.base import patterns
from rulings.base.cpu_limits import CpuAllowance, OutOfTime
from rulings.base.errors import BadValue, suggest

SECONDS = 1
SECONDS_A_VALUE = 0.0002
MOST_SECONDS = 10
MAX_DEPTH = 50
MOST_FILLED = 2_000_000
MAX_FAULTS = 5
MAX_FAULT_LENGTH = 300
LONGEST_MESSAGE = 1000

Path = Sequence[str | int]
Fault = tuple[Path, str | BadValue]
Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError] | None]

_formats = FormatChecker(formats=())
_allowance: ContextVar[CpuAllowance] = ContextVar("allowance")


def check_schema(schema: Any) -> None:
    """Raise ValueError unless this is a JSON Schema that stands alone."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValueError("A JSON Schema is a mapping, such as {type: object, properties: {...}}.")
    require_json(schema)
    rules = validator_for(schema, default=Draft202012Validator).META_SCHEMA
    with validating(rules, schema) as validator:
        for error in validator.evolve(format_checker=_formats).iter_errors(schema):
            faults = _faults(error.context[0] if error.context else error)
            raise ValueError(f"This is not a valid JSON Schema. {explain(faults)}")
        pending = [DRAFT202012.create_resource(schema)]
        while pending:
            _check_time()
            part = pending.pop()
            if isinstance(part.contents, dict):
                pending.extend(part.subresources())
                if "$ref" in part.contents:
                    _follow(schema, part.contents["$ref"])


def conform(schema: dict[str, Any], value: Any) -> Any:
    """Return a copy of the value with defaults filled, or raise ValueError. The schema has passed `check_schema`."""
    require_json(value)
    value = deepcopy(value)
    with validating(schema, value) as validator:
        if any(added > MOST_FILLED for added in accumulate(_fill(validator, schema, value))):
            raise BadValue(
                f"The schema's defaults would add over {MOST_FILLED:,} characters.", fix="Make them shorter."
            )
        faults = explain(fault for error in validator.iter_errors(value) for fault in _faults(best_match([error])))
    if str(faults):
        raise faults
    return value


def require_json(value: Any, path: Path = ()) -> None:
    """Raise ValueError unless this is strict JSON. Python reads NaN and Infinity, which slip past every limit."""
    if len(path) > MAX_DEPTH:
        raise BadValue(f"The value is nested more than {MAX_DEPTH} levels deep.", fix="Flatten it.")
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            require_json(part, (*path, key))
    elif isinstance(value, float) and not math.isfinite(value):
        raise explain([(path, f"{value} is not a finite number")])
    elif not isinstance(value, str | int | float | None):
        raise explain([(path, BadValue(f"a {type(value).__name__} is not a JSON value.", fix="Write it as text."))])


def explain(faults: Iterable[Fault]) -> BadValue:
    """Return an error of the first few faults, each led by its place (`lines.0.amount: ...`), with the last's fix."""
    sentences, fix = [], ""
    for path, why in islice(faults, MAX_FAULTS):
        sentence = f"{'.'.join(map(str, path))}: {why}" if path else str(why)
        fix = getattr(why, "fix", "")
        if len(sentence) > MAX_FAULT_LENGTH:  # The middle is the quoted value; the cause is at the end.
            sentence = f"{sentence[: MAX_FAULT_LENGTH // 2]}…{sentence[-MAX_FAULT_LENGTH // 2 :]}"
        sentences.append(sentence if sentence.endswith((".", "?")) else f"{sentence}.")
    return BadValue.ending_with(" ".join(sentences), fix)


@_formats.checks("regex", raises=patterns.BadPattern)
def _is_pattern(value: Any) -> bool:
    return not isinstance(value, str) or bool(patterns.compile(value))


def _follow(root: dict[str, Any], reference: str) -> Any:
    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except Unresolvable:
        raise ValueError(f"The $ref '{reference}' is not in this schema. Put what it names under $defs.") from None


def _fill(validator: Any, schema: Any, value: Any) -> Iterator[int]:
    """Put the defaults into the value, and yield the length of each."""
    if not isinstance(schema, dict):
        return
    _check_time()
    if "$ref" in schema:
        yield from _fill(validator, _follow(validator.schema, schema["$ref"]), value)
    choices = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    fitting = (choice for choice in choices if validator.evolve(schema=choice).is_valid(value))
    for part in [*schema.get("allOf", ()), *islice(fitting, 1)]:
        yield from _fill(validator, part, value)
    if isinstance(value, list):
        for item in value[len(schema.get("prefixItems", ())) :]:
            yield from _fill(validator, schema.get("items"), item)
    elif isinstance(value, dict):
        for name, part in schema.get("properties", {}).items():
            # Servers often say `type: string, default: null`. Filling that in would refuse a correct call.
            missing = name not in value and isinstance(part, dict) and "default" in part
            if missing and validator.evolve(schema=part).is_valid(part["default"]):
                value[name] = deepcopy(part["default"])
                yield len(name) + len(str(value[name]))
            if name in value:
                yield from _fill(validator, part, value[name])


def _faults(error: Any) -> Iterator[Fault]:
    path, schema = error.absolute_path, error.schema
    if error.validator == "additionalProperties" and "patternProperties" not in schema:
        known = schema.get("properties", {})
        for name in error.instance:
            if name not in known:
                yield path, BadValue(f"There is no field '{name}'.", fix=suggest(name, known))
    elif isinstance(error.cause, patterns.BadPattern):
        yield path, f"{error.instance!r} is not a usable pattern: {error.cause}"
    else:
        yield path, error.message


# The rest of this file holds `jsonschema` to a time limit. A few lines of schema can ask for endless work: by a
# pattern, by `anyOf` within `$ref`, or by `uniqueItems`.


@contextmanager
def validating(schema: dict[str, Any], value: Any) -> Iterator[Any]:
    """Yield a validator, with time in proportion to the value. Raise ValueError if it cannot come to a verdict."""
    seconds = min(SECONDS + SECONDS_A_VALUE * _count(value), MOST_SECONDS)
    dialect = _bounded(validator_for(schema, default=Draft202012Validator))
    token = _allowance.set(CpuAllowance(seconds))
    try:
        yield dialect(schema, registry=Registry())  # Left to its own registry, jsonschema would download any $ref.
    except (Unresolvable, RecursionError):
        raise ValueError("The schema has a $ref that leads outside it, or round in a circle.") from None
    except OverflowError:
        raise ValueError("A number is too large to be checked against the schema.") from None
    except OutOfTime:
        raise BadValue(
            "Checking this against the schema takes too long.",
            fix="Send less, or simplify the schema's patterns and choices.",
        ) from None
    finally:
        _allowance.reset(token)


def _check_time() -> None:
    _allowance.get().check()


def _count(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, parts))


@cache
def _bounded(dialect: Any) -> Any:
    keywords = dialect.VALIDATORS | {"uniqueItems": _unique_items}
    bounded = extend(dialect, {name: _timed(name, keyword) for name, keyword in keywords.items()})
    bounded.evolve = _evolve
    return bounded


def _evolve(validator: Any, **changes: Any) -> Any:
    """Copy a validator with its limits. The library's own drops them at any part that has a `$schema`."""
    _check_time()
    return attrs.evolve(validator, **changes)


def _timed(name: str, keyword: Keyword) -> Keyword:
    def timed(validator: Any, wanted: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
        _check_time()
        if name.startswith("unevaluated") and type(instance) in PACED:
            instance = PACED[type(instance)](instance)
        for error in keyword(validator, wanted, instance, schema) or ():
            if len(error.message) > LONGEST_MESSAGE:  # It quotes the whole value, and `anyOf` keeps every one.
                error.message = f"{error.message[: LONGEST_MESSAGE // 2]}…{error.message[1 - LONGEST_MESSAGE // 2 :]}"
                error.args = ()
            yield error

    return timed


class _Paced:
    """A container that reads the clock between items, since the `unevaluated` keywords search a list for each."""

    def __iter__(self) -> Iterator[Any]:
        for item in super().__iter__():  # type: ignore[misc]
            _check_time()
            yield item


PACED = {kind: type(kind.__name__, (_Paced, kind), {}) for kind in (list, dict)}


def _unique_items(validator: Any, wanted: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Check `uniqueItems` by hashing. The library's own compares every object with every other."""
    if wanted and isinstance(instance, list) and len(set(map(_identity, instance))) < len(instance):
        yield ValidationError(f"{instance!r} has non-unique elements")


def _identity(value: Any) -> Hashable:
    """Return a key that is equal for values that JSON Schema holds equal: 1 and 1.0, but not 1 and true."""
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
