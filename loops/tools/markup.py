"""HTML as the text that a reader would see."""

import re
from html.parser import HTMLParser
from typing import NamedTuple

from rulings.text import one_line

UNSEEN = {"script", "style", "template", "noscript", "svg"}
LONGEST_TAG = 100_000
"""A longer tag is passed over. Parsing one can take 200 bytes of memory for each character."""
CELLS = {"td", "th"}
BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "dd", "div", "dt", "figcaption", "footer", "form", "header"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "main", "nav", "option", "p", "pre", "section", "table", "tr"),
}


class Readable(NamedTuple):
    title: str
    text: str


def readable(html: str) -> Readable:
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
