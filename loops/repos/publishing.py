"""Opening a pull request ahead of its merge. A push starts the repository's CI, so it needs what a merge needs."""

from typing import Any

from django.utils import timezone

from loops.engine.definitions import store
from loops.engine.definitions.loop import LoopSpec
from loops.engine.models import Run
from loops.engine.steps.actions import ToolStep, ToolUse
from loops.engine.steps.base import every_step
from loops.repos import candidates, merging
from loops.repos.models import Candidate
from loops.tools import Call
from rulings.law import book
from rulings.law.rules import Attempt

STARTS_CI = "Opening a pull request pushes this change, and the repository's CI runs it with its secrets."


def asks(args: dict[str, Any], run_id: int) -> str | None:
    """Why a person must agree to the pull request. Nobody is asked if nothing would be pushed."""
    candidate = candidates.get(args["candidate"])
    if candidate.pull or candidate.is_on_its_pulls_branch or not merging.repo_of(candidate).github:
        return None
    why = merging.asks(args, run_id)
    return why and f"{STARTS_CI} {why}"


def asks_unless_the_merge_will(args: dict[str, Any], run_id: int) -> str | None:
    """A loop that goes on to merge asks once, at its merge, where it knows what to do with a denial."""
    return None if _merge_steps(run_id) else asks(args, run_id)


def publish_or_leave_to_the_merge(candidate: Candidate, call: Call) -> str | None:
    """The address of the pull request, or None if the loop's merge has yet to be allowed and will open it then."""
    if not (candidate.pull or merging.approver_of(candidate, call)) and _merge_will_wait(candidate, call):
        merging.close_pulls(candidate.item, merging.repo_of(candidate), call)
        return None
    return merging.publish(candidate, call)


def _merge_will_wait(candidate: Candidate, call: Call) -> bool:
    if not (steps := _merge_steps(call.run_id)):
        return False
    run, now, args = merging.run_of(call), timezone.now(), {"candidate": candidate.name}
    attempt = Attempt(now, run.loops, tuple(run.family), candidates.MERGE, args)
    objections = book.current().in_force(now).findings(attempt)
    return bool(objections or any(step.approval for step in steps) or merging.asks(args, run.pk))


def _merge_steps(run_id: int) -> list[ToolUse]:
    version = Run.objects.select_related("version").defer("input", "output").get(pk=run_id).version
    steps = every_step(store.read(LoopSpec, version).steps)
    return [step.tool for step in steps if isinstance(step, ToolStep) and step.tool.name == candidates.MERGE]
