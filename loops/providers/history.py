"""Our messages as pydantic-ai's. Whatever a model once wrote, the history must be one that servers accept."""

import json
import re
from itertools import count
from typing import Any

from pydantic_ai import messages as wire
from pydantic_core import from_json

from loops.providers.dialects import Dialect
from loops.providers.messages import Prompt, Reply, Request, ToolCall
from rulings.text import storable

NOT_PLAIN = re.compile(r"[^a-zA-Z0-9_-]")
BLANK = "(empty)"  # Anthropic refuses blank text, and many chat templates refuse a missing turn.
# What Gemini documents for a call that it did not make itself.
UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def to_wire(request: Request, provider: str, dialect: Dialect, source: str) -> list[wire.ModelMessage]:
    """A reply that came from `source` goes back as it came. Any other goes as plain text and calls."""
    history: list[wire.ModelMessage] = []
    asking: list[wire.ModelRequestPart] = []
    if request.system.strip():
        asking.append(wire.SystemPromptPart(storable(request.system)))
    taken: set[str] = set()
    sent_as: dict[str, str] = {}
    for message in request.messages:
        if isinstance(message, Reply):
            # Anthropic wants ids to be unique across the whole conversation, which some models do not manage.
            sent_as = {call.id: claim_id(_acceptable_id(call.id, dialect), taken) for call in message.calls}
            parts = _parts(message, _layout(message, provider, dialect, source), provider, sent_as)
            history += [wire.ModelRequest(asking), wire.ModelResponse(parts, provider_name=provider)]
            asking = []
        elif isinstance(message, Prompt):
            asking.append(wire.UserPromptPart(_words(message.text)))
        else:
            asking.append(
                wire.ToolReturnPart(
                    plain_name(message.call.name),
                    _words(message.text),
                    sent_as[message.call.id],
                    outcome="failed" if message.is_error else "success",
                )
            )
    return [message for message in [*history, wire.ModelRequest(asking)] if message.parts]


def plain_name(name: str) -> str:
    """Servers check tool names in the history too, and a model can invent any."""
    return NOT_PLAIN.sub("_", name)[:64] or "unnamed"


def claim_id(wanted: str, taken: set[str]) -> str:
    """The id that a call asks for, or a new one if that is empty or taken."""
    if not wanted or wanted in taken:
        # Nine letters and digits, the only form that Mistral accepts.
        wanted = next(id for number in count(len(taken)) if (id := f"call{number:05}") not in taken)
    taken.add(wanted)
    return wanted


def _acceptable_id(id: str, dialect: Dialect) -> str:
    """Kimi writes ids such as `functions.find:0`, and loses its way if they come back changed."""
    return id if dialect.protocol == "chat_completions" else NOT_PLAIN.sub("_", id)[:64]


def _words(text: str) -> str:
    return storable(text) if text.strip() else BLANK


def _layout(reply: Reply, provider: str, dialect: Dialect, source: str) -> list[dict[str, Any]]:
    """The parts to send, in the form of `Reply.parts`."""
    if dialect.replay and reply.parts and reply.source == source:
        # Responses refuses reasoning that leads to nothing, as when the output limit cut it short.
        ends_in_thought = dialect.protocol == "responses" and reply.parts[-1]["kind"] == "thinking"
        if not ends_in_thought:
            return reply.parts
    reasoning = [part for part in reply.reasoning if dialect.replay and part.get("provider_name") == provider]
    signed = {part["call"]: part["details"] for part in reasoning if "call" in part}
    if dialect.insists_on == "reasoning_content" and not reasoning:
        reasoning = [{"content": "", "provider_details": {"message": {"reasoning_content": ""}}}]
    elif dialect.insists_on == "thought_signature" and reply.calls:
        signed.setdefault(reply.calls[0].id, UNSIGNED)
    return [
        *({"kind": "thinking", **part} for part in reasoning if "call" not in part),
        {"kind": "text"},
        *({"kind": "tool-call", "provider_details": signed.get(call.id)} for call in reply.calls),
    ]


def _parts(
    reply: Reply, layout: list[dict[str, Any]], provider: str, sent_as: dict[str, str]
) -> list[wire.ModelResponsePart]:
    parts: list[wire.ModelResponsePart] = []
    calls = iter(reply.calls)
    for part in layout:
        marks: dict[str, Any] = {name: part.get(name) for name in ("id", "provider_details")}
        marks["provider_name"] = provider
        if part["kind"] == "thinking":
            parts.append(wire.ThinkingPart(part["content"], signature=part.get("signature"), **marks))
        elif part["kind"] == "tool-call":
            call = next(calls)
            parts.append(wire.ToolCallPart(plain_name(call.name), _arguments(call), sent_as[call.id], **marks))
        elif (text := part.get("content", reply.text)).strip():
            parts.append(wire.TextPart(storable(text), **marks))
    if all(isinstance(part, wire.ThinkingPart) for part in parts):
        parts.append(wire.TextPart(BLANK))
    return parts


def _arguments(call: ToolCall) -> str:
    """Always an object in strict JSON: llama.cpp answers 500 to anything else in the history."""
    written = storable(call.arguments)
    try:
        value = from_json(written)
        json.dumps(value, allow_nan=False)
    except ValueError:
        value = None
    return written if isinstance(value, dict) else json.dumps({"INVALID_JSON": written})
