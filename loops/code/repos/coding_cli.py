"""The `coding_cli` tool, and reading from a coding CLI's output what it said and what it spent."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from loops.code.repos import working_copies
from loops.code.repos.spec import LONGEST_WAIT, URL_VARIABLE, WorkerFailure, WorkerSpec
from loops.engine import admission
from loops.engine.models import Entry
from loops.gateway import clients
from loops.providers import prices
from loops.providers.messages import Usage
from loops.providers.spec import ModelSpec, Price
from loops.sandbox import bubblewrap
from loops.sandbox.bubblewrap import CommandResult
from loops.sandbox.tools import MOST_SECONDS, TooLargeToKeep, ask_unless_sandboxed, check_ending
from loops.tools import Call, ToolError, tool
from rulings.base.formats import exact_usd, to_nano
from rulings.workspace import secrets

NOT_FOUND = 127  # The shell's exit code.
LONGEST_CALL = 2 * MOST_SECONDS + LONGEST_WAIT + 120  # For the setup, the work and the waits for people.

# Nobody is there to answer a prompt for permission, and Codex's own sandbox need not start inside ours.
CLAUDE_CODE = "claude --print --bare --output-format json --permission-mode acceptEdits --allowedTools Bash"
CODEX = "codex exec --json --sandbox danger-full-access"
# Codex's list of models has most of them call their tools from JavaScript, where no ruling could judge a call.
# It is asked for with no key and outside the copy, since a Codex too old to print it may take the words for a task.
CODEX_MODELS = """
(cd && env -i PATH="$PATH" HOME="$HOME" codex debug models --bundled </dev/null 2>/dev/null) |
    sed 's/"code_mode_only"/null/g' >"$HOME/models.json"
grep -q '"models"' "$HOME/models.json" && set -- -c model_catalog_json="$HOME/models.json"
"""

Count = Annotated[int, Field(ge=0, le=10**9)]


@tool(effect="once", timeout=LONGEST_CALL, asks=ask_unless_sandboxed, for_agents=False, spends=True)
def coding_cli(prompt: Annotated[str, Field(min_length=1, max_length=500_000)], call: Call) -> dict[str, Any]:
    """Have the repository's `worker`, a coding CLI, work in the working copy."""
    from loops.code.repos.cli_relay import CliRelay  # Or every command would wait for the gateway to load.

    copy = working_copies.for_call(call)
    if not (worker := copy.repo.worker):
        raise ToolError(f"The repository {copy.repo.name} has no 'worker'. Give it one, or use an agent step.")
    own_key = _own_key(worker)
    with suppress(TooLargeToKeep), copy.using(call, to_run=True, to_change=True, secrets=own_key.values()) as place:
        relay = None if own_key else CliRelay(worker, call)
        env = {"LOOPCOURT_USD_LEFT": exact_usd(admission.usd_left(call.run_id)), **own_key}
        services = [relay.service()] if relay else []
        access = replace(place.access, env=env, services=services, network=place.access.network or bool(own_key))
        may_pay_elsewhere = bool(worker.command) and (access.network or not bubblewrap.is_available())
        call.charge(Usage(), 0, +may_pay_elsewhere)  # Unknown from now on, so that a crash cannot leave it at zero.
        ran = bubblewrap.run(script_of(worker), place.folder, access, seconds=worker.seconds, call=call, given=prompt)
        outcome = read_output(ran.output, worker.price)
        is_relayed = bool(relay and relay.was_used())  # Then what it reports has been charged already.
        is_known = is_relayed or outcome.cost is not None or not (may_pay_elsewhere or outcome.usage.total)
        usage, cost = (Usage(), 0) if is_relayed else (outcome.usage, outcome.cost or 0)
        call.charge(usage, cost, (not is_known) - may_pay_elsewhere)
        if ran.cut_short == "disk":
            raise TooLargeToKeep
    # Whatever else ended it, its changes have been kept by now. They are paid for, and a resume goes on from them.
    ran = check_ending(ran._replace(output=outcome.words), access, worker.seconds)
    if obstacle := relay and relay.obstacle(ran.exit_code):
        raise obstacle
    if not (relay and relay.has_had_a_reply):
        _require_started(worker, ran, outcome)
    spent = sum(Entry.objects.filter(run=call.run_id).under(call.path).values_list("cost", flat=True))
    return {"exit_code": ran.exit_code, "output": ran.output, "cost_usd": exact_usd(spent) if is_known else None}


def _own_key(worker: WorkerSpec) -> dict[str, str]:
    """Return the variable of a command that has a key of its own. A preset's key must be set, and stays outside."""
    if not (name := worker.key_name):
        return {}
    if not (secret := secrets.read(name)):
        raise WorkerFailure(f"The worker's key {name} is not set. Put it in the environment, or paste it in Settings.")
    return {name: secret} if worker.command else {}


def script_of(worker: WorkerSpec) -> str:
    if worker.command:
        return worker.command
    model = f" --model {shlex.quote(worker.model)}" if worker.model else ""
    if worker.preset == "claude-code":
        return CLAUDE_CODE + model
    # The relay's address is known only once it listens, so the shell fills that in.
    settings = shlex.join(clients.codex(clients.Connection(URL_VARIABLE, key="")).arguments)
    settings = settings.replace(URL_VARIABLE, f"'\"${URL_VARIABLE}\"'")
    return f'{CODEX_MODELS}{CODEX} {settings} "$@"{model}'


def _require_started(worker: WorkerSpec, ran: CommandResult, outcome: "Outcome") -> None:
    """Raise if a CLI that got no reply through the relay has shown that it never came to its task."""
    name, said = worker.preset or "The worker", ran.output[-500:]
    if ran.exit_code == NOT_FOUND and not outcome.usage.total:
        raise WorkerFailure(f"{name} could not start. List its folder in 'sandbox.read'. {said}")
    if ran.exit_code and not ran.cut_short and not outcome.usage.total and (worker.preset or outcome.is_error):
        raise WorkerFailure(f"{name} exited with {ran.exit_code}, and reported no work. {said}")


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
    """Claude Code's whole count. Its `usage` leaves out the call that reaches a budget of its own."""
    total_cost_usd: Decimal | None = Field(None, ge=0, le=10**6)
    result: Any = None
    failure: Any = Field(None, validation_alias=AliasChoices(AliasPath("errors", 0), AliasPath("error", "message")))
    is_error: Any = None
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
    is_error: bool
    """It reported an error of its own."""


def read_output(output: str, price: Price | None) -> Outcome:
    """Read a CLI's output. Only the last figures in it count, since each is a running total."""
    lines = list(_lines(output))[::-1]
    words = next((line.words for line in lines if isinstance(line.words, str)), output)
    report = next((line for line in lines if line.usage or line.total_cost_usd is not None), None)
    usage = report.used if report else Usage()
    cost = None
    if report and report.total_cost_usd is not None:
        cost = to_nano(report.total_cost_usd)
    elif price and usage.total:
        cost = prices.cost(ModelSpec.model_construct(name="worker", model="", price=price), usage)
    return Outcome(words, usage, cost, any(line.is_error or line.failure for line in lines[:1]))


def _lines(output: str) -> Iterator[OutputLine]:
    for text in output.split("\n"):
        if text.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield OutputLine.model_validate(json.loads(text, parse_float=Decimal))
