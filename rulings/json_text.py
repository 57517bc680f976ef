"""Reading JSON that a person, a model or another program wrote."""

import json
from collections.abc import Iterable
from typing import Any


class DuplicateKey(ValueError):
    """Readers differ on which of two values counts, so neither can be taken for the one that was meant."""


def loads(text: str | bytes) -> Any:
    """The same as `json.loads`, except that an object with a key in it twice is refused."""
    return json.loads(text, object_pairs_hook=without_duplicates)


def without_duplicates(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise DuplicateKey(f"The key {key[:80]!r} is given twice in one object. Keep one of them.")
        found[key] = value
    return found
