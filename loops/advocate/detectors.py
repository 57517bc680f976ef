"""What a history of decisions and halts says about the law. Plain values go in, and cases come out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from django.utils.text import Truncator

from rulings.expressions import LONE_EXPRESSION
from rulings.law.drafts import Draft
from rulings.law.kinds import ForbidTool, RequireApproval
from rulings.law.models import Ruling
from rulings.proposals.filing import Case

APPROVALS = 10
DENIALS = 3
HALTS = 5
HALTS_WITHIN = timedelta(days=7)


@dataclass(frozen=True)
class Decision:
    """On one call that waited for approval. Every list of them here is of one loop and tool, latest first."""

    pause: int
    outcome: str
    """`approved`, `edited` or `denied`."""
    rulings: frozenset[int] = frozenset()
    """Those that asked for the approval."""
    edits: tuple[str, ...] = ()
    """What else asks for it, each as the edit that would stop that."""


def streak(decisions: Sequence[Decision], outcome: str) -> list[Decision]:
    return list(takewhile(lambda decision: decision.outcome == outcome, decisions))


def relax(loop: str, tool: str, decisions: Sequence[Decision], in_force: Sequence[Ruling]) -> list[Case]:
    approved = streak(decisions, "approved")
    seen = f"{loop} asked to call {tool}, and a person approved the call unchanged, {APPROVALS} times running."
    cases = []
    if len(built_in := [decision for decision in approved if decision.edits][:APPROVALS]) == APPROVALS:
        edits = " and ".join(dict.fromkeys(edit for decision in built_in for edit in decision.edits))
        argument = f"{seen} No ruling can lift this approval. To stop the asking, {edits}."
        for ruling in in_force:
            if any(ruling.number in decision.rulings for decision in built_in):
                argument += f" {ruling} asks for it too, and would still do so."
        cases.append(Case(f"Stop asking before {loop} calls {tool}?", argument, _pauses(built_in), None))
    for ruling in in_force:
        forced = [decision for decision in approved if ruling.number in decision.rulings and not decision.edits]
        if len(forced := forced[:APPROVALS]) == APPROVALS and isinstance(rule := ruling.enforced_rule, RequireApproval):
            argument = f"{seen} {ruling} made each of them wait."
            for other in in_force:
                if other.number != ruling.number and any(other.number in decision.rulings for decision in forced):
                    argument += f" {other} asks for approval too, and would still do so."
            draft = _exempting(ruling, rule, loop, tool)
            cases.append(
                Case(f"Let {loop} call {tool} without approval?", argument, _pauses(forced), draft, ruling.number)
            )
    return cases


def forbid(loop: str, tool: str, decisions: Sequence[Decision]) -> list[Case]:
    if len(denied := streak(decisions, "denied")[:DENIALS]) < DENIALS:
        return []
    argument = (
        f"{loop} asked to call {tool}, and a person denied it, {DENIALS} times running. "
        "A ruling would refuse such calls without asking anyone."
    )
    draft = Draft(text=f"The loop {loop} must not call {tool}.", rule=ForbidTool(tool=tool, when=None), loops=[loop])
    return [Case(f"Forbid {loop} to call {tool}?", argument, _pauses(denied), draft)]


def reconsider(ruling: int, halted_at: dict[int, datetime], now: datetime) -> list[Case]:
    """`halted_at` has the runs that the ruling halted."""
    recent = sorted((at, run) for run, at in halted_at.items() if now - at <= HALTS_WITHIN)[-HALTS:]
    if len(recent) < HALTS:
        return []
    argument = (
        f"Ruling {ruling} halted {HALTS} runs within {HALTS_WITHIN.days} days. Either it forbids more than was meant, "
        "or it is doing its job and the loops need changing. In that case, reject this."
    )
    draft = Draft.model_validate({"text": f"Ruling {ruling} halts too many runs, and is repealed.", "repeals": ruling})
    title = f"Reconsider ruling {ruling}, which keeps halting runs?"
    return [Case(title, argument, [f"run:{run}" for _, run in recent], draft, ruling)]


def _pauses(decisions: Sequence[Decision]) -> list[str]:
    return [f"pause:{decision.pause}" for decision in reversed(decisions)]


def _exempting(ruling: Ruling, rule: RequireApproval, loop: str, tool: str) -> Draft:
    """The ruling, less this loop's calls of this tool. If that leaves nothing, its repeal."""
    exemption = f"loop {loop} may call {tool} without approval."
    only_this_tool = rule.tool.lower() == tool.lower()
    if only_this_tool and ruling.loops == [loop]:
        return Draft.model_validate({"text": f"The {exemption}", "repeals": ruling.number})
    others = f"loop != {loop!r}" if only_this_tool else f"(loop != {loop!r} or tool != {tool!r})"
    when = lone[1].strip() if (lone := LONE_EXPRESSION.fullmatch(rule.when or "")) else rule.when
    narrower = {
        "text": f"{Truncator(ruling.text.strip()).chars(4000)}\n\nAs an exception, the {exemption}",
        "rule": rule.as_data() | {"when": f"{others} and ({when})" if when else others},
        "loops": ruling.loops,
        "until": ruling.until,
        "supersedes": ruling.number,
    }
    return Draft.model_validate(narrower)
