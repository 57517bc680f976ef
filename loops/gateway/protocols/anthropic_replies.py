"""Reads and amends a reply of Anthropic's Messages API, whole or streamed."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from loops.gateway.protocols.base import Answer, Event, Json, Rejected, ReplyStream, Unreadable, Verdict, sent_text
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
        arguments = streamed if streamed or (cut_off and not given) else _dumps(given)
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
    return _answer(_blocks(body), body.get("stop_reason"), body.get("usage"))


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
    return {"type": "error", "error": {"type": kind, "message": str(why)}}


class MessageStream(ReplyStream):
    """Holds all from the first tool call on, since the index of each later block depends on the verdicts."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._held: list[tuple[Event, int | None]] = []
        """Each event with the index of its block, if it belongs to one."""
        self._usage: Json = {}
        self._stop_reason: object = None
        self._is_ending = False

    def feed(self, event: Event) -> Sequence[Event]:
        if self.ended or self.error or not event.data:
            return []
        data = _parsed(event)
        kind, index = data["type"], None
        event = Event(kind, event.data)  # Some clients go by the name and others by the type, so both must be there.
        match data:
            case {"type": "ping"}:
                return [event]
            case {"type": "error"}:
                said = data.get("error")
                self.error = str(said.get("message") or said) if isinstance(said, dict) else event.data
                return []
            case {"type": "message_start", "message": dict(message)} if not self.began:
                self.began = True
                if message.get("content"):
                    raise Unreadable("The stream's first event already has content.")
                self._count(message.get("usage"))
                self._usage.pop("output_tokens", None)  # Only the last events have the real count.
            case _ if not self.began:
                raise Unreadable(f"The stream begins with {kind[:60]!r}.")
            case {"type": "message_delta", "delta": dict(delta)} if "content" not in delta:
                self._is_ending = True
                self._stop_reason = delta.get("stop_reason") or self._stop_reason
                self._count(data.get("usage"))
            case {"type": "message_stop"}:
                self._is_ending = self.ended = True
            case {"index": int(place)} if not self._is_ending and not isinstance(place, bool):
                self._feed_block(index := place, data)
            case _ if kind.startswith(("message_", "content_block_")) or "index" in data:
                raise Unreadable(f"The event {kind[:60]!r} is out of order or lacks a field.")
        if self._held or self._is_ending or (index is not None and self._blocks[index].is_call):
            self._held.append((event, index))
            return []
        return [event]

    def _feed_block(self, index: int, data: Json) -> None:
        if data["type"] == "content_block_start" and index == len(self._blocks):
            self._blocks.append(Block.checked(data.get("content_block")))
            self._blocks[-1].is_open = True
            return
        if not 0 <= index < len(self._blocks) or not self._blocks[index].is_open:
            raise Unreadable(f"The stream has an event for block {index}, which is not open.")
        block = self._blocks[index]
        match data["type"], block.start["type"], data.get("delta"):
            case "content_block_stop", _, _ if not data.get("incomplete"):
                block.is_open = False
            case "content_block_delta", "text", {"type": "text_delta", "text": str(text)}:
                block.deltas.append(text)
            case "content_block_delta", "tool_use", {"type": "input_json_delta", "partial_json": str(text)}:
                block.deltas.append(text)
            case "content_block_delta", kind, dict(delta) if kind in PROVIDER_CALLS or not (
                block.is_call or "partial_json" in delta
            ):
                pass
            case _:
                raise Unreadable(f"The stream has an event that does not fit block {index}.")

    def _count(self, usage: object) -> None:
        """Take the counts so far. They are totals, so one that is missing or zero leaves the earlier one standing."""
        if isinstance(usage, dict):
            self._usage |= {name: count for name, count in usage.items() if count or self._usage.get(name) is None}

    def close(self) -> None:
        if self._stop_reason:
            self.feed(_event("message_stop"))

    @property
    def text(self) -> str:
        return "".join(block.text for block in self._blocks)

    def answer(self) -> Answer:
        return _answer(self._blocks, self._stop_reason, self._usage)

    def release(self, verdicts: Sequence[Verdict]) -> Sequence[Event]:
        change = Amendment(self._blocks, verdicts)
        order: list[int | None] = [place for place in range(len(self._blocks)) if place not in change.dropped]
        if change.note:
            order.insert(change.note_before - sum(place < change.note_before for place in change.dropped), None)
        return list(self._released(change, {old: new for new, old in enumerate(order)}))

    def _released(self, change: Amendment, indexes: dict[int | None, int]) -> Iterator[Event]:
        """Yield the held events, given the new index of each block that is sent. The note's old index is None."""
        note = change.note
        for event, old in self._held:
            if note and (old == change.note_before or event.name in ("message_delta", "message_stop")):
                yield from _whole_block(indexes[None], {"type": "text", "text": ""}, "text_delta", text=note)
                note = ""
            if old is None:
                yield _with_stop_reason(event, change) if event.name == "message_delta" else event
            elif old in change.dropped:
                continue
            elif old not in change.edits:
                yield event if indexes[old] == old else _event(event.name, **_parsed(event) | {"index": indexes[old]})
            elif event.name == "content_block_start":
                start, arguments = self._blocks[old].start | {"input": {}}, _dumps(change.edits[old])
                yield from _whole_block(indexes[old], start, "input_json_delta", partial_json=arguments)

    def keep_alive(self) -> bytes:
        return _event("ping").encode()

    def break_off(self, why: Rejected) -> Sequence[Event]:
        return [_event("error", **error(why))]


def _blocks(body: Json) -> list[Block]:
    match body:
        case {"content": list(content)}:
            return [Block.checked(block) for block in content]
    raise Unreadable("The reply has no list of content.")


def _answer(blocks: Sequence[Block], stop_reason: object, usage: object) -> Answer:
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


def _parsed(event: Event) -> Json:
    try:
        data = from_json(event.data)
    except ValueError:
        raise Unreadable("An event of the stream is not JSON.") from None
    if not isinstance(data, dict) or not isinstance(kind := data.get("type"), str) or not kind.isprintable():
        raise Unreadable("An event of the stream has no type.")
    if event.name not in ("", kind):
        raise Unreadable("An event's name differs from its type.")
    return data


def _with_stop_reason(event: Event, change: Amendment) -> Event:
    data = _parsed(event)
    delta = change.stopped(data["delta"])
    return event if delta == data["delta"] else _event(event.name, **data | {"delta": delta})


def _whole_block(index: int, start: Json, kind: str, **delta: str) -> Iterator[Event]:
    yield _event("content_block_start", index=index, content_block=start)
    yield _event("content_block_delta", index=index, delta={"type": kind, **delta})
    yield _event("content_block_stop", index=index)


def _event(kind: str, /, **fields: object) -> Event:
    return Event(kind, json.dumps({"type": kind, **fields}))


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
