"""The demo's model. It keeps no state and answers from the conversation alone, so any run can be taken up later."""

import json
from collections.abc import Callable
from typing import Any

from loops.engine.steps.base import every_step
from loops.engine.steps.generate import GenerateStep
from loops.providers.messages import Prompt, Reply, Request, ToolCall, ToolResult, Usage
from loops.providers.spec import ModelSpec
from loops.staff.team import as_shipped

Part = Callable[[str, list[ToolResult]], Reply]
"""Takes the prompt, and the results of its calls so far."""

UNSCRIPTED = (
    "This is the demo's scripted model, which knows only the sample loops. Your own console can use a real one."
)
OUT_OF_CALLS = "I ran out of calls before I had finished. Resume this run with more, and I will go on."


def system_of(pack: str) -> str:
    """Return the first paragraph of the system prompt of a ready-made loop's first `generate` step."""
    steps = every_step(as_shipped(pack).steps)
    return next(str(step.generate.system) for step in steps if isinstance(step, GenerateStep)).partition("\n\n")[0]


def say(text: str) -> Reply:
    return Reply(text=text)


def call(tool: str, text: str = "", /, **arguments: Any) -> Reply:
    return Reply(text=text, calls=[ToolCall(id="call", name=tool, arguments=json.dumps(arguments))])


def answer(parts: dict[str, Part], spec: ModelSpec, request: Request) -> Reply:
    prompt = next(message.text for message in request.messages if isinstance(message, Prompt))
    results = [message for message in request.messages if isinstance(message, ToolResult)]
    part = parts.get(request.system.partition("\n\n")[0])  # Advisory rulings follow the step's own paragraph.
    reply = part(prompt, results) if part else say(UNSCRIPTED)
    if reply.calls and request.tool_use == "none":
        reply = say(OUT_OF_CALLS)
    usage = Usage(input=len(request.model_dump_json()) // 4, output=len(reply.model_dump_json()) // 4)
    return reply.model_copy(update={"usage": usage})
