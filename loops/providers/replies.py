"""What a model sent, as our `Reply`: whether it is an answer at all, what it says, and what must go back with it."""

import json
import re
from dataclasses import asdict
from typing import Any

from pydantic_ai import messages as wire

from loops.providers import repairs
from loops.providers.history import claim_id
from loops.providers.messages import Reply, Request, ToolCall, Usage
from rulings.text import storable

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
