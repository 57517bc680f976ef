"""The kinds of definition. A feature adds its own in its `apps.py`, or adds a field to another's."""

import json
from functools import lru_cache
from typing import Any

from pydantic import create_model

from rulings.extensions import Registry
from rulings.specs import NamedSpec

KINDS: Registry[type[NamedSpec]] = Registry("definition kind")
"""The spec of each `kind` that a YAML document can have."""


def add_fields(kind: str, **fields: Any) -> None:
    """Add fields, each as `(type, default)`. This is how a loop gets a `schedule` that the engine knows nothing of."""
    base = KINDS[kind]
    KINDS[kind] = create_model(base.__name__, __base__=base, __doc__=base.__doc__, **fields)


def kind_of(spec: type[NamedSpec]) -> str:
    return next(kind for kind, registered in KINDS.items() if issubclass(registered, spec))


def parse(kind: str, data: dict[str, Any]) -> NamedSpec:
    """A stored definition as its spec. What it refers to was checked when it was applied."""
    return _parse(KINDS[kind], json.dumps(data))


@lru_cache(maxsize=1024)
def _parse(spec: type[NamedSpec], data: str) -> NamedSpec:
    return spec.model_validate(json.loads(data))
