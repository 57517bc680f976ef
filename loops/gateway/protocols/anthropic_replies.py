"""Reads and amends a reply of Anthropic's Messages API."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loops.gateway.protocols.base import Answer, Json, Rejected, Unreadable, Verdict, sent_text
from loops.providers.messages import Reply, ToolCall, Usage

ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
NO_THREADS = "thread_unsupported_request"
"""At this code Anthropic's tool runner, which asks for a thread by default, sends its whole history instead."""
PROVIDER_CALLS = ("server_tool_use", "mcp_tool_use")


@dataclass
class Block:
    """A block of a reply's content."""

    start: Json
    """The block as a stream begins it, or the whole of it if the reply is not streamed."""
    deltas: list[str] = field(default_factory=list)
    """The text or the arguments that were streamed after that."""
    is_open: bool = False

    @classmethod
    def checked(cls, start: object) -> "Block":
        match start:
            case dict({"type": "text", "text": str()} | {"type": "tool_use", "id": str(), "name": str()}):
                return cls(start)
            case dict({"type": str(kind)}) if kind in PROVIDER_CALLS or not (kind == "text" or "tool_use" in kind):
                return cls(start)
        raise Unreadable("A block of the reply lacks a field, or is an unknown kind of tool call.")

    @property
    def is_call(self) -> bool:
        return bool(self.start["type"] == "tool_use")

    @property
    def text(self) -> str:
        return "".join([self.start["text"], *self.deltas]) if self.start["type"] == "text" else ""

    def call(self, cut_off: bool) -> ToolCall:
        given, streamed = self.start.get("input", {}), "".join(self.deltas)
        if streamed and given:
            raise Unreadable("A tool call has its arguments twice, and clients differ on which to use.")
        arguments = streamed if streamed or (cut_off and not given) else compact_json(given)
        return ToolCall(id=self.start["id"], name=self.start["name"], arguments=arguments)


class Amendment:
    """What the verdicts change in a reply, by the place of each block."""

    def __init__(self, blocks: Sequence[Block], verdicts: Sequence[Verdict]) -> None:
        calls = dict(zip((place for place, block in enumerate(blocks) if block.is_call), verdicts, strict=True))
        self.dropped = {place for place, verdict in calls.items() if not verdict.send}
        self.edits = {place: each.arguments for place, each in calls.items() if each.arguments is not None}
        self.leaves_no_call = bool(calls) and len(self.dropped) == len(calls)

        last_text = max((place for place, block in enumerate(blocks) if block.text), default=-1)
        notes = sent_text("", verdicts)
        self.note = f"\n\n{notes}" if notes and last_text >= 0 else notes
        # When the reply is sent back, Anthropic wants the calls directly before their results.
        self.note_before = next((at for at in calls if at > last_text and at not in self.dropped), len(blocks))

    def stopped(self, ending: Json) -> Json:
        """Return a message, or its last delta, with the reason to stop that is right for the calls that are left."""
        if self.leaves_no_call and ending.get("stop_reason") == "tool_use":
            return ending | {"stop_reason": "end_turn"}
        return ending


def read(body: Json) -> Answer:
    return answer_of(_blocks(body), body.get("stop_reason"), body.get("usage"))


def amend(body: Json, verdicts: Sequence[Verdict]) -> Json:
    change = Amendment(_blocks(body), verdicts)
    content = [
        block | {"input": change.edits[place]} if place in change.edits else block
        for place, block in enumerate(body["content"])
        if place not in change.dropped
    ]
    if change.note:
        place = change.note_before - sum(dropped < change.note_before for dropped in change.dropped)
        content.insert(place, {"type": "text", "text": change.note})
    return change.stopped(body) | {"content": content}


def error(why: Rejected) -> Json:
    kind = ERROR_TYPES.get(why.status, "api_error" if why.status >= 500 else "invalid_request_error")
    details = {"details": {"error_code": NO_THREADS}} if why.code == NO_THREADS else {}
    return {"type": "error", "error": {"type": kind, "message": str(why), **details}}


def _blocks(body: Json) -> list[Block]:
    match body:
        case {"content": list(content)}:
            return [Block.checked(block) for block in content]
    raise Unreadable("The reply has no list of content.")


def answer_of(blocks: Sequence[Block], stop_reason: object, usage: object) -> Answer:
    cut_off = stop_reason in ("max_tokens", "model_context_window_exceeded")
    calls = [block.call(block.is_open or (cut_off and block is blocks[-1])) for block in blocks if block.is_call]
    if len({call.id for call in calls}) < len(calls):
        raise Unreadable("Two tool calls of the reply have the same id.")
    counts = usage if isinstance(usage, dict) else {}
    reply = Reply(
        text="".join(block.text for block in blocks),
        calls=calls,
        cut_off=cut_off,
        trouble="The model declined to answer." if stop_reason == "refusal" else "",
        usage=_usage(counts),
    )
    return Answer(reply, _provider_tool_uses(blocks, counts))


def _usage(counts: Json) -> Usage | None:
    """Return the usage, or None unless all of it is known."""
    by_lifetime, rounds = counts.get("cache_creation") or {}, counts.get("iterations") or []
    if not isinstance(by_lifetime, dict) or not isinstance(rounds, list):
        return None
    if any(not isinstance(each, dict) or each.get("type") != "message" for each in rounds):
        return None  # The totals leave out rounds of any other kind.
    figures: list[Any] = [
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        counts.get("cache_read_input_tokens") or 0,
        counts.get("cache_creation_input_tokens") or 0,
        by_lifetime.get("ephemeral_1h_input_tokens") or 0,
    ]
    if not all(type(figure) is int and 0 <= figure < 10**8 for figure in figures):
        return None
    plain, output, cached, written, for_long = figures
    if not (whole := plain + cached + written):
        return None  # Every request has input, so these zeros stand for counts that the server does not keep.
    return Usage(input=whole, cached=cached, cache_write=written, long_cache_write=for_long, output=output)


def _provider_tool_uses(blocks: Sequence[Block], counts: Json) -> dict[str, int]:
    """Return the provider's own count for each tool that it bills by use, and the number of calls for the others."""
    uses: Counter[str] = Counter()
    for block in blocks:
        match block.start:
            case {"type": "mcp_tool_use"}:
                uses["mcp"] += 1
            case {"type": "server_tool_use", "name": str(name)}:
                uses[next((family for family in ("code_execution", "tool_search") if family in name), name)] += 1
    if isinstance(billed := counts.get("server_tool_use"), dict):
        for name, count in billed.items():
            if type(count) is int:
                uses[name.removesuffix("_requests")] = count
    return dict(+uses)


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
