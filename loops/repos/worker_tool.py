"""The `coding_cli` tool."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from loops.commands import sandbox
from loops.commands.rule_kinds import unless_sandboxed
from loops.commands.tools import LONGEST, concluded
from loops.engine import admission
from loops.providers.messages import Usage
from loops.repos import copies
from loops.repos.coding_clis import Account, WorkerSpec, account_of
from loops.tools import Call, ToolError, tool
from rulings.formats import exact_usd
from rulings.workspace import secrets

NOT_FOUND = 127  # The shell's exit code.


@tool(effect="once", timeout=2 * LONGEST + 60, asks=unless_sandboxed, for_agents=False, spends=True)
def coding_cli(prompt: Annotated[str, Field(min_length=1, max_length=500_000)], call: Call) -> dict[str, Any]:
    """Have the repository's `worker`, a coding CLI, work in the working copy."""
    copy = copies.needed(call)
    if not (worker := copy.repo.worker):
        raise ToolError(f"The repository {copy.repo.name} has no 'worker'. Give it one, or use an agent step.")
    key = _key_of(worker)
    with copy.using(call, to_run=True, to_change=True, secrets=key.values()) as place:
        left = {"LOOPCOURT_USD_LEFT": exact_usd(admission.usd_left(call.run_id))}
        access = replace(place.access, network=True, env=key | left)
        call.charge(Usage(), 0, +1)  # Unknown from now on, so that a crash cannot leave it at zero.
        ran = sandbox.run(
            worker.script, place.folder, access, seconds=worker.seconds, abandoned=call.abandoned, given=prompt
        )
        account = account_of(ran.output, worker.price)
        if worker.preset and ran.exit_code == NOT_FOUND and not account.usage.total:
            call.charge(Usage(), 0, -1)
            raise ToolError(f"{worker.preset} could not start. List its folder in 'sandbox.read'. {ran.output[-500:]}")
        call.charge(account.usage, account.cost or 0, 0 if account.cost is None else -1)
        ran = concluded(ran._replace(output=account.said), access, worker.seconds)
    return {"exit_code": ran.exit_code, "output": ran.output, "cost_usd": _dollars(account)}


def _key_of(worker: WorkerSpec) -> dict[str, str]:
    if not (name := worker.key_name):
        return {}
    if not (key := secrets.read(name)):
        raise ToolError(f"The worker's key {name} is not set. Put it in the environment, or paste it in Settings.")
    return {name: key}


def _dollars(account: Account) -> str | None:
    return None if account.cost is None else exact_usd(account.cost)
