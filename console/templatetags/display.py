"""Filters that every template has without loading them."""

import json
import re
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.utils import dateformat, timezone
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from console import zones
from console.templatetags.icons import ICONS
from rulings import formats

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
    return dateformat.format(zones.for_reader(moment), form) if moment else ""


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
