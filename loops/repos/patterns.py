"""Paths, named as in .gitignore. The last pattern that matches decides, so `!` makes an exception."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pathspec import PathSpec
from pathspec.pattern import RegexMatchResult, RegexPattern
from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern
from pydantic import AfterValidator, Field

from rulings.patterns import search_for_glob


class TimedLine(RegexPattern):
    """A line that is matched against the clock. With `re`, one such as `*a*a*a*a*a*a*a*b` would take hours."""

    def match_file(self, file: Any) -> RegexMatchResult | None:
        found = self.regex and search_for_glob(self.pattern, self.regex.pattern, file)
        return RegexMatchResult(found) if found else None


class BasicLine(TimedLine, GitIgnoreBasicPattern):
    """A line as Git's documentation describes it."""


class GitLine(TimedLine, GitIgnoreSpecPattern):
    """A line as Git itself reads it."""


class Patterns:
    def __init__(self, lines: Iterable[str]) -> None:
        # Git never looks inside what `docs/*` matches, so it takes in whole folders. pathspec must be told.
        self._lines = [re.sub(r"(?<=.)/\*$", "/**", line) for line in lines]
        self._exact = PathSpec.from_lines(BasicLine, self._lines)
        self._folded = PathSpec.from_lines(BasicLine, map(_fold, self._lines))

    def allow(self, path: str) -> bool:
        """For what permits: only as it was written, and no exception is escaped by another letter case."""
        return self._exact.match_file(_one_line(path)) and self._folded.match_file(_fold(path))

    def catch(self, path: str) -> bool:
        """For what restricts: in any letter case, since many machines would take it for the same file."""
        return self._exact.match_file(_one_line(path)) or self._folded.match_file(_fold(path))

    def catch_folder(self, path: str) -> bool:
        """Whether a folder here is caught, or is on the way to something that a pattern names."""
        parts = _fold(path).split("/")
        ways = (_fold(line).strip("/").split("/")[:-1] for line in self._lines if not line.startswith("!"))
        return self.catch(f"{path}/") or any(_leads(parts, way) for way in ways)


def _leads(parts: list[str], way: list[str]) -> bool:
    if way[:1] == ["**"]:  # It can begin anywhere, and not every folder is on the way to it.
        return any(_leads(parts[start:], way[1:]) for start in range(len(parts)))
    if "**" in way:
        parts = parts[: way.index("**")]
    return len(parts) <= len(way) and all(map(fnmatchcase, parts, way))


def _one_line(path: str) -> str:
    """A name may hold a line break, at which pathspec's wildcards would stop."""
    return path.replace("\n", "\ufffd")


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", _one_line(text).casefold())


def _can_match(written: str) -> str:
    line = written.strip()
    if not line or line.startswith("#") or not line.isprintable():
        raise ValueError(f"{written!r} is not a pattern. Write one a line, like docs/ or *.pem.")
    if re.search(r"\\\w", line) or {".", ".."} & set(line.removeprefix("!").split("/")):
        raise ValueError(f"'{line}' would match nothing. Write it from the repository's top, like /src/auth/.")
    if re.search(r", |\{.*,.*\}", line):
        raise ValueError(f"'{line}' looks like several patterns. Give each its own line.")
    try:
        Patterns([line])
    except (ValueError, re.error):
        raise ValueError(f"'{line}' is not a pattern that .gitignore would take. Write it like docs/.") from None
    return line


def _names_something(lines: list[str]) -> list[str]:
    if lines and all(line.startswith("!") for line in lines):
        raise ValueError("These are all exceptions, so they match nothing. Put a pattern such as * before them.")
    return lines


Pattern = Annotated[str, Field(max_length=300), AfterValidator(_can_match)]
Paths = Annotated[list[Pattern], Field(max_length=200), AfterValidator(_names_something)]
