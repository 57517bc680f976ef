"""Reading stored definitions."""

from typing import TypeVar, cast

from django.db.models import QuerySet

from loops.engine.definitions import kinds
from loops.engine.models import Definition, Version
from loops.providers.spec import ModelSpec
from loops.tools.catalog import Catalog
from loops.tools.mcp import McpSpec
from rulings.errors import Refused, suggest
from rulings.specs import NamedSpec
from rulings.workspace import secrets

S = TypeVar("S", bound=NamedSpec)


def defined(kind: str) -> QuerySet[Definition]:
    return Definition.objects.filter(kind=kind, current__isnull=False).select_related("current")


def get(kind: str, name: str) -> Definition:
    if name.isprintable() and (definition := defined(kind).filter(name=name).first()):
        return definition
    raise Refused(f"There is no {kind} {name!r}.", suggest(name, defined(kind).values_list("name", flat=True)))


def read(spec: type[S], version: Version | None) -> S:
    assert version, "The definition was removed."
    return cast(S, kinds.parse(kinds.kind_of(spec), version.data))


def named(spec: type[S], name: str) -> S:
    return read(spec, get(kinds.kind_of(spec), name).current)


def all_of(spec: type[S]) -> list[S]:
    return [read(spec, definition.current) for definition in defined(kinds.kind_of(spec))]


def catalog(version: Version | None = None) -> Catalog:
    """The tools as this version of a loop sees them, or as a new loop would. They are described, and cannot run."""
    return Catalog(all_of(McpSpec), version.built_in_tools if version else ())


def learn_secrets() -> None:
    """Call this before storing anything from outside, so that every key a definition names is redacted from it."""
    specs: list[ModelSpec | McpSpec] = [*all_of(ModelSpec), *all_of(McpSpec)]
    secrets.learn(name for spec in specs for name in spec.secret_names)
