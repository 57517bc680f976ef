"""RSS and Atom as plain text, and finding phrases in text."""

import hashlib
import re
import time
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from loops.tools import feed_parsing
from loops.tools.base import ToolError
from loops.tools.markup import readable
from rulings.text import one_line

APOSTROPHES = str.maketrans("\u2018\u2019", "''")


class NotAFeed(ToolError):
    pass


@dataclass(frozen=True)
class Item:
    id: str
    title: str
    link: str
    """An http(s) address, or empty."""
    published: str | None
    """ISO 8601, in UTC."""
    summary: str


@dataclass(frozen=True)
class Feed:
    title: str
    items: list[Item]


def parse_feed(content: bytes, *, url: str = "", content_type: str = "application/xml") -> Feed:
    """`url` only completes relative links."""
    try:
        parsed = feed_parsing.parse(content, content_type)
    except feed_parsing.TooDemanding:
        raise NotAFeed("The feed takes too much time or memory to read. Ask its site for a shorter one.") from None
    if crash := parsed.get("crash"):
        raise NotAFeed(f"The feed is too broken to read ({crash}).")
    if not parsed.get("version"):
        if re.search(rb"<(!doctype html|html)", content[:2000], re.IGNORECASE):
            raise NotAFeed("This is an HTML page, not a feed. Give the address of the site's RSS or Atom feed.")
        raise NotAFeed("This is not an RSS or Atom feed. Check the address.")
    if not parsed.entries and parsed.broken:
        raise NotAFeed("The feed is broken or cut off before its first item. Try again later.")
    return Feed(one_line(_plain(parsed.feed, "title")), [_item(entry, url) for entry in parsed.entries])


def matching(phrases: Iterable[str], *texts: str) -> list[str]:
    """The phrases that stand as whole words in one of the texts, whatever their case and spacing."""
    folded = "\n".join(map(_fold, texts))
    return [
        phrase
        for phrase in dict.fromkeys(phrases)
        if phrase.strip() and re.search(rf"(?<!\w){re.escape(_fold(phrase))}(?!\w)", folded)
    ]


def _fold(text: str) -> str:
    return one_line(unicodedata.normalize("NFKC", text).casefold().translate(APOSTROPHES))


def _item(entry: Any, base: str) -> Item:
    title, summary, link = one_line(_plain(entry, "title")), _plain(entry, "summary"), _link(entry, base)
    when = entry.get("published_parsed") or dict(entry).get("updated_parsed")
    return Item(
        id=entry.get("id") or link or hashlib.sha256(ascii((title, summary)).encode()).hexdigest()[:32],
        title=title,
        link=link,
        published=time.strftime("%Y-%m-%dT%H:%M:%SZ", when) if when else None,
        summary=summary,
    )


def _link(entry: Any, base: str) -> str:
    try:
        link = urljoin(base, entry["link"]) if entry.get("link") else ""
    except ValueError:
        return ""
    return link if link.startswith(("http://", "https://")) else ""


def _plain(node: Any, field: str) -> str:
    value = node.get(field, "")
    # For a missing summary, feedparser copies the content but not its type.
    copied = (each for each in node.get("content", []) if each.get("value") == value)
    detail: dict[str, str] = node.get(f"{field}_detail") or next(copied, {})
    return value.strip() if detail.get("type") == "text/plain" else readable(value).text
