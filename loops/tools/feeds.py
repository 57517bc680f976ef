"""Reading what was fetched as plain text: HTML pages, RSS and Atom feeds, and the phrases in them."""

import hashlib
import re
import time
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import urljoin

from loops.tools import feed_parsing
from loops.tools.base import ToolError
from rulings.base.text import one_line

UNSEEN = {"script", "style", "template", "noscript", "svg"}
LONGEST_TAG = 100_000
"""A longer tag is passed over. Parsing one can take 200 bytes of memory for each character."""
CELLS = {"td", "th"}
BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "dd", "div", "dt", "figcaption", "footer", "form", "header"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "main", "nav", "option", "p", "pre", "section", "table", "tr"),
}
APOSTROPHES = str.maketrans("\u2018\u2019", "''")


class Readable(NamedTuple):
    title: str
    text: str


def readable(html: str) -> Readable:
    """Return the title and the text that a reader of this HTML would see."""
    reader = _Reader()
    # HTMLParser raises at a marked section that it does not know, and at a character with a very long number.
    html, start = re.sub(r"&#\d{20,};?", "\ufffd", html.replace("<![", "<!-[")), 0
    while start < len(html):
        reader.feed(html[start : (start := start + LONGEST_TAG)])
        if len(reader.rawdata) > LONGEST_TAG and re.match("<[a-zA-Z]", reader.rawdata) and not reader.cdata_elem:
            reader.rawdata, start = "", html.find(">", start) + 1 or len(html)
    reader.feed("<br>")  # Flushes the last text. close() would too, but takes quadratic time over unclosed tags.
    lines = (one_line("".join(line)) for line in reader.lines)
    return Readable(one_line("".join(reader.title)), "\n".join(filter(None, lines)))


class _Reader(HTMLParser):
    cdata_elem: str | None

    def __init__(self) -> None:
        super().__init__()
        self.title: list[str] = []
        self.lines: list[list[str]] = [[]]
        self.depth = dict.fromkeys([*UNSEEN, "title", "pre"], 0)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._cross(tag, +1)

    def handle_endtag(self, tag: str) -> None:
        self._cross(tag, -1)

    def handle_data(self, data: str) -> None:
        if any(self.depth[tag] for tag in UNSEEN):
            return
        if self.depth["title"]:
            self.title.append(data)
            return
        first, *rest = data.split("\n") if self.depth["pre"] else [data]
        self.lines[-1].append(first)
        self.lines.extend([line] for line in rest)

    def _cross(self, tag: str, step: int) -> None:
        if tag in self.depth:
            self.depth[tag] = max(0, self.depth[tag] + step)
        if tag in BLOCKS:
            self.lines.append([])
        elif tag in CELLS:
            self.lines[-1].append(" ")


class NotAFeed(ToolError):
    """The content cannot be read as a feed."""


@dataclass(frozen=True)
class FeedItem:
    id: str
    title: str
    link: str
    """An http(s) address, or empty."""
    published: str | None
    """The time in ISO 8601, in UTC."""
    summary: str


@dataclass(frozen=True)
class Feed:
    title: str
    items: list[FeedItem]


def parse_feed(content: bytes, *, url: str = "", content_type: str = "application/xml") -> Feed:
    """Read a feed, or raise `NotAFeed`. `url` only completes relative links."""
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
    """Return the phrases that stand as whole words in one of the texts, whatever their case and spacing."""
    folded = "\n".join(map(_fold, texts))
    return [
        phrase
        for phrase in dict.fromkeys(phrases)
        if phrase.strip() and re.search(rf"(?<!\w){re.escape(_fold(phrase))}(?!\w)", folded)
    ]


def _fold(text: str) -> str:
    return one_line(unicodedata.normalize("NFKC", text).casefold().translate(APOSTROPHES))


def _item(entry: Any, base: str) -> FeedItem:
    title, summary, link = one_line(_plain(entry, "title")), _plain(entry, "summary"), _link(entry, base)
    when = entry.get("published_parsed") or dict(entry).get("updated_parsed")
    return FeedItem(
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
