"""What an MCP client can do, and the scope that each takes. None approves, rules, attests or gives a verdict."""

from contextvars import ContextVar
from typing import Annotated, Any, Literal, NamedTuple

from django.db import transaction
from django.utils import timezone
from pydantic import Field

from console.law.schemas import Proposal, Ruling
from console.runs import schemas
from console.runs.filters import RunFilter, with_related
from loops.code.ledger import editing
from loops.code.ledger.board import Board, LedgerEntry
from loops.code.ledger.graph import Link
from loops.code.ledger.tools import read_ledger
from loops.engine import runs, store
from loops.engine.loop_spec import LoopSpec
from loops.engine.models import Purpose, State
from loops.engine.values import as_text, shorten
from loops.proposals import tools
from loops.sales.brain.tools import get_document, get_lead, get_market, list_leads
from loops.tools import Call, tool
from loops.tools.base import Tool, tool_of
from rulings.base.errors import Refused
from rulings.law import book
from rulings.people.access import log, require
from rulings.people.models import Role, Scope, User
from rulings.proposals import models
from rulings.proposals.models import ProposalState

MOST_ENTRIES, LONGEST_VALUE = 50, 2000

Limit = Annotated[int, Field(ge=1, le=100)]
RunId = int | str

caller: ContextVar[User] = ContextVar("caller")


class ScopedTool(NamedTuple):
    tool: Tool
    scope: Scope


@tool(effect="read")
def list_rulings(loop: str = "", in_force: bool = True) -> list[Ruling]:
    """The case law: the owner's rulings, which bind every loop that they cover. To change one, use `propose`.

    Args:
        loop: Only those that cover this loop.
        in_force: False adds those that have ended or not yet begun.
    """
    if (law := book.current()).fault:
        raise Refused(f"Case law fails verification. {law.fault}", "An owner must restore it.")
    now = timezone.now()
    found = (Ruling.as_of(now, law, ruling) for ruling in law.rulings if not loop or ruling.covers((loop,)))
    return [ruling for ruling in found if ruling.in_force or not in_force]


@tool(effect="read")
def list_proposals(state: ProposalState = ProposalState.PENDING, limit: Limit = 20) -> list[Proposal]:
    """Proposals to change the case law, newest first, with the owner's answers."""
    return [Proposal.of(each) for each in models.Proposal.objects.in_state(state)[:limit]]


@tool(effect="idempotent")
def propose(
    title: str,
    argument: str,
    text: str,
    evidence: list[str],
    ruling: int | None = None,
    repeal: bool = False,
    rule: dict[str, Any] | None = None,
    loops: list[str] | None = None,
) -> Proposal:
    """Tell the owner that a ruling is wrong or missing. Nothing changes unless they record a ruling themselves.

    Args:
        title: What you propose, in one line.
        argument: What you saw, and why the change would help.
        text: The ruling that you suggest, as the owner might word it.
        evidence: One or more records, as "run:12", "pause:3" or "citation:7".
        ruling: The number of the ruling to replace. Leave it out to suggest a new one.
        repeal: True to end that ruling and put nothing in its place.
        rule: What code should enforce, such as {"kind": "require_approval", "tool": "refund", "when":
            "args.amount > 100"} or {"kind": "forbid_tool", "tool": "refund"}. Without one, it is only advice.
        loops: The loops to cover. By default those of the replaced ruling, or else all.
    """
    require(by := caller.get(), Role.OPERATOR, "file a proposal")
    covers = loops or (None if ruling else [tools.EVERY_LOOP])
    with transaction.atomic():
        no_run = Call(0, by.username, "")
        filed = tools.propose(title, argument, text, evidence, no_run, ruling, repeal, rule, covers)
        log(by, f"filed proposal {filed['proposal']}", f"proposal:{filed['proposal']}")
    return Proposal.of(models.Proposal.objects.get(pk=filed["proposal"]))


