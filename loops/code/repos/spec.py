"""A repository that loops look after: `kind: repo`."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from loops.providers import prices
from loops.providers.messages import Usage
from loops.providers.spec import VARIABLE, ModelSpec, Price
from loops.sandbox.tools import LONGEST, SandboxSpec, Script
from rulings.base.formats import to_nano
from rulings.base.specs import NamedSpec, Spec

# MERGED coding_clis: A coding CLI as a repository's `worker`: how to start one, and how to read what it says that it
# used.


Count = Annotated[int, Field(ge=0, le=10**9)]


class Preset(NamedTuple):
    command: str
    key_env: str


# Nobody is there to answer a prompt for permission, and Codex's own sandbox need not start inside ours.
PRESETS = {
    "claude-code": Preset(
        "claude --print --bare --output-format json --permission-mode acceptEdits --allowedTools Bash"
        ' --max-budget-usd "$LOOPCOURT_USD_LEFT"',
        "ANTHROPIC_API_KEY",
    ),
    "codex": Preset("codex exec --json --sandbox danger-full-access", "CODEX_API_KEY"),
}


class WorkerSpec(Spec):
    """A coding CLI that does the work in place of an agent."""

    shorthand = "preset"

    preset: Literal["claude-code", "codex"] | None = None
    """A CLI whose command and output are known."""
    command: Script | None = None
    """For /bin/sh, with the prompt on its standard input."""
    model: str | None = Field(None, max_length=200)
    """Passed on as --model."""
    key_env: str | None = Field(None, max_length=64, pattern=f"^{VARIABLE.pattern}$")
    """The name of the one secret that it gets."""
    seconds: int = Field(900, ge=1, le=LONGEST)
    """How long it may work."""
    price: Price | None = None
    """For a CLI that reports tokens and no cost."""

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.preset) == bool(self.command):
            raise ValueError("Give either a 'preset' or a 'command'.")
        if self.model and self.command:
            raise ValueError("'model' is for a preset. Name the model in the command.")
        return self

    @property
    def script(self) -> str:
        command = PRESETS[self.preset].command if self.preset else str(self.command)
        return f"{command} --model {shlex.quote(self.model)}" if self.model else command

    @property
    def key_name(self) -> str | None:
        return self.key_env or (PRESETS[self.preset].key_env if self.preset else None)


class Tokens(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_input_tokens: Count = 0  # Codex counts these two within the input,
    cache_write_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0  # and Claude Code counts these two beside it.
    cache_creation_input_tokens: Count = 0


class Line(BaseModel):
    """What we read of one line of JSON in a CLI's output."""

    usage: Tokens | None = None
    by_model: dict[str, Tokens] = Field({}, alias="modelUsage")
    """Claude Code's whole count. Its `usage` leaves out the call that reaches its budget."""
    total_cost_usd: Decimal | None = Field(None, ge=0, le=10**6)
    result: Any = None
    failure: Any = Field(None, validation_alias=AliasChoices(AliasPath("errors", 0), AliasPath("error", "message")))
    item: Any = None

    @property
    def words(self) -> Any:
        is_message = isinstance(self.item, dict) and self.item.get("type") == "agent_message"
        return self.item.get("text") if is_message else self.failure or self.result

    @property
    def used(self) -> Usage:
        counts = list(self.by_model.values()) or [self.usage or Tokens()]
        read = sum(each.cache_read_input_tokens for each in counts)
        written = sum(each.cache_creation_input_tokens for each in counts)
        return Usage(
            input=read + written + sum(each.input_tokens for each in counts),
            cached=read + sum(each.cached_input_tokens for each in counts),
            cache_write=written + sum(each.cache_write_input_tokens for each in counts),
            output=sum(each.output_tokens for each in counts),
        ).sane()


class Account(NamedTuple):
    said: str
    usage: Usage
    cost: int | None
    """In nano-dollars, if it is known."""


def account_of(output: str, price: Price | None) -> Account:
    """The last report counts, since each is a total."""
    lines = list(_lines(output))[::-1]
    said = next((line.words for line in lines if isinstance(line.words, str)), output)
    report = next((line for line in lines if line.usage or line.total_cost_usd is not None), None)
    usage = report.used if report else Usage()
    if report and report.total_cost_usd is not None:
        return Account(said, usage, to_nano(report.total_cost_usd))
    if price and usage.total:
        return Account(said, usage, prices.cost(ModelSpec.model_construct(name="worker", model="", price=price), usage))
    return Account(said, usage, None)


def _lines(output: str) -> Iterator[Line]:
    for text in output.split("\n"):
        if text.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield Line.model_validate(json.loads(text, parse_float=Decimal))


# MERGED spec: A repository that loops look after: `kind: repo`.


Glob = Annotated[str, Field(min_length=1, max_length=300)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
Branch = Annotated[str, Field(max_length=200, pattern=r"^\w[\w./-]*$")]


class GitHubSpec(Spec):
    """Its place on GitHub, for issues, pull requests and checks."""

    repository: str = Field(pattern=r"^[\w.-]+/[\w.-]+$", examples=["octo-org/octo-repo"])
    """As owner/name."""
    token_env: Variable = "GITHUB_TOKEN"
    """The variable or saved secret that holds the token."""
    api_url: str = Field("https://api.github.com", pattern=r"^https?://\S+$")
    """Change it for GitHub Enterprise."""


class RepoSpec(NamedSpec):
    """A git repository, and how to tell whether it works."""

    git: str = Field(min_length=1, max_length=2000)
    """A whole path on this machine, or an https or ssh address."""
    branch: Branch | None = None
    """Where changes land. By default, the one that its HEAD names."""
    setup: Script | None = None
    """Run in each working copy before anything else, with the network and a cache."""
    checks: list[Script] = Field(min_length=1, max_length=20)
    """Its real checks. Each must exit with 0."""
    check_files: list[Glob] = Field(
        ["tests/", "test/", "test_*", "*_test.*", "*.test.*", "conftest.py"], max_length=200
    )
    """Patterns as in .gitignore. The verifier takes these from the base, whatever a candidate did to them."""
    seconds: int = Field(600, ge=1, le=LONGEST)
    """For the setup, and for each check."""
    sandbox: SandboxSpec = SandboxSpec(read=[])
    worker: WorkerSpec | None = None
    github: GitHubSpec | None = None

    @field_validator("git")
    @classmethod
    def _is_a_path_or_an_address(cls, git: str) -> str:
        if re.match(r"https?://[^/]*@", git):
            raise ValueError("This has credentials in it, and definitions are not secret. Use github.token_env or ssh.")
        if not (Path(git).is_absolute() or re.fullmatch(r"(https?|ssh|file)://\S+|\w[\w.-]*@\w[\w.-]*:\S+", git)):
            raise ValueError("Give a whole path that begins with /, or an https or ssh address.")
        return git

    @property
    def is_local(self) -> bool:
        return self.git.startswith(("/", "file://"))
