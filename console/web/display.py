"""Filters that every template has without loading them."""

import json
import re
import unicodedata
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from django import template
from django.utils import dateformat, timezone
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from console.web import requests
from loops.engine.values import as_text
from rulings.base import formats

# MERGED icons: Line drawings on a 16-unit grid, each one SVG path.


RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5z"

ICONS = {
    "today": "M2 9.5l1.8-6.5h8.4L14 9.5V13H2zM2 9.5h3.5l1 1.5h3l1-1.5H14",
    "approvals": "M8 1.5L14.5 8L8 14.5L1.5 8zM5.75 8.1l1.6 1.6l2.9-3.2",
    "halts": "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6.5 6v4M9.5 6v4",
    "runs": RING + "M6.6 5.6v4.8L10.5 8z",
    "loops": "M2.5 7.5V7a3 3 0 0 1 3-3h7.5M11 2l2 2l-2 2M13.5 8.5V9a3 3 0 0 1-3 3H3M5 14l-2-2l2-2",
    "budgets": "M2 4v7.5A1.5 1.5 0 0 0 3.5 13H14V5.5H3.5a1.5 1.5 0 0 1 0-3H12M10.75 9.25h.5",
    "people": "M6 2.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 1 0 0-5zM1.5 13.5c.3-4.7 8.7-4.7 9 0"
    "M11 2.8a2.4 2.4 0 0 1 0 4.4M12.3 10.2q2 .9 2.2 3.3",
    "repo": "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
    "health": "M8 13.5L2.9 8.6a3.3 3.3 0 0 1 5.1-4.2a3.3 3.3 0 0 1 5.1 4.2z",
    "activity": "M1.5 8h3l2-5l3 10l2-5h3",
    "settings": "M2 4.5h6.5M12 4.5h2M2 11.5h2M7.5 11.5H14M8.5 2.75H12v3.5H8.5zM4 9.75h3.5v3.5H4z",
    "case-law": "M8 2v12M5 14h6M3.5 4h9M3.5 4l-2 5.5q2 1.7 4 0zM12.5 4l-2 5.5q2 1.7 4 0z",
    "proposals": "M2 2.5h12v9H7.5L4.5 14v-2.5H2zM8 5v4M6 7h4",
    "leads": RING + "M8 5a3 3 0 1 0 0 6a3 3 0 1 0 0-6M8 8v.1",
    "cards": "M2 3.5h12v9H2zM4.5 6.5h7M4.5 9.5h4",
    "venues": "M3 3a10 10 0 0 1 10 10M3 7.5A5.5 5.5 0 0 1 8.5 13M3.5 12.4v.1",
    "market": "M2 6.5l1.25-4h9.5L14 6.5zM3 6.5v7h10v-7M6.5 13.5V10h3v3.5",
    "reader": "M8 4.5Q5.5 2.5 2 3v9q3.5-.5 6 1.5q2.5-2 6-1.5V3q-3.5-.5-6 1.5v9",
    "calibrations": "M2.6 12.5a6.25 6.25 0 1 1 10.8 0zM8 9.5l2.5-3.5",
    "sunday": "M2.5 3.5h11v10h-11zM2.5 6.5h11M5.5 2v3M10.5 2v3M5.5 10h5",
    "briefings": "M14 2L1.75 7l4.75 2.5L9 14.25zM6.5 9.5L14 2",
    "mail": "M2 3.5h12v9H2zM2 4.5L8 9l6-4.5",
    "evals": "M5.5 2h5M6.5 2v4.5L2.75 13q-.4 1 .6 1h9.3q1 0 .6-1L9.5 6.5V2M4.5 10.25h7",
    "ask": "M2.5 3h11v8H7.5l-3 2.75V11h-2z",
    "model": "M8 1.75L9.7 6.3L14.25 8L9.7 9.7L8 14.25L6.3 9.7L1.75 8L6.3 6.3z",
    "tool": "M3 4.5L6.5 8L3 11.5M8.5 12H13",
    "person": "M8 2a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 1 0 0-5.5zM3 14c.3-5.3 9.7-5.3 10 0",
    "clock": RING + "M8 4.75V8l2.25 1.5",
    "info": RING + "M8 7.5V11M8 5v.1",
    "warning": "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
    "ledger": "M3.5 14V2.5M3.5 3h9l-2 3l2 3h-9",
    "check": "M3 8.5L6.5 12L13 4.5",
    "close": "M4 4l8 8M12 4l-8 8",
    "plus": "M8 3v10M3 8h10",
    "play": "M4.5 3v10L13 8z",
    "stop": "M4 4h8v8H4z",
    "search": "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9zM10.5 10.5L14 14",
    "copy": "M5.5 5.5h8v8h-8zM10.5 3.25V2.5h-8v8h.75",
    "chevron": "M6 3.5L10.5 8L6 12.5",
    "menu": "M2.5 4h11M2.5 8h11M2.5 12h11",
    "theme": RING + "M8 1.75v12.5M8 5h5.4M8 8h6.2M8 11h5.4",
    "sign-out": "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3l-3 3",
}


# MERGED display: Filters that every template has without loading them.


register = template.Library()

UNITS = [(86400, "d"), (3600, "h"), (60, "m")]
BACKTICKED = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


@register.filter
def usd(nano: int | None) -> str:
    return formats.usd(nano) if isinstance(nano, int) else "not priced"


@register.filter
def tokens(count: int | None) -> str:
    return formats.tokens(count) if isinstance(count, int) else ""


