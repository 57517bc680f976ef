"""The hash chain. Everything here works on the plain entries of an export, so a file needs no database to verify."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from django.db import models
from django.db.models.functions import Cast

from rulings.fields import JSONText
from rulings.law.models import Ruling

ChainEntry = dict[str, Any]

FIRST_PREVIOUS = "0" * 64
FIELDS = [field.name for field in Ruling._meta.fields]

# Read as text, since the drivers would choke on a damaged value, or quietly turn it into None.
PARSED = models.DateField | JSONText
COLUMNS = [
    Cast(each.name, models.TextField()) if isinstance(each, PARSED) else each.name for each in Ruling._meta.fields
]


@dataclass(frozen=True)
class Fault:
    """The place at which the chain fails verification."""

    number: int
    """The number of the first ruling that cannot be trusted."""
    why: str

    def __str__(self) -> str:
        return self.why


def values_of(row: Sequence[Any]) -> tuple:
    """Parse a row of COLUMNS. A value that is no longer of its column's type stays the text that it is now."""
    return tuple(map(_parse, Ruling._meta.fields, row))


def _parse(field: models.Field, value: Any) -> Any:
    if value is None or not isinstance(field, PARSED):
        return value
    try:
        if isinstance(field, models.DateTimeField):
            return datetime.fromisoformat(value if "+" in value else f"{value}+00").astimezone(UTC)
        return date.fromisoformat(value) if isinstance(field, models.DateField) else json.loads(value)
    except (ValueError, OverflowError, RecursionError):
        return value


def entry_of(values: Sequence[Any]) -> ChainEntry:
    """Return the entry for a ruling's values, which are given in the order of FIELDS."""
    return dict(zip(FIELDS, map(plain, values), strict=True))


def plain(value: Any) -> Any:
    """Return the value as JSON holds it, which is the form that is hashed."""
    if isinstance(value, bytes):  # SQLite lets any column hold a blob. No ruling was recorded with one.
        return repr(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="microseconds")
    return value.isoformat() if isinstance(value, date) else value


def hash_of(entry: ChainEntry) -> str:
    content = {name: value for name, value in entry.items() if name != "hash"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def seal(ruling: Ruling) -> None:
    """Set the ruling's hash from its other fields."""
    ruling.hash = hash_of(entry_of([getattr(ruling, name) for name in FIELDS]))


def head_of(entries: Sequence[ChainEntry]) -> ChainEntry:
    return {"number": len(entries), "hash": entries[-1]["hash"] if entries else FIRST_PREVIOUS}


def _first_broken_link(entries: Sequence[ChainEntry]) -> Fault | None:
    previous = FIRST_PREVIOUS
    for number, entry in enumerate(entries, 1):
        if entry.get("number") != number:
            return Fault(number, f"Ruling {number} is missing.")
        if entry.get("hash") != hash_of(entry):
            return Fault(number, f"Ruling {number} has been altered since it was recorded.")
        if entry.get("previous") != previous:
            # The one before is whole in itself, so it was altered by somebody who also worked its hash out again.
            altered = max(number - 1, 1)
            return Fault(altered, f"Ruling {altered} is not the one that the chain was built on.")
        previous = entry["hash"]
    return None


def first_fault(entries: Sequence[ChainEntry], head: ChainEntry | None) -> Fault | None:
    if fault := _first_broken_link(entries):
        return fault
    last = len(entries)
    if head is None or not isinstance(head.get("number"), int):
        return Fault(last + 1, f"The head of the chain is missing, so there may have been rulings after {last}.")
    if head["number"] > last:
        return Fault(last + 1, f"Ruling {last + 1} is missing: the head of the chain is ruling {head['number']}.")
    if head["number"] < last:
        extra = max(head["number"], 0) + 1
        return Fault(extra, f"Ruling {extra} lies past the head of the chain, so no owner recorded it.")
    if head != head_of(entries):
        return Fault(max(last, 1), f"Ruling {last} is not the one that the head of the chain names.")
    return None
