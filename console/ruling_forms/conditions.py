"""A condition as an argument, a comparison and a value, for people who do not write expressions."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

from loops.engine import values
from rulings.law.arguments import ArgumentType
from rulings.law.spellings import DATE, DURATION, NUMBER, ORDERED, TIME

COMPARISONS = {
    ">": "is above",
    ">=": "is at least",
    "<": "is below",
    "<=": "is at most",
    "==": "is",
    "!=": "is not",
    "in": "contains",
    "not in": "does not contain",
}
SHAPES = [
    re.compile(r"args\.(?P<argument>\w+) (?P<comparison>[<>]=?|[=!]=) (?P<value>.+)"),
    re.compile(r'(?P<value>".*") (?P<comparison>(?:not )?in) args\.(?P<argument>\w+)\|lower'),
]

Arguments = Mapping[str, Any]
"""The schema of each of a tool's arguments, where it is known."""


@dataclass(frozen=True)
class Condition:
    argument: str
    comparison: str
    value: str

    def as_expression(self, arguments: Arguments) -> str:
        """Whatever was typed becomes a literal, never code. Raises ValueError if the value does not suit."""
        plain_name = self.argument.isascii() and self.argument.isidentifier()
        subject = f"args.{self.argument}" if plain_name else f"args[{_literal(self.argument)}]"
        if self.comparison in ("in", "not in"):
            return f"{_literal(self.value.lower())} {self.comparison} {subject}|lower"
        return f"{subject} {self.comparison} {_literal(self._typed(ArgumentType(arguments.get(self.argument))))}"

    def _typed(self, declared: ArgumentType) -> Any:
        """The value in the argument's type, since a rule that compares text with a number refuses every call."""
        value: Any = self.value
        with suppress(ValueError):
            value = values.parse(self.value)
        ordering = self.comparison not in ("==", "!=")
        types = {"number"} if NUMBER in declared.spellings else declared.json_types
        if self.value in declared.choices and not ordering:
            return self.value
        if types == {"string"} and declared.is_declared and declared.spellings:
            spelling = next((each for each in declared.spellings if each.read(self.value) is not None), None)
            if spelling is None:
                wanted = declared.spellings[0]
                example = wanted.example.replace('"', "")
                raise ValueError(f"'{self.value}' is not {wanted.noun}. Write it like {example}.")
            if spelling in ORDERED:
                return self.value
        if not types and value == self.value and any(each.read(value) is not None for each in (DATE, TIME, DURATION)):
            return self.value  # A date or a time, for a tool whose arguments are not known.
        if types == {"string"}:
            if ordering:
                raise ValueError(
                    f"{self.argument} is text, so it is not above or below anything. Compare it with 'is'."
                )
            return self.value
        if (ordering or (types and types <= {"number", "integer"})) and type(value) not in (int, float):
            raise ValueError(f"'{self.value}' is not a number. Write it with digits alone, like 100 or 99.5.")
        if types == {"boolean"} and not isinstance(value, bool):
            raise ValueError(f"{self.argument} is either true or false. Write one of those.")
        return value if isinstance(value, str | int | float) else self.value


def condition_in(expression: str, arguments: Arguments) -> Condition | None:
    """Only if it would be written out again as exactly this expression."""
    for found, unquote in product(filter(None, (shape.fullmatch(expression) for shape in SHAPES)), (True, False)):
        with suppress(ValueError):
            value = values.as_text(values.parse(found["value"])) if unquote else found["value"]
            condition = Condition(found["argument"], found["comparison"], value)
            survives_a_text_box = value and value == value.strip() and value.isprintable()
            if survives_a_text_box and condition.as_expression(arguments) == expression:
                return condition
    return None


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