@tool(effect="read")
def list_loops() -> list[dict[str, Any]]:
    """The loops, each with the JSON Schema of its input. A disabled, cooperative or gateway one cannot be started."""
    specs = {loop: store.read(LoopSpec, loop.current) for loop in store.defined("loop")}
    return [
        spec.model_dump(include={"name", "description", "input"})
        | {"disabled": bool(loop.disabled_at), "cooperative": bool(spec.cooperative), "gateway": bool(spec.gateway)}
        for loop, spec in specs.items()
    ]


@tool(effect="read")
def list_runs(loop: str = "", state: State | None = None, limit: Limit = 20) -> list[dict[str, Any]]:
    """Runs, newest first, with what they cost and what they wait for. `get_run` gives the output."""
    if loop:
        store.get("loop", loop)  # It refuses a wrong name, which would otherwise look like a loop with no runs.
    found = RunFilter({"loop": loop, "state": state, "purpose": Purpose.REAL}).qs
    return [schemas.Run.of(run).model_dump(exclude={"output"}) for run in with_related(found)[:limit]]


@tool(effect="read")
def get_run(run: RunId) -> dict[str, Any]:
    """One run, with its latest calls. Only a person, in the console, can decide its pauses."""
    found = runs.get(run)
    latest = found.entries.exclude(kind="note").reverse()[:MOST_ENTRIES]
    calls: list[Any] = list(latest.values("kind", "name", "state", "ruling", "body__arguments", "body__result"))[::-1]
    for call in calls:
        for part in ("arguments", "result"):
            call[part] = shorten(as_text(call.pop(f"body__{part}")), LONGEST_VALUE)
    return schemas.Run.of(found).model_dump() | {"input": found.input, "calls": calls}


@tool
def start_run(loop: str, input: dict[str, Any] | None = None) -> schemas.Run:
    """Queue a run of a loop. It may spend money and have effects. Follow it with `get_run`."""
    return schemas.Run.of(runs.start(caller.get(), loop, input))


@tool(effect="idempotent")
def stop_run(run: RunId) -> schemas.Run:
    """Stop a run, and the loops that it called. A person can resume it."""
    return schemas.Run.of(runs.stop(caller.get(), runs.get(run)))


@tool(effect="idempotent")
def add_goal(key: str, title: str, done_when: str, blocks: str = "") -> LedgerEntry:
    """Add a goal to the work ledger. You cannot close one.

    Args:
        key: A short new id, such as staging-access.
        done_when: What a person should see before they attest that it is done.
        blocks: The id of the goal that has to wait for this one.
    """
    editing.add(caller.get(), key, title, done_when=done_when, blocks=[blocks] if blocks else [])
    return LedgerEntry.of(Board()[key])


@tool(effect="idempotent")
def link_goals(source: str, edge: Literal["blocks", "requires"], target: str) -> str:
    """Record in the work ledger that one goal blocks another, or requires a goal or a check. A cycle is refused."""
    editing.link(caller.get(), link := Link(source, edge, target))
    return f"Recorded that {link}."


@tool(effect="idempotent")
def note_goal(key: str, text: str) -> str:
    """Leave a note on a goal in the work ledger. A note is not evidence."""
    editing.note(caller.get(), key, text)
    return "Noted."


def _scoped(scope: Scope, *functions: object) -> dict[str, ScopedTool]:
    return {found.name: ScopedTool(found, scope) for found in map(tool_of, functions) if found}


MCP_TOOLS = {
    **_scoped(Scope.READ, get_market, list_leads, get_lead, get_document, read_ledger, list_rulings, list_proposals),
    **_scoped(Scope.PROPOSALS, propose),
    **_scoped(Scope.READ, list_loops, list_runs, get_run),
    **_scoped(Scope.RUNS, start_run, stop_run),
    **_scoped(Scope.LEDGER, add_goal, link_goals, note_goal),
}
"""Every tool that a client is shown, with the scope that its token needs."""
