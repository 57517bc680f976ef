"""What a model sent, as our `Reply`: whether it is an answer at all, what it says, and what must go back with it."""

import json
import re
from dataclasses import asdict
from itertools import count
from typing import Any

from pydantic_ai import messages as wire
from pydantic_core import from_json

from loops.providers import repairs
from loops.providers.dialects import Dialect
from loops.providers.messages import Prompt, Reply, Request, ToolCall, Usage
from rulings.base.text import storable

# MERGED history: Our messages as pydantic-ai's. Whatever a model once wrote, the history must be one that servers
# accept.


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


# MERGED replies: What a model sent, as our `Reply`: whether it is an answer at all, what it says, and what must go
# back with it.


# Every server has its own words for why a reply ended. Any word that is not here means that the model had finished.
WITHHELD = re.compile(
    r"content.filter|safety|recitation|blocklist|prohibited|spii|refusal|guardrail|sensitive|policy|invalid_prompt"
    r"|schema_enforcement|malformed|unexpected_tool|too_many_tool|\blanguage\b",
    re.IGNORECASE,
)
BROKEN_OFF = re.compile(
    r"error|abort|cancel|fail|timeout|interrupt|insufficient_system_resource|rate_limit|in_progress|queued"
    r"|pause_turn|steered|\bother\b",
    re.IGNORECASE,
)
CUT_OFF = re.compile(r"length|max_\w*(tokens|messages)|context_window|deadline|repetition|incomplete", re.IGNORECASE)

UNREADABLE_CALL = "It holds a tool call that could not be read."


class BrokenOff(Exception):
    """The provider failed part of the way through its reply."""

    def __init__(self, finish: str, usage: Usage | None, *, began: bool) -> None:
        super().__init__(finish)
        self.usage = usage
        self.began = began


def from_wire(response: wire.ModelResponse, request: Request, source: str) -> Reply:
    details, usage = response.provider_details or {}, _usage(response)
    finish = str(details.get("finish_reason") or "")
    if why := details.get("refusal") or (WITHHELD.search(finish) and finish):
        return Reply(trouble=storable(f"The provider withheld it: {str(why)[:500].rstrip('.')}."), usage=usage)
    if BROKEN_OFF.search(finish):
        raise BrokenOff(finish, usage, began=bool(response.text or response.tool_calls))

    cut_off = bool(CUT_OFF.search(finish))
    offers, given = request.offers, request.given
    text, trouble = repairs.without_thinking(_answer(response), given), ""
    asked = [(part.tool_call_id, part.tool_name, _written(part.args)) for part in response.tool_calls]
    as_it_came = True
    if cut_off and response.parts and isinstance(getattr(response.parts[-1], "args", None), dict):
        asked[-1] = (*asked[-1][:2], "")  # Anthropic closes the object where it was cut, which makes it look whole.
    if offers and not asked and not cut_off:
        try:
            text, found = repairs.calls_in_text(text, offers, given)
        except ValueError:
            text, trouble, found = "", UNREADABLE_CALL, []
        asked, as_it_came = [("", name, arguments) for name, arguments in found], not found

    taken: set[str] = set()
    calls = []
    for id, name, arguments in asked:
        if not cut_off:
            name, arguments = repairs.mend_call(name, arguments, offers)
        calls.append(
            ToolCall(id=claim_id(storable(id or ""), taken), name=storable(name), arguments=storable(arguments))
        )
    parts = _to_keep(response, text, calls, as_it_came)
    return Reply(
        text=storable(text),
        calls=calls,
        cut_off=cut_off,
        trouble=trouble,
        usage=usage,
        parts=parts,
        source=source if parts else "",
    )


def _usage(response: wire.ModelResponse) -> Usage | None:
    counts = response.usage
    usage = Usage(
        input=counts.input_tokens,
        cached=counts.cache_read_tokens,
        cache_write=counts.cache_write_tokens,
        output=counts.output_tokens,
    ).sane()
    return usage if usage.total else None  # No real call is free of tokens: zeros mean "not counted".


def _answer(response: wire.ModelResponse) -> str:
    """The reply's words. What Responses marks as commentary is no answer, though it may go with a call."""

    def is_commentary(part: wire.ModelResponsePart) -> bool:
        return isinstance(part, wire.TextPart) and (part.provider_details or {}).get("phase") == "commentary"

    parts = [part for part in response.parts if response.tool_calls or not is_commentary(part)]
    return wire.ModelResponse(parts).text or ""


def _written(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)


def _to_keep(response: wire.ModelResponse, text: str, calls: list[ToolCall], as_it_came: bool) -> list[dict[str, Any]]:
    """The reply's parts in order, or none if its text and calls say it all. Nothing is stored twice."""
    kept: list[dict[str, Any]] = []
    for part in response.parts:
        if isinstance(part, wire.ThinkingPart | wire.TextPart | wire.ToolCallPart):
            fields = asdict(part)
            marks = {name: fields[name] for name in ("id", "signature", "provider_details") if fields.get(name)}
            if isinstance(part, wire.ThinkingPart) or (isinstance(part, wire.TextPart) and part.content != text):
                marks["content"] = part.content
            if as_it_came or isinstance(part, wire.ThinkingPart):
                kept.append({"kind": part.part_kind, **marks})
    if not as_it_came:
        kept += [{"kind": "text"}, *({"kind": "tool-call"} for _ in calls)]
    is_plain = all(len(part) == 1 for part in kept) and all(part["kind"] != "text" for part in kept[1:])
    return [] if is_plain else json.loads(storable(json.dumps(kept, ensure_ascii=False)))


# MERGED truncation: Noticing that a server read only part of the prompt. Ollama cuts what does not fit, and answers
# as if all were well.
# It drops the oldest messages, the task among them. What is still too long it cuts to its context window, or to half.


# Tokenizers first split a text into pieces like these, and never join two, so there are at least this many tokens.
PIECE = re.compile(r"[^\w\n]?[\u2e80-\ud7af]{1,4}|[^\w\n]?_?[^\W\d_]{1,24}|\d{1,3}|[^\w\s]+")
MARGIN = 0.9  # For the few tokenizers that do join pieces.
WINDOWS = [2**power for power in range(10, 19)]


def fewest_tokens(request: Request) -> int:
    """Earlier replies and tools are left out, since some chat templates leave them out."""
    return int(MARGIN * sum(1 for _ in PIECE.finditer(request.given)))


def counted_too_few(request: Request, counted: int, *, is_ollama: bool) -> bool:
    """Other servers may merely miscount, so they are doubted only when the count is the size of a context window."""
    is_a_window = any(-1 <= counted - window <= 8 for window in WINDOWS)
    return (is_ollama or is_a_window) and 0 < counted < fewest_tokens(request)


def is_round(counted: int) -> bool:
    """Whether a count could be a context window that somebody chose, or half of one, give or take a few tokens."""
    return counted >= WINDOWS[0] - 1 and any((counted + 1) % step <= 9 for step in (500, 512))


def lengthened(request: Request) -> Request:
    """The request with a few more tokens. A server that counts no more for it is cutting."""
    *earlier, last = request.messages
    return request.model_copy(update={"messages": [*earlier, last.model_copy(update={"text": f"{last.text} a b c"})]})


def lacks_the_task(request: Request, rendered: str) -> bool:
    """Whether the first message is missing from the prompt that the server made of the conversation."""
    opening = request.messages[0].text.strip().partition("\n")[0][:200].strip()
    return opening not in rendered
