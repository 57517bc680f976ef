"""Leads as CSV that is safe to open in a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from loops.brain.reading import FACTS, LeadSummary, LeadView

FIELDS = ["key", "name", "score", "fit", "intent", "tier", "verdict", *FACTS, "venues", "signals", "imported"]
RULINGS = ["excluded_by", "unverified"]
LATEST = ["date", "quote", "link"]


def as_csv(leads: Iterable[LeadView]) -> Iterator[str]:
    """A line at a time. The byte order mark is what makes Excel read it as UTF-8."""
    yield "\ufeff" + _line([*FIELDS, *RULINGS, *(f"latest_{name}" for name in LATEST)])
    for lead in leads:
        fields, latest = LeadSummary.of(lead).model_dump(), lead.signals[0] if lead.signals else {}
        yield _line([*(fields[name] for name in FIELDS + RULINGS), *map(latest.get, LATEST)])


def _line(values: Sequence[Any]) -> str:
    line = io.StringIO()
    # All text is quoted, or a spreadsheet that splits at semicolons would start a new cell in the middle of it.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return line.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    first = next((each for each in value if each.isprintable() and not each.isspace()), "")
    return f"'{value}" if unicodedata.normalize("NFKC", first) in ("=", "+", "-", "@") else value
