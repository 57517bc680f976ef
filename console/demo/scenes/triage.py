"""The morning's triage of the sample repository."""

import json
from functools import partial

from console.demo.scenes import repairs
from console.demo.script import say
from console.demo.stage import Stage
from loops.packs import installing
from loops.providers.messages import Reply, ToolResult
from loops.upkeep.installing import TRIAGE


def _triage(prompt: str, results: list[ToolResult]) -> Reply:
    item, _ = json.JSONDecoder().raw_decode(prompt)
    return _diagnose(item["text"], results)


def _diagnose(prompt: str, results: list[ToolResult]) -> Reply:
    said = [line.removeprefix("FAILED: ") for line in prompt.splitlines() if line.startswith("FAILED: ")]
    reason = f"The main branch is broken: {said[0] if said else 'a check fails'}."
    return say(json.dumps({"priority": "high", "reason": reason, "next_action": "Mend the code that the test covers."}))


def plan(stage: Stage) -> None:
    stage.parts["You triage one item of a code repository for its maintainers."] = _triage
    stage.parts["You say why the checks of a code repository failed."] = _diagnose
    if repairs.can_play():
        stage.at(stage.ago(minutes=14), partial(installing.ensure, TRIAGE))
        stage.run(stage.ago(minutes=13), TRIAGE)
