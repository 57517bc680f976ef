"""Every list answers with one page: its items, how many there are in all, and the address of the next."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from django.core.paginator import Paginator
from ninja import Field, Query, Schema

from console.api.guard import TokenRequest
from console.api.schemas import Page

T = TypeVar("T")


class Window(Schema):
    limit: int = Field(50, ge=1, le=200)
    offset: int = Field(0, ge=0, le=10**9)


Paging = Annotated[Window, Query(...)]


def page(call: TokenRequest, window: Window, rows: Any, describe: Callable[[Any], T]) -> Page[T]:
    """Return the page of a query set or list that `window` asks for, with each row described."""
    return page_of(call, window, rows, lambda some: map(describe, some))


def page_of(call: TokenRequest, window: Window, rows: Any, describe: Callable[[Any], Iterable[T]]) -> Page[T]:
    """Return one page of a query set or list whose rows are cheaper to describe together than one by one."""
    count, end = Paginator(rows, window.limit).count, window.offset + window.limit
    query = call.GET.copy()
    query["offset"] = str(end)
    following = f"{call.path}?{query.urlencode()}" if end < count else None
    return Page(items=list(describe(rows[window.offset : end])), count=count, next=following)
