"""A tool's schema, as a provider will take it."""

import re
from copy import deepcopy
from typing import Any

from referencing.jsonschema import DRAFT202012

LOOKAROUND = re.compile(r"\(\?<?[=!]")


def offerable(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy in which each pattern that a provider might refuse is told in words instead.

    OpenAI answers 400 to a whole request for one `\\p{L}`. The arguments are still checked against the real schema.
    """
    schema = deepcopy(schema)
    pending = [DRAFT202012.create_resource(schema)]
    while pending:
        if not isinstance(part := (resource := pending.pop()).contents, dict):
            continue
        if isinstance(part.get("pattern"), str) and not _is_portable(part["pattern"]):
            _describe(part, f"It matches the regular expression {part.pop('pattern')}")
        if not all(map(_is_portable, part.get("patternProperties", ()))):
            _describe(part, f"It may have fields whose names match {' or '.join(part.pop('patternProperties'))}")
            part.pop("additionalProperties", None)
        pending.extend(resource.subresources())
    return schema


def _is_portable(pattern: str) -> bool:
    try:
        re.compile(pattern)  # Only to see whether it can be. Nothing is matched.
    except (re.error, OverflowError, RecursionError):
        return False
    return not LOOKAROUND.search(pattern)


def _describe(part: dict[str, Any], sentence: str) -> None:
    part["description"] = f"{part.get('description', '')} {sentence}".strip()
