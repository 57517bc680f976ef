"""The types that JSON can only carry as text, and how each is read back."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter

from rulings.expressions.meter import MOST_DIGITS

_durations = TypeAdapter(timedelta)


@dataclass(frozen=True, eq=False)
class Spelling:
    noun: str
    example: str
    """A value as a condition would give it."""
    looks_like: re.Pattern[str]
    """How its text begins. The parsers accept more, such as 20270331 for a date, which could as well be a number."""
    parse: Callable[[str], Any]
    type: type
    formats: tuple[str, ...]
    """Its names in the `format` of a JSON Schema."""

    def read(self, value: Any) -> Any:
        """The value in this type, or None if it is neither of this type nor a text that spells one."""
        if not isinstance(value, str):
            return value if isinstance(value, self.type) else None
        try:
            return self.parse(str(value)) if self.looks_like.match(value) else None
        except (ValueError, ArithmeticError):
            return None


def _number(text: str) -> Decimal | None:
    number = Decimal(text[: MOST_DIGITS + 1])
    return number if len(text) <= MOST_DIGITS and abs(number.adjusted()) <= MOST_DIGITS else None


def _date(text: str) -> date:
    return date.fromisoformat(text) if len(text) == len("2027-03-31") else datetime.fromisoformat(text.upper())


def _time(text: str) -> time:
    return time.fromisoformat(text.upper() if text[2] == ":" else f"0{text.upper()}")


def _path(text: str) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(re.sub("^/+", "/", text)))


NUMBER = Spelling("a number", "99.5", re.compile(r"\s*[-+]?\.?\d"), _number, Decimal, ("decimal",))
DATE = Spelling(
    "a date", '"2027-03-31" or "2027-03-31T09:00"', re.compile(r"\d{4}-\d\d-\d\d"), _date, date, ("date", "date-time")
)
TIME = Spelling("a time of day", '"09:30"', re.compile(r"\d\d?:\d\d"), _time, time, ("time",))
DURATION = Spelling(
    "a length of time",
    '"PT90M" or "7 days"',
    re.compile(r"-?(P[T\d]|\d+ days?|\d+:\d\d:\d\d)"),
    _durations.validate_python,
    timedelta,
    ("duration",),
)
IDENTIFIER = Spelling(
    "a UUID",
    '"123e4567-e89b-42d3-a456-426614174000"',
    re.compile(r"(urn:uuid:|\{)?[0-9A-Fa-f-]{32}"),
    UUID,
    UUID,
    ("uuid", *(f"uuid{version}" for version in range(1, 9))),
)
URL = Spelling("a URL", '"https://example.org/"', re.compile(r"[A-Za-z][\w+.-]{0,30}:"), AnyUrl, AnyUrl, ("uri", "url"))
PATH = Spelling("a path", '"/srv/data"', re.compile("."), _path, PurePosixPath, ("path", "file-path", "directory-path"))

ORDERED = (NUMBER, DATE, TIME, DURATION)
BY_FORMAT = {name: spelling for spelling in (*ORDERED, IDENTIFIER, URL, PATH) for name in spelling.formats}


def guesses(text: str) -> tuple[Spelling, ...]:
    """The types that a text may stand for where nothing declares one. Almost any text could be a relative path."""
    if "://" in text[:40] and " " not in text:
        return (URL,)
    return (PATH,) if re.match(r"/|(\S*/)?\.\.?/", text) else (*ORDERED, IDENTIFIER)
