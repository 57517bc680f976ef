"""The loops that a new console offers. Each is a YAML file here, and its input schema is the form that sets it up."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.db import transaction
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from loops.engine import store
from loops.engine.applying import apply
from loops.engine.models import Definition
from loops.engine.values import plain
from loops.packs import installing
from loops.tools.schemas import conform
from rulings.base.database import advisory_lock
from rulings.base.documents import YamlEditor, parse_documents
from rulings.base.errors import Refused, suggest
from rulings.people.access import require
from rulings.people.models import Role, User

SLUGS = ["watch-feed", "summarise-page", "research"]
MODEL_LINE = "model: default"


@dataclass(frozen=True)
class Starter:
    slug: str
    title: str
    sentence: str
    needs_model: bool
    questions: dict[str, Any]
    """The JSON Schema of the loop's input."""
    source: str


def all() -> list[Starter]:
    return [get(slug) for slug in SLUGS]


@cache
def get(slug: str) -> Starter:
    if slug not in SLUGS:
        raise Refused(f"There is no starter {slug!r}.", suggest(slug, SLUGS))
    source = installing.text(slug)
    loop = parse_documents(slug, source)[0].data
    return Starter(slug, loop["input"]["title"], loop["description"], MODEL_LINE in source, loop["input"], source)


@transaction.atomic
def install(by: User, slug: str, answers: dict[str, Any]) -> Definition:
    """Add a loop from a starter. The answers become the defaults of its input, which are never read as templates."""
    require(by, Role.OWNER, "add a loop")
    starter = get(slug)
    advisory_lock("definitions")
    name = store.free_name("loop", slug)
    apply(by, parse_documents(name, _fill_in(starter, name, answers)), ready_made=True)
    return store.get("loop", name)


def slug_of(name: str) -> str | None:
    """Name the starter that a loop of this name would have been made from."""
    slug = re.sub(r"-\d+$", "", name)
    return slug if slug in SLUGS else None


def refill(slug: str, loop: dict[str, Any]) -> str:
    """Return the starter's YAML, with the name, the answers and the model of a loop that was made from it."""
    starter = get(slug)
    answers = {
        question: schema["default"]
        for question, schema in _questions(loop).items()
        if "default" in schema and question in starter.questions["properties"]
    }
    return _fill_in(starter, loop["name"], answers, next((step["model"] for step in _with_a_model(loop)), None))


def without_answers(loop: dict[str, Any]) -> dict[str, Any]:
    """Return a loop's fields, less all that `refill` carries over."""
    loop = deepcopy(loop) | {"name": ""}
    for schema in _questions(loop).values():
        schema.pop("default", None)
    steps = list(_with_a_model(loop))
    for step in [step for step in steps if step["model"] == steps[0]["model"]]:
        step["model"] = ""
    return loop


def _questions(loop: dict[str, Any]) -> dict[str, dict[str, Any]]:
    properties = (loop.get("input") or {}).get("properties", {})
    return {question: schema for question, schema in properties.items() if isinstance(schema, dict)}


def _with_a_model(value: Any) -> Iterator[dict[str, Any]]:
    """Find each mapping in a loop's steps that names a model."""
    if isinstance(value, dict):
        if isinstance(value.get("model"), str):
            yield value
        value = [part for key, part in value.items() if key != "input"]
    if isinstance(value, list):
        for part in value:
            yield from _with_a_model(part)


def _fill_in(starter: Starter, name: str, answers: dict[str, Any], model: str | None = None) -> str:
    source = starter.source
    if starter.needs_model:
        source = source.replace(MODEL_LINE, f'model: "{model or _default_model()}"')
    try:
        answers = conform(starter.questions, plain(answers))
    except ValueError as error:
        raise Refused(f"'{starter.title}' cannot use these answers. {error}") from None

    yaml = YamlEditor(width=10_000)
    loop = yaml.load(source)
    loop["name"] = name
    for question, answer in answers.items():
        loop["input"]["properties"][question].insert(1, "default", _quoted(answer))
    return yaml.text_of(loop)


def _default_model() -> str:
    names = list(store.defined("model").values_list("name", flat=True))
    if not names:
        raise Refused("This starter needs a model, and there is none yet.", "Add one in Settings, then pick it again.")
    return "default" if "default" in names else names[0]


def _quoted(answer: Any) -> Any:
    """Keep an answer on one line, so that no part of it can pass for the start of another YAML document."""
    if isinstance(answer, list):
        return [_quoted(part) for part in answer]
    return DoubleQuotedScalarString(answer) if isinstance(answer, str) else answer
