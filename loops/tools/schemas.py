"""Check a value against a JSON Schema, fill in its defaults, and say plainly what is wrong."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import accumulate, islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from loops.tools.validation import check_time, validating
from rulings import patterns
from rulings.errors import suggest

MAX_DEPTH = 50
MOST_FILLED = 2_000_000
MAX_FAULTS = 5
MAX_FAULT_LENGTH = 300

Path = Sequence[str | int]
Fault = tuple[Path, str]

_formats = FormatChecker(formats=())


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
            check_time()
            part = pending.pop()
            if isinstance(part.contents, dict):
                pending.extend(part.subresources())
                if "$ref" in part.contents:
                    _follow(schema, part.contents["$ref"])


def conform(schema: dict[str, Any], value: Any) -> Any:
    """A copy of the value with defaults filled, or ValueError. The schema has passed `check_schema`."""
    require_json(value)
    value = deepcopy(value)
    with validating(schema, value) as validator:
        if any(added > MOST_FILLED for added in accumulate(_fill(validator, schema, value))):
            raise ValueError(f"The schema's defaults would add over {MOST_FILLED:,} characters. Make them shorter.")
        faults = explain(fault for error in validator.iter_errors(value) for fault in _faults(best_match([error])))
    if faults:
        raise ValueError(faults)
    return value


def require_json(value: Any, path: Path = ()) -> None:
    """Python's JSON reader lets through NaN and Infinity, which slip past every comparison with a limit."""
    if len(path) > MAX_DEPTH:
        raise ValueError(f"The value is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            require_json(part, (*path, key))
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(explain([(path, f"{value} is not a finite number")]))
    elif not isinstance(value, str | int | float | None):
        raise ValueError(explain([(path, f"a {type(value).__name__} is not a JSON value. Write it as text")]))


def explain(faults: Iterable[Fault]) -> str:
    """The first few faults as sentences, each led by its place: `lines.0.amount: ...`."""
    sentences = []
    for path, why in islice(faults, MAX_FAULTS):
        sentence = f"{'.'.join(map(str, path))}: {why}" if path else why
        if len(sentence) > MAX_FAULT_LENGTH:  # The middle is the quoted value; the cause is at the end.
            sentence = f"{sentence[: MAX_FAULT_LENGTH // 2]}…{sentence[-MAX_FAULT_LENGTH // 2 :]}"
        sentences.append(sentence if sentence.endswith((".", "?")) else f"{sentence}.")
    return " ".join(sentences)


@_formats.checks("regex", raises=patterns.BadPattern)
def _is_pattern(value: Any) -> bool:
    return not isinstance(value, str) or bool(patterns.compile(value))


def _follow(root: dict[str, Any], reference: str) -> Any:
    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except Unresolvable:
        raise ValueError(f"The $ref '{reference}' is not in this schema. Put what it names under $defs.") from None


def _fill(validator: Any, schema: Any, value: Any) -> Iterator[int]:
    """Put the defaults into the value, and give the length of each."""
    if not isinstance(schema, dict):
        return
    check_time()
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
                yield path, f"There is no field '{name}'. {suggest(name, known)}"
    elif isinstance(error.cause, patterns.BadPattern):
        yield path, f"{error.instance!r} is not a usable pattern: {error.cause}"
    else:
        yield path, error.message
