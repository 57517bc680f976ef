"""Keeping a long conversation inside its model's context. Only what is sent shrinks: the journal keeps everything."""

from typing import Literal

from pydantic import Field

from loops.engine.model_calls import call_model, input_tokens
from loops.engine.values import shorten
from loops.engine.walk import Place
from loops.providers.messages import Message, Prompt, Reply, Request, ToolResult
from rulings.specs import Spec

BYTES_A_TOKEN = 3  # Prose runs at about four, and JSON at about three.
LEFT_OUT = "[This result was left out to save room.]"
SUMMARY = "[Earlier results were left out to save room. This is a summary of them.]\n"
SUMMARISE = (
    "An agent is running out of room. Summarise its tool results below, so that it can go on with its task without "
    "them. Keep every name, number and id that it may need. Reply with only the summary."
)


class Context(Spec):
    tokens: int = Field(ge=200, le=10**8)
    """Make room when the next call would read more than about this many. Leave some for the reply."""
    old_results: Literal["drop", "summarise"] = "drop"
    """What becomes of earlier tool results. A summary costs a model call."""
    keep_turns: int = Field(2, ge=1, le=100)
    """The results of this many latest turns are always sent."""

    def is_full(self, request: Request) -> bool:
        return input_tokens(request, BYTES_A_TOKEN) > self.tokens

    def make_room(self, place: Place, model: str, request: Request) -> Request | None:
        """None if nothing is old enough to go. All of it goes at once, which spoils the provider's cache least."""
        turns = [index for index, message in enumerate(request.messages) if isinstance(message, Reply)]
        recent = turns[-self.keep_turns] if len(turns) >= self.keep_turns else 0
        old = {
            index: message
            for index, message in enumerate(request.messages[:recent])
            if isinstance(message, ToolResult) and len(message.text) > len(LEFT_OUT)
        }
        if all(result.text.startswith(SUMMARY) for result in old.values()):
            return None
        texts = dict.fromkeys(old, LEFT_OUT)
        summary = self.old_results == "summarise" and self._summarise(place, model, request, list(old.values()))
        if summary:
            texts[max(old)] = SUMMARY + summary
        place.note("context", lambda: {"results": len(old), "old_results": "summarise" if summary else "drop"})
        messages: list[Message] = [
            old[index].model_copy(update={"text": texts[index]}) if index in old else message
            for index, message in enumerate(request.messages)
        ]
        return request.model_copy(update={"messages": messages})

    def _summarise(self, place: Place, model: str, request: Request, results: list[ToolResult]) -> str:
        """Empty if the reply is no summary. The agent is then told that the results are left out, and can ask again."""
        room = self.tokens * BYTES_A_TOKEN  # In characters, for this request must fit too.
        task = shorten(request.messages[0].text, room // 5)
        read = "\n\n".join(f"{result.call.name} {result.call.arguments}\n{result.text}" for result in results)
        prompt = Prompt(text=f"The task:\n{task}\n\nThe results:\n{shorten(read, room * 4 // 5)}")
        reply = call_model(place / "summary", model, Request(system=SUMMARISE, messages=[prompt]))
        return "" if reply.cut_off else reply.text.strip()
