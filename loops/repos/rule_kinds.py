"""The kinds of rule that govern a repository. `diff_rules` and `autonomy` enforce them."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, field_validator, model_validator

from loops.engine.definitions import store
from loops.repos.patterns import Paths
from rulings.errors import suggest
from rulings.law.models import Ruling
from rulings.law.rules import StandingRule, Tools
from rulings.specs import Name

MEANINGS = {
    1: "only reports",
    2: "opens changes that a person approves",
    3: "merges what the allowlist covers",
}

Promotion = Annotated[
    str, Field(max_length=400, pattern=r"^([^\s>]+ *-> *)?[^\s>]+$", examples=["staging -> production"])
]


class RepoRule(StandingRule):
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
        return f"{self.where}, a loop is at L{self.level}: it {MEANINGS[self.level]}."


Kind = TypeVar("Kind", bound=RepoRule)


def among(
    rulings: Sequence[Ruling], kind: type[Kind], loops: tuple[str, ...], repo: str
) -> Iterator[tuple[Ruling, Kind]]:
    """Those of one kind that bind these loops in this repository, oldest first."""
    for ruling in rulings:
        rule = ruling.enforced_rule
        if isinstance(rule, kind) and rule.repo in (None, repo) and ruling.covers(loops):
            yield ruling, rule


def _listed(patterns: list[str]) -> str:
    return ", ".join(f"but not {each[1:]}" if each.startswith("!") else each for each in patterns)
