"""Tabs and pages for lists. Both live in the address, beside the list's filters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest


@dataclass(frozen=True)
class Tab:
    label: str
    count: int | None
    href: str
    current: bool


def tabs(
    request: HttpRequest, choices: Iterable[tuple[str, str, int | None]], current: str, parameter: str = "state"
) -> list[Tab]:
    """Make a tab of each (key, label, count). Its link keeps the filters, and starts again at the first page."""
    query = request.GET.copy()
    query.pop("page", None)

    def href(key: str) -> str:
        query[parameter] = key
        return f"?{query.urlencode()}"

    return [Tab(label, count, href(key), key == current) for key, label, count in choices]


def paginate(request: HttpRequest, rows: Any, size: int = 50, count: int | None = None) -> Page:
    """Return the page of rows that the address asks for. Pass `count` if it is known already, to spare a query."""
    paginator = Paginator(rows, size)
    if count is not None:
        paginator.count = count
    return paginator.get_page(request.GET.get("page"))
