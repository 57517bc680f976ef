from typing import Any, Literal, Self

from pydantic import ValidationInfo, model_validator

from loops.engine.definitions.fields import Templated, ToolName
from loops.engine.exits import StepFailure
from loops.engine.models import Entry, Reason
from loops.engine.steps.base import Outputs, Step
from loops.engine.tool_calls import call_tool
from loops.engine.walk import Place
from rulings.errors import suggest
from rulings.specs import Known, Spec, invalid


class ToolUse(Spec):
    """Call one tool. The output is its result."""

    name: ToolName
    """Built in, from a tool file, or on an MCP server."""
    args: dict[str, Templated] = {}
    """Every string in them is a template."""
    approval: bool = False
    """Ask a person first, even if the tool does not insist."""
    on_denial: Literal["fail", "continue"] = "fail"
    """With `continue`, a person's no is an answer like any other: the output is null and `steps.ID.denied` is true."""

    @model_validator(mode="after")
    def _fits_the_tool(self, info: ValidationInfo) -> Self:
        if isinstance(info.context, Known) and (schema := info.context.parameters_of(self.name)):
            taken = schema.get("properties", {})
            for name in self.args.keys() - taken.keys():
                raise invalid({("args", name): f"{self.name} has no argument '{name}'. {suggest(name, taken)}"})
            if missing := [name for name in schema.get("required", ()) if name not in self.args]:
                raise invalid({("args",): f"{self.name} needs {', '.join(missing)}. Add that to its args."})
        return self


class ToolStep(Step):
    kind = "tool"
    tool: ToolUse

    def walk(self, place: Place) -> Any:
        use = self.tool
        entry = call_tool(place, use.name, lambda: place.render(use.args), approval=use.approval)
        if entry.state == Entry.State.REFUSED and not entry.ruling and use.on_denial == "continue":
            return Outputs(None, {"denied": True})
        return result_of(place, entry)

    def summary(self) -> str:
        return self.tool.name


def result_of(place: Place, entry: Entry) -> Any:
    """Of a call that is a step of its own. A refusal of any sort fails the step."""
    if entry.ruling:
        raise StepFailure(entry.body.result, redo=[place.path], reason=Reason.RULING, cause=f"ruling:{entry.ruling}")
    if entry.state != Entry.State.DONE:
        raise place.failure(entry.body.result, redo=True)
    return entry.body.result
