"""The `coding_cli` tool, and reading from a coding CLI's output what it said and what it spent."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from loops.code.repos import working_copies
from loops.engine import admission
from loops.providers import prices
from loops.providers.messages import Usage
from loops.providers.spec import ModelSpec, Price
from loops.sandbox import bubblewrap
from loops.sandbox.tools import MOST_SECONDS, ask_unless_sandboxed, check_ending
from loops.tools import Call, ToolError, tool
from rulings.base.formats import exact_usd, to_nano
from rulings.workspace import secrets

NOT_FOUND = 127  # The shell's exit code.

Count = Annotated[int, Field(ge=0, le=10**9)]


@tool(effect="once", timeout=2 * MOST_SECONDS + 60, asks=ask_unless_sandboxed, for_agents=False, spends=True)
def coding_cli(prompt: Annotated[str, Field(min_length=1, max_length=500_000)], call: Call) -> dict[str, Any]:
    """Have the repository's `worker`, a coding CLI, work in the working copy."""
    copy = working_copies.for_call(call)
    if not (worker := copy.repo.worker):
        raise ToolError(f"The repository {copy.repo.name} has no 'worker'. Give it one, or use an agent step.")
    key = {}
    if name := worker.key_name:
        if not (secret := secrets.read(name)):
            raise ToolError(f"The worker's key {name} is not set. Put it in the environment, or paste it in Settings.")
        key[name] = secret
    with copy.using(call, to_run=True, to_change=True, secrets=key.values()) as place:
        left = {"LOOPCOURT_USD_LEFT": exact_usd(admission.usd_left(call.run_id))}
        access = replace(place.access, network=True, env=key | left)
        call.charge(Usage(), 0, +1)  # Unknown from now on, so that a crash cannot leave it at zero.
        ran = bubblewrap.run(worker.script, place.folder, access, seconds=worker.seconds, call=call, given=prompt)
        outcome = read_output(ran.output, worker.price)
        if worker.preset and ran.exit_code == NOT_FOUND and not outcome.usage.total:
            call.charge(Usage(), 0, -1)
            raise ToolError(f"{worker.preset} could not start. List its folder in 'sandbox.read'. {ran.output[-500:]}")
        call.charge(outcome.usage, outcome.cost or 0, 0 if outcome.cost is None else -1)
        ran = check_ending(ran._replace(output=outcome.words), access, worker.seconds)
    cost = None if outcome.cost is None else exact_usd(outcome.cost)
    return {"exit_code": ran.exit_code, "output": ran.output, "cost_usd": cost}


class Tokens(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_input_tokens: Count = 0  # Codex counts these two within the input,
    cache_write_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0  # and Claude Code counts these two beside it.
    cache_creation_input_tokens: Count = 0


class OutputLine(BaseModel):
    """The parts that are used of one line of JSON in a CLI's output."""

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


class Outcome(NamedTuple):
    """A CLI's last words, its tokens, and its cost in nano-dollars if that is known."""

    words: str
    usage: Usage
    cost: int | None


def read_output(output: str, price: Price | None) -> Outcome:
    """Read a CLI's output. Only the last figures in it count, since each is a running total."""
    lines = list(_lines(output))[::-1]
    words = next((line.words for line in lines if isinstance(line.words, str)), output)
    report = next((line for line in lines if line.usage or line.total_cost_usd is not None), None)
    usage = report.used if report else Usage()
    if report and report.total_cost_usd is not None:
        return Outcome(words, usage, to_nano(report.total_cost_usd))
    if price and usage.total:
        model = ModelSpec.model_construct(name="worker", model="", price=price)
        return Outcome(words, usage, prices.cost(model, usage))
    return Outcome(words, usage, None)


def _lines(output: str) -> Iterator[OutputLine]:
    for text in output.split("\n"):
        if text.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield OutputLine.model_validate(json.loads(text, parse_float=Decimal))
