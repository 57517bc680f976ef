"""Working out where each argument of a call came from, by comparing runs that all made it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from loops.engine.values import as_text, parse, same

RUNS_NEEDED = 3
INPUT = "input"
WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
NOT_LEFT_ALONE = re.compile(r"\{[{%#]|\r")  # Jinja also rewrites line ends.


@dataclass(frozen=True)
class Sighting:
    """The call as one run made it, with all that the run knew by then."""

    args: Mapping[str, Any]
    sources: Mapping[str, Any]
    """The input, then each earlier result, under the expression that reads it."""
    task: str = ""
    """The task that the model was given in this run."""


@dataclass(frozen=True)
class Wired:
    """An argument that was always copied from one place in the input or in an earlier result."""

    source: str
    expression: str


@dataclass(frozen=True)
class Constant:
    value: Any


@dataclass(frozen=True)
class Written:
    """An argument that follows no rule, so that a model has to write it."""

    quotes: frozenset[str] = frozenset()
    """The results in which its values were seen."""
    composed: bool = True
    """Whether some value was seen nowhere, so that any result may have gone into it."""


Origin = Wired | Constant | Written


def find_origin(name: str, sightings: Sequence[Sighting], instructions: str = "") -> Origin:
    """Say where an argument came from. `instructions` is what the definition tells the model in every run."""
    if len(sightings) < RUNS_NEEDED:
        return Written()
    if all(name in sighting.args for sighting in sightings):
        values = [sighting.args[name] for sighting in sightings]
        if wired := _same_place(name, values, sightings):
            return wired
        if _is_constant(values, sightings, instructions):
            return Constant(values[0])
    return _written(name, sightings)


def literal(value: Any) -> Any:
    """Return a template that gives exactly this value, whatever braces it holds."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return f"{{{{ {_quoted(value)} }}}}" if isinstance(value, str) and NOT_LEFT_ALONE.search(value) else value


def member(expression: str, key: str | int) -> str:
    if isinstance(key, str) and WORD.fullmatch(key):
        return f"{expression}.{key}"
    return f"{expression}[{_quoted(key)}]"


def _quoted(value: str | int) -> str:
    return json.dumps(value, ensure_ascii=False)


def _same_place(name: str, values: list[Any], sightings: Sequence[Sighting]) -> Wired | None:
    """Find a place that held the value in every run. A flag or small number may by chance, so its name must match."""
    distinctive = any(map(_is_distinctive, values)) or len(set(map(as_text, values))) >= RUNS_NEEDED
    for source in sightings[0].sources:
        first, *others = (
            {place: key for place, key, found in _places(source, sighting.sources[source]) if same(found, value)}
            if source in sighting.sources
            else {}
            for sighting, value in zip(sightings, values, strict=True)
        )
        shared = [place for place in first if all(place in other for other in others)]
        if believed := [place for place in shared if first[place] == name] or (shared if distinctive else []):
            return Wired(source, min(believed, key=len))
    return None


def _places(expression: str, value: Any, key: str | int = "") -> Iterator[tuple[str, str | int, Any]]:
    yield expression, key, value
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            expression, value = f"({expression} | fromjson)", parse(value)
        except ValueError:
            return
        yield expression, key, value
    if isinstance(value, dict | list):
        for inner, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(member(expression, inner), item, inner)


def _is_distinctive(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) > 1
    if isinstance(value, int | float):
        return value not in range(-9, 10)
    return bool(value)


def _is_constant(values: list[Any], sightings: Sequence[Sighting], instructions: str) -> bool:
    """Say whether a value is fixed. One task done thrice proves nothing, nor does a value that every run was told."""
    if not all(same(value, values[0]) for value in values):
        return False
    given = [as_text(sighting.sources[INPUT]) if sighting.sources.get(INPUT) else "" for sighting in sightings]
    if any(given) and len(set(given)) < RUNS_NEEDED:
        return False
    read = [" ".join([sighting.task, *map(as_text, sighting.sources.values())]) for sighting in sightings]
    return not any(
        all(_mentions(text, leaf) for text in given)
        or (all(_mentions(text, leaf) for text in read) and not _mentions(instructions, leaf))
        for leaf in _leaves(values[0])
    )


def _written(name: str, sightings: Sequence[Sighting]) -> Written:
    quotes: set[str] = set()
    composed = False
    for sighting in sightings:
        results = {source: as_text(value) for source, value in sighting.sources.items() if source != INPUT}
        leaves = list(_leaves(sighting.args.get(name)))
        composed |= not leaves or not all(map(_is_distinctive, leaves))
        for leaf in filter(_is_distinctive, leaves):
            if not _mentions(sighting.task, leaf):
                found = {source for source, text in results.items() if _mentions(text, leaf)}
                quotes |= found
                composed |= not found
    return Written(frozenset(quotes), composed)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value not in (None, ""):
        yield value


def _mentions(text: str, value: Any) -> bool:
    words = as_text(value).removesuffix(".0") if isinstance(value, float) else as_text(value)
    return bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE))
