"""Checking that the models, loops and tools that a new definition names exist."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from rulings.base.errors import suggest


@dataclass
class KnownNames:
    """The validation context for a new definition: what it may refer to. Stored ones are read without it."""

    names: dict[str, Collection[str]]
    """By kind: models, loops, tools."""
    hints: dict[str, str] = field(default_factory=dict)
    """By kind: what else to say of an unknown name."""
    parameters_of: Callable[[str], dict[str, Any] | None] = lambda tool: None
    """Gives the schema of a tool's arguments, where that can be known without starting a server."""
    cycles: dict[str, list[str]] = field(default_factory=dict)
    """The loops that the one being read may not call, each with the cycle that it would close."""
    steps: list[str] = field(default_factory=list)
    """The steps that come before the one being read."""
    variables: list[str] = field(default_factory=list)
    """Template names that enclosing steps provide."""
    why_not: dict[str, Callable[[str], str]] = field(default_factory=dict)
    """By kind: all that there is to say of an unknown name, where the kind knows better."""


def refers_to(kind: str) -> AfterValidator:
    def check(name: str, info: ValidationInfo) -> str:
        if isinstance(known := info.context, KnownNames) and name not in (names := known.names.get(kind, ())):
            if kind in known.why_not:
                raise ValueError(known.why_not[kind](name))
            raise ValueError(f"There is no {kind} '{name}'. {suggest(name, names)} {known.hints.get(kind, '')}".strip())
        return name

    return AfterValidator(check)


LoopName = Annotated[str, refers_to("loop")]
