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
    """The names that exist of each kind, such as model, loop and tool."""
    hints: dict[str, str] = field(default_factory=dict)
    """For each kind, what to add to the message about an unknown name."""
    parameters_of: Callable[[str], dict[str, Any] | None] = lambda tool: None
    """A function that gives the schema of a tool's arguments, if that is known without starting a server."""
    cycles: dict[str, list[str]] = field(default_factory=dict)
    """The loops that the one being read may not call, each with the cycle that it would close."""
    steps: list[str] = field(default_factory=list)
    """The steps that come before the one being read."""
    variables: list[str] = field(default_factory=list)
    """The template names that enclosing steps provide."""
    why_not: dict[str, Callable[[str], str]] = field(default_factory=dict)
    """For a kind that knows better, the function that words the whole message about an unknown name."""


def refers_to(kind: str) -> AfterValidator:
    """Return a validator that refuses a name of this kind unless the context knows it."""

    def check(name: str, info: ValidationInfo) -> str:
        if isinstance(known := info.context, KnownNames) and name not in (names := known.names.get(kind, ())):
            if kind in known.why_not:
                raise ValueError(known.why_not[kind](name))
            raise ValueError(f"There is no {kind} '{name}'. {suggest(name, names)} {known.hints.get(kind, '')}".strip())
        return name

    return AfterValidator(check)


LoopName = Annotated[str, refers_to("loop")]
