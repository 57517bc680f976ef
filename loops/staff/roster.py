"""How the team stands: each agent's loops, with their tools and their runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from loops.engine import statistics
from loops.engine.definitions import store
from loops.engine.definitions.loop import LoopSpec
from loops.engine.models import Definition, Run
from loops.engine.steps.actions import ToolStep
from loops.engine.steps.agent import AgentStep
from loops.engine.steps.base import every_step
from loops.packs import installing
from loops.schedules import overview
from loops.staff import team
from loops.staff.team import Agent

Standing = Literal["installed", "disabled", "removed", "needs a model", "not installed"]


@dataclass(frozen=True)
class Duty:
    """One loop of one agent: as the owner has it, or else as it would be installed."""

    spec: LoopSpec
    standing: Standing
    next_run: datetime | None = None
    last_run: Run | None = None

    @property
    def schedule(self) -> str:
        return str(getattr(self.spec, "schedule", None) or "")  # The schedules app adds the field.

    @property
    def tools(self) -> list[str]:
        steps = list(every_step(self.spec.steps))
        called = {step.tool.name for step in steps if isinstance(step, ToolStep)}
        return sorted(called.union(*(step.agent.tools for step in steps if isinstance(step, AgentStep))))


def current() -> list[tuple[Agent, list[Duty]]]:
    found = Definition.objects.filter(kind="loop", name__in=team.LOOPS).select_related("current", "schedule")
    loops, health, has_a_model = {loop.name: loop for loop in found}, statistics.health(found), installing.has_a_model()

    def duty(name: str) -> Duty:
        if (loop := loops.get(name)) and loop.current:
            standing: Standing = "disabled" if loop.disabled_at else "installed"
            latest = next(iter(health[loop.pk].runs), None)
            return Duty(store.read(LoopSpec, loop.current), standing, overview.next_run(loop), latest)
        spec = team.as_shipped(name)
        if loop:
            return Duty(spec, "removed")
        return Duty(spec, "needs a model" if team.asks_a_model(spec) and not has_a_model else "not installed")

    return [(agent, list(map(duty, agent.loops))) for agent in team.AGENTS]
