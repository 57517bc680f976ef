"""The kinds of rule that govern a repository, and their path patterns. `gates` and `autonomy` enforce them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self, TypeVar

from pathspec import PathSpec
from pathspec.pattern import RegexMatchResult, RegexPattern
from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern
from pydantic import AfterValidator, Field, field_validator, model_validator

from loops.engine import store
from rulings.base.errors import suggest
from rulings.base.patterns import search_for_glob
from rulings.base.specs import Name
from rulings.law.models import Ruling
from rulings.law.rules import PolicyRule, Tools

LEVELS = {
    1: "only reports",
    2: "opens changes that a person approves",
    3: "merges what the allowlist covers",
}

Promotion = Annotated[
    str, Field(max_length=400, pattern=r"^([^\s>]+ *-> *)?[^\s>]+$", examples=["staging -> production"])
]
Kind = TypeVar("Kind", bound="RepoRule")


class TimedLine(RegexPattern):
    """A pattern that is matched under a time limit. With `re`, `*a*a*a*a*a*a*a*b` would take hours."""

    def match_file(self, file: Any) -> RegexMatchResult | None:
        found = self.regex and search_for_glob(self.pattern, self.regex.pattern, file)
        return RegexMatchResult(found) if found else None


class BasicLine(TimedLine, GitIgnoreBasicPattern):
    """A line as Git's documentation describes it."""


class GitLine(TimedLine, GitIgnoreSpecPattern):
    """A line as Git itself reads it."""


class Patterns:
    """Paths, named as in .gitignore. The last pattern that matches decides, so `!` makes an exception."""

    def __init__(self, lines: Iterable[str]) -> None:
        # Git never looks inside what `docs/*` matches, so it takes in whole folders. pathspec must be told.
        self._lines = [re.sub(r"(?<=.)/\*$", "/**", line) for line in lines]
        self._exact = PathSpec.from_lines(BasicLine, self._lines)
        self._folded = PathSpec.from_lines(BasicLine, map(_fold, self._lines))

    def allow(self, path: str) -> bool:
        """Match for a rule that permits: only in the case as written, while exceptions hold in any case."""
        return self._exact.match_file(_one_line(path)) and self._folded.match_file(_fold(path))

    def catch(self, path: str) -> bool:
        """Match for a rule that restricts: in any case, since many machines would take it for the same file."""
        return self._exact.match_file(_one_line(path)) or self._folded.match_file(_fold(path))

    def catch_folder(self, path: str) -> bool:
        """Return whether a folder at this path is caught, or leads to something that a pattern names."""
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
    """Replace the line breaks in a name, at which pathspec's wildcards would stop."""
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


class RepoRule(PolicyRule):
    repo: Name | None = Field(None, title="Repository")
    """Leave it out for every repository."""

    def warnings(self, tools: Tools) -> Iterator[str]:
        known = list(store.defined("repo").values_list("name", flat=True))
        if self.repo and self.repo not in known:
            yield f"There is no repository '{self.repo}'. {suggest(self.repo, known)}"

    @property
    def where(self) -> str:
        return f"In {self.repo or 'any repository'}"


class ForbidPath(RepoRule):
    """A change that touches these paths is not merged, whoever approves it."""

    kind = "forbid_path"
    title = "Forbid paths in a repository"

    paths: Paths = Field(min_length=1, examples=[["deploy/", "*.pem"]])
    """Patterns as in .gitignore."""

    def sentence(self) -> str:
        return f"{self.where}, no change touches {_listed(self.paths)}."


class HumanGate(RepoRule):
    """Such a change waits for a person at any level of autonomy. It adds to the default gates."""

    kind = "human_gate"
    title = "Have a person approve certain changes"

    paths: Paths = Field([], examples=[["infra/"]])
    """Patterns as in .gitignore."""
    promotions: list[Promotion] = Field([], max_length=50, examples=[["staging -> production"]])
    """From one branch to another. A lone name is every way into that branch."""
    max_files: int | None = Field(None, ge=0, le=100_000, title="More files than")
    """A change to more files than this waits."""
    replaces_defaults: bool = Field(False, title="In place of the default gates")
    """Those are CI, secrets, auth, payments, migrations, dependency files, release branches and more than 10 files."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self._conditions() or self.replaces_defaults):
            raise ValueError("The default gates hold already. Add 'paths', 'promotions' or 'max_files'.")
        return self

    def sentence(self) -> str:
        when = ", or ".join(self._conditions())
        if not when:
            return f"{self.where}, the default gates do not hold."
        instead = " This replaces the default gates." if self.replaces_defaults else ""
        return f"{self.where}, a person approves a change that {when}.{instead}"

    def _conditions(self) -> list[str]:
        return [
            *([f"touches {_listed(self.paths)}"] if self.paths else []),
            *([f"is a promotion ({', '.join(self.promotions)})"] if self.promotions else []),
            *([] if self.max_files is None else [f"has more files than {self.max_files}"]),
        ]


class AutoMerge(RepoRule):
    """A loop at L3 merges a verified change by itself, if every file is on this list and no gate stops it."""

    kind = "auto_merge"
    title = "Allow merging without a person"

    paths: Paths = Field(min_length=1, examples=[["docs/", "*.md"]])
    """Patterns as in .gitignore."""

    def sentence(self) -> str:
        return f"{self.where}, a loop at L3 may merge changes to {_listed(self.paths)} without a person."


class Autonomy(RepoRule):
    """How far a loop may go in a repository. Of several such rulings, the latest holds."""

    kind = "autonomy"
    title = "Set a repository loop's autonomy"

    level: Literal[1, 2, 3]
    """1 only reports, 2 opens changes that a person approves, and 3 merges what the allowlist covers."""

    @field_validator("level", mode="before", json_schema_input_type=Literal[1, 2, 3, "L1", "L2", "L3"])
    @classmethod
    def _may_be_written_as_it_is_shown(cls, level: Any) -> Any:
        return {"1": 1, "2": 2, "3": 3}.get(str(level).upper().removeprefix("L"), str(level))

    def sentence(self) -> str:
        return f"{self.where}, a loop is at L{self.level}: it {LEVELS[self.level]}."


def binding_rules(
    rulings: Sequence[Ruling], kind: type[Kind], loops: tuple[str, ...], repo: str
) -> Iterator[tuple[Ruling, Kind]]:
    """Yield the rulings of one kind that bind these loops in this repository, oldest first, with their rules."""
    for ruling in rulings:
        rule = ruling.enforced_rule
        if isinstance(rule, kind) and rule.repo in (None, repo) and ruling.covers(loops):
            yield ruling, rule


def _listed(patterns: list[str]) -> str:
    return ", ".join(f"but not {each[1:]}" if each.startswith("!") else each for each in patterns)