@register.filter
def usd_in_full(nano: int) -> str:
    """For a cap or a limit, which is never rounded."""
    return formats.usd_in_full(nano)


@register.filter
def tokens_in_full(count: int) -> str:
    return formats.tokens_in_full(count)


@register.filter
def percent(part: float, whole: float) -> str:
    return formats.percent(part, whole) if whole else ""


@register.filter
def duration(length: float | timedelta | None) -> str:
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    return formats.duration(max(seconds, 0)) if isinstance(seconds, int | float) else ""


@register.filter
def counted(number: int, noun: str) -> str:
    return formats.count(number, noun)


@register.filter
def percent_of(part: float | None, whole: float | None) -> float:
    """From 0 to 100, for drawing. Nothing is left of a cap of zero."""
    return min(100 * (part or 0) / whole, 100) if whole else 100


@register.filter
def clock(moment: datetime | None, form: str = "j M Y, H:i T") -> str:
    """Like `date`, in the reader's zone. Use it for anything that shows a time of day."""
    return dateformat.format(requests.for_reader(moment), form) if moment else ""


@register.filter
def exact(moment: datetime | None) -> str:
    return clock(moment, "j M Y, H:i:s T")


@register.filter
def ago(moment: datetime | None) -> str:
    """Reads "3m ago" or "in 2h", and a date beyond a week. The script keeps it fresh by the same rule."""
    if not moment:
        return ""
    elapsed = (timezone.now() - moment).total_seconds()
    amount = next((f"{abs(elapsed) // size:.0f}{unit}" for size, unit in UNITS if abs(elapsed) >= size), None)
    if abs(elapsed) >= timedelta(days=7).total_seconds():
        words = clock(moment, "j M Y")
    elif elapsed < 0:
        words = f"in {amount or '<1m'}"
    else:
        words = f"{amount} ago" if amount else "just now"
    return format_html('<time datetime="{}" title="{}" data-ago>{}</time>', moment.isoformat(), exact(moment), words)


@register.filter
def with_code(sentence: object) -> str:
    """Notices and refusals are also read in a terminal, so they mark what to type with backticks."""
    return mark_safe(BACKTICKED.sub(r"<code>\1</code>", escape(sentence)))


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


@register.filter
def icon(name: str) -> str:
    return format_html('<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{}"/></svg>', ICONS[name])


# MERGED payloads: Showing what models, tools and people wrote: as text, and with nothing in it that the eye would
# miss.


LONGEST_SHOWN = 4000
LONGEST_UNFOLDED = 500

UNUSUAL = re.compile(r"[^\n\t -~]")
EDGES = re.compile(r"\A\s+|(?<!\s)\s+\Z")
# Letters and marks by category, which are drawn as nothing: fillers, joiners and variation selectors.
BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
TYPES = {str: "text", int: "number", float: "number", bool: "boolean", list: "list", dict: "object"}


def is_invisible(character: str) -> bool:
    return unicodedata.category(character)[0] in "CZ" or bool(BLANK.match(character))


@lru_cache
def _label(character: str) -> str:
    name = unicodedata.name(character, "control character").lower()
    return format_html('<mark class="invisible" title="{}">U+{}</mark>', name, f"{ord(character):04X}")


@register.filter
def readable(value: Any) -> str:
    return value if isinstance(value, str) else pretty_json(value)


@register.filter
def revealed(text: str) -> str:
    """Each invisible character is replaced by its number, so it can neither hide nor reorder what is around it."""
    marked = UNUSUAL.sub(lambda found: _label(found[0]) if is_invisible(found[0]) else found[0], escape(text))
    return mark_safe(EDGES.sub(lambda found: "".join(map(_label, found[0])), marked))


@register.filter
def has_invisible(args: dict[str, Any]) -> bool:
    return any(map(is_invisible, set(UNUSUAL.findall("".join(map(readable, [*args, *args.values()]))))))


def editable_json(value: Any) -> str:
    """JSON for a text box, where an invisible character has to be an escape to be seen and deleted."""
    return UNUSUAL.sub(lambda c: json.dumps(c[0])[1:-1] if is_invisible(c[0]) else c[0], pretty_json(value))


@register.filter
def one_line(value: Any, longest: int = 140) -> str:
    if isinstance(value, dict):
        value = " · ".join(f"{name}: {as_text(item)[:longest]}" for name, item in value.items())
    text = UNUSUAL.sub(lambda c: " " if is_invisible(c[0]) else c[0], as_text(value)[: longest * 4])
    line = " ".join(text.split())
    return line if len(line) <= longest else f"{line[:longest]}…"


@register.inclusion_tag("web/parts/arguments.html")
def arguments(args: dict[str, Any]) -> dict[str, Any]:
    """Every argument whole. The type tells the text "40" from the number."""
    return {"arguments": [(name, TYPES.get(type(value), "null"), readable(value)) for name, value in args.items()]}


@register.inclusion_tag("web/parts/payload.html")
def payload(value: Any, label: str, whole: str, *, words: bool = False, fold: bool | None = None) -> dict[str, Any]:
    """A short value in the open, a long one folded, and a huge one cut, with a link to `whole`."""
    text = readable(value)
    if not isinstance(value, str) and len(as_text(value)) <= 100:
        text = as_text(value)
    return {
        "label": label,
        "text": text[:LONGEST_SHOWN],
        "length": len(text),
        "whole": whole if len(text) > LONGEST_SHOWN else "",
        "words": words and isinstance(value, str),
        "preview": one_line(value),
        "folded": len(text) > LONGEST_UNFOLDED or text.count("\n") > 7 if fold is None else fold,
    }
