"""Fitting JSON Schemas to providers. Each takes only a subset, and answers 400 or 500 to the rest."""

import re
from copy import deepcopy
from typing import Any

from referencing.jsonschema import DRAFT202012

SCALARS = ("string", "number", "integer", "boolean", "null")
SIMPLE = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "description", "title", "$schema"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
}
PORTABLE = SIMPLE | {"$defs", "$ref", "anyOf", "const", "default", "format", "exclusiveMinimum", "exclusiveMaximum"}
MOST_OPTIONAL = 24  # Anthropic's limit on the optional properties in one request.
LOOKAROUND = re.compile(r"\(\?<?[=!]")


def is_enforceable(provider: str, schema: dict[str, Any]) -> bool:
    """Return whether the provider can hold a reply to this schema."""
    if schema.get("type") != "object":
        return False
    if provider == "anthropic":
        return _is_simple(schema) and _count_optional(schema) <= MOST_OPTIONAL
    return _is_portable(schema)


def _is_portable(schema: Any) -> bool:
    """Return whether llama.cpp can compile this to a grammar. It fails on many patterns and on untyped parts."""
    if not isinstance(schema, dict) or schema.keys() - PORTABLE:
        return False
    if "$ref" in schema:
        return schema["$ref"].startswith("#/$defs/")
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", [])]
    if schema.get("type") == "array" or "items" in schema:
        inner.append(schema.get("items"))
    if isinstance(rest := schema.get("additionalProperties"), dict):
        inner.append(rest)
    return bool(schema.keys() & {"type", "enum", "const", "anyOf"}) and all(map(_is_portable, inner))


def _is_simple(schema: Any) -> bool:
    """Return whether this suits Anthropic's strict mode, which also forces an open-ended object to be empty."""
    if not isinstance(schema, dict) or schema.keys() - SIMPLE:
        return False
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        closed = not schema.get("additionalProperties") and set(schema.get("required", [])) <= properties.keys()
        return closed and bool(properties) and all(map(_is_simple, properties.values()))
    if schema.get("type") == "array":
        return _is_simple(schema.get("items"))
    return schema.get("type") in SCALARS


def _count_optional(schema: dict[str, Any]) -> int:
    if schema["type"] == "array":
        return _count_optional(schema["items"])
    properties = schema["properties"] if schema["type"] == "object" else {}
    return len(properties.keys() - set(schema.get("required", []))) + sum(map(_count_optional, properties.values()))


def without_risky_patterns(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a copy in which each pattern that a provider might refuse is told in words instead.

    OpenAI answers 400 to a whole request for one `\\p{L}`. The arguments are still checked against the real schema.
    """
    schema = deepcopy(schema)
    pending = [DRAFT202012.create_resource(schema)]
    while pending:
        if not isinstance(part := (resource := pending.pop()).contents, dict):
            continue
        if isinstance(part.get("pattern"), str) and not _is_portable_pattern(part["pattern"]):
            _describe(part, f"It matches the regular expression {part.pop('pattern')}")
        if not all(map(_is_portable_pattern, part.get("patternProperties", ()))):
            _describe(part, f"It may have fields whose names match {' or '.join(part.pop('patternProperties'))}")
            part.pop("additionalProperties", None)
        pending.extend(resource.subresources())
    return schema


def _is_portable_pattern(pattern: str) -> bool:
    try:
        re.compile(pattern)  # Only to see whether it can be. Nothing is matched.
    except (re.error, OverflowError, RecursionError):
        return False
    return not LOOKAROUND.search(pattern)


def _describe(part: dict[str, Any], sentence: str) -> None:
    part["description"] = f"{part.get('description', '')} {sentence}".strip()
