"""The Analyst narrates the latest Sunday note. Its first try invents a figure, which the check sends back."""

from datetime import timedelta

from console.demo.script import say, system_of
from console.demo.stage import Stage
from loops.calibration import narrating
from loops.providers.messages import Reply, ToolResult

INVENTED = "Sales are up 312%."


def _narrate(prompt: str, results: list[ToolResult]) -> Reply:
    if "did not pass" not in prompt:
        return say(INVENTED)
    _, headline, tally = prompt[prompt.index("Sunday note, ") :].splitlines()[:3]
    return say(f"{headline.rstrip('.')}. {tally}")


def plan(stage: Stage) -> None:
    stage.parts[system_of(narrating.LOOP)] = _narrate
    stage.hold_back(narrating.LOOP, until=stage.sundays[-1] - timedelta(days=1))
