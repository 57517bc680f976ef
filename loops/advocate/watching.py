"""Running the detectors, each time a pause is decided or a run ends.

They run after the commit, and `robust` only logs what they raise, so no fault here can undo a decision or fail a run.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from loops.advocate import detectors
from loops.advocate.detectors import Decision
from loops.engine.definitions import store
from loops.engine.definitions.loop import LoopSpec
from loops.engine.models import Definition, Pause, Reason, Run
from loops.engine.steps.actions import ToolStep
from loops.engine.steps.agent import AgentStep
from loops.engine.steps.base import every_step
from loops.tools.base import ToolError
from loops.tools.mcp import McpSpec
from rulings.errors import Refused
from rulings.law import book
from rulings.law.models import Citation
from rulings.law.rules import Effect
from rulings.proposals import filing

FILED_BY = "Loopcourt"
LOOK_BACK = 100  # Decisions. One streak can mix calls that waited for different reasons.


def weigh_decision(pause_id: int, **kwargs: Any) -> None:
    transaction.on_commit(lambda: _weigh_decisions(pause_id), robust=True)


def weigh_halt(run: Run, **kwargs: Any) -> None:
    if run.reason == Reason.RULING:
        transaction.on_commit(lambda: _weigh_halts(run.pk), robust=True)


def _weigh_decisions(pause_id: int) -> None:
    pause = Pause.objects.select_related("run__loop__current").get(pk=pause_id)
    loop, tool = pause.run.loop, pause.tool
    if pause.kind == Pause.Kind.APPROVAL and loop.current:
        decisions, in_force = _decisions(loop, tool), book.current().in_force(timezone.now()).rulings
        _file(detectors.relax(loop.name, tool, decisions, in_force), detectors.APPROVALS)
        _file(detectors.forbid(loop.name, tool, decisions), detectors.DENIALS)


def _weigh_halts(run_id: int) -> None:
    halted, now = Run.objects.real().filter(reason=Reason.RULING), timezone.now()
    if cause := halted.filter(pk=run_id).values_list("cause", flat=True).first():
        alike = halted.filter(cause=cause, ended_at__gte=now - detectors.HALTS_WITHIN).values_list("pk", "ended_at")
        halted_at = {run: at for run, at in alike if at}
        _file(detectors.reconsider(int(cause.removeprefix("ruling:")), halted_at, now), detectors.HALTS)


def _file(cases: Iterable[filing.Case], threshold: int) -> None:
    for case in cases:
        with suppress(Refused):  # Answered already, or there is no room. The next decision or halt tries again.
            filing.file(case, FILED_BY, new_evidence=threshold)


def _decisions(loop: Definition, tool: str) -> list[Decision]:
    decided = Pause.objects.real().filter(kind=Pause.Kind.APPROVAL, run__loop=loop, tool=tool).exclude(decided_by="")
    latest = decided.order_by("-decided_at", "-pk").values("pk", "run", "outcome", "edited_args", path=F("entry__path"))
    pauses = list(latest[:LOOK_BACK])
    cited = defaultdict(set)
    citations = Citation.objects.filter(effect=Effect.PAUSED, run__in={pause["run"] for pause in pauses})
    for run, path, ruling in citations.values_list("run", "path", "ruling"):
        cited[run, path].add(ruling)
    of_tool, of_steps = _tool_edits(tool), _step_edits(loop, tool)
    return [
        Decision(
            pause["pk"],
            pause["outcome"] if pause["edited_args"] is None else "edited",
            frozenset(cited[pause["run"], pause["path"]]),
            (*of_tool, *(edit for step, edit in of_steps if step in pause["path"].split("/"))),
        )
        for pause in pauses
    ]


def _tool_edits(tool: str) -> list[str]:
    """If the tool itself insists on approval. A server is not started to find out."""
    for server in store.all_of(McpSpec):
        for allowed in server.tools:
            if allowed.known_as == tool:
                edit = f"remove `approval: true` from {allowed.name} in the MCP server {server.name}, for every loop"
                return [edit] if allowed.approval else []
    with suppress(ToolError):
        if store.catalog().get(tool).approval:
            return [f"remove `approval=True` from the `@tool` line of {tool} in your tools folder, for every loop"]
    return []


def _step_edits(loop: Definition, tool: str) -> list[tuple[str, str]]:
    """For each step that insists on approval as the loop is now defined, its id and the edit."""
    edits = []
    for step in every_step(store.read(LoopSpec, loop.current).steps):
        if isinstance(step, ToolStep) and step.tool.name == tool and step.tool.approval:
            edits.append((step.id, f"remove `approval: true` from the step {step.id} of {loop.name}"))
        elif isinstance(step, AgentStep) and tool in step.agent.approve:
            edits.append((step.id, f"take {tool} out of `approve` in the step {step.id} of {loop.name}"))
    return edits
