from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar

from httpx2 import URL, Response

from loops.tools import Call, ToolError
from rulings.extensions import Registry

VENUE_SOURCES: Registry["Source"] = Registry("venue source", named_by="name")
"""The kinds of place that a venue can be. A pasted address goes to the first that claims it."""


@dataclass(frozen=True)
class Found:
    """One item as its venue gave it, in plain text. With no `id`, it is known by its link, or else by its words."""

    id: str = ""
    title: str = ""
    text: str = ""
    link: str = ""
    author: str = ""
    company: str = ""
    published_at: datetime | None = None


@dataclass(frozen=True)
class Page:
    found: list[Found]
    next: URL | None = None


class Source:
    """It says what to ask for and what a reply means. `listings` does the fetching."""

    name: ClassVar[str]
    is_board: ClassVar[bool] = False
    """One company's own list of all its open roles, and so not a stream of news."""
    is_fetched: ClassVar[bool] = True
    max_bytes: ClassVar[int | None] = None

    def claims(self, url: URL) -> str | None:
        """A name for the venue, if a pasted address is plainly one of this source's."""
        return None

    def address(self, url: URL) -> URL:
        """Of the first page."""
        return url

    def credentials(self, url: URL, call: Call | None) -> dict[str, str]:
        return {}

    def read(self, reply: Response, url: URL) -> Page:
        """`url` is what was asked for. A reply of the wrong shape may raise whatever reading it runs into."""
        raise NotImplementedError


def json_of(reply: Response) -> Any:
    if reply.content.lstrip().startswith(b"<"):
        raise ToolError("The reply is an HTML page or XML, not JSON. Check the venue's address and source.")
    return reply.json()


def is_on(url: URL, domain: str) -> bool:
    return f".{url.host}".endswith(f".{domain}")


def moment(value: object) -> datetime | None:
    """From ISO 8601 or Unix seconds. An item is worth keeping even if its date cannot be read."""
    try:
        when = (
            datetime.fromtimestamp(value, UTC) if isinstance(value, int | float) else datetime.fromisoformat(str(value))
        )
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
