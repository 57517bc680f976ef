"""Passes on a streamed reply of Anthropic's Messages API, and turns a stream into a whole reply or back."""

import json
from collections.abc import Iterator, Sequence

from pydantic_core import from_json

from loops.gateway.protocols.anthropic_replies import PROVIDER_CALLS, Amendment, Block, answer_of, compact_json, error
from loops.gateway.protocols.base import Answer, Event, Json, Rejected, ReplyStream, Unreadable, Verdict

WORDS = ("text", "thinking")
"""The types of block whose words are in a field of the same name."""
STREAMED_FIELDS = (*WORDS, "signature")
MOST_PINGS = 12
"""So many keep a whole reply waiting, which is a minute. Claude Code gives up after ten minutes of pings alone."""
WAITED = "[Loopcourt] This reply had to wait before it could go on."


class MessageStream(ReplyStream):
    """Holds all from the first tool call on, since the index of each later block depends on the verdicts.

    The words before the call go out, but their block is left open. Claude Code takes a closed block for a partial
    reply, so if the wait were cut short it would send a new request, and not the one whose reply is stored.
    """

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._held: list[tuple[Event, int | None]] = []
        """Each event with the index of its block, if it belongs to one."""
        self._usage: Json = {}
        self._stop_reason: object = None
        self._has_call = self._is_ending = False
        self._pings = 0
        self._note_begun_at: int | None = None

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
                self._usage = _latest({}, message.get("usage"))
                self._usage.pop("output_tokens", None)  # Only the last events have the real count.
            case _ if not self.began:
                raise Unreadable(f"The stream begins with {kind[:60]!r}.")
            case {"type": "message_delta", "delta": dict(delta)} if "content" not in delta:
                self._is_ending = True
                self._stop_reason = delta.get("stop_reason") or self._stop_reason
                self._usage = _latest(self._usage, data.get("usage"))
            case {"type": "message_stop"}:
                self._is_ending = self.ended = True
            case {"index": int(place)} if not self._is_ending and not isinstance(place, bool):
                self._feed_block(index := place, data)
            case _ if kind.startswith(("message_", "content_block_")) or "index" in data:
                raise Unreadable(f"The event {kind[:60]!r} is out of order or lacks a field.")
        self._held.append((event, index))
        ends_words = kind == "content_block_stop" and index is not None and self._blocks[index].start["type"] in WORDS
        if self._has_call or self._is_ending or ends_words:
            return []
        passed, self._held = self._held, []
        return [event for event, _ in passed]

    def _feed_block(self, index: int, data: Json) -> None:
        if data["type"] == "content_block_start" and index == len(self._blocks):
            self._blocks.append(Block.checked(data.get("content_block")))
            self._blocks[-1].is_open = True
            self._has_call |= self._blocks[-1].is_call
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
                block.is_call or delta.get("type") in ("text_delta", "input_json_delta")
            ):
                pass
            case _:
                raise Unreadable(f"The stream has an event that does not fit block {index}.")

    def close(self) -> None:
        if self._stop_reason:
            self.feed(_event("message_stop"))

    @property
    def text(self) -> str:
        return "".join(block.text for block in self._blocks)

    def answer(self) -> Answer:
        return answer_of(self._blocks, self._stop_reason, self._usage)

    def release(self, verdicts: Sequence[Verdict]) -> Sequence[Event]:
        change = Amendment(self._blocks, verdicts)
        if self._note_begun_at is not None:  # Anthropic would refuse an empty block when the reply is sent back.
            change.note, change.note_before = change.note or WAITED, self._note_begun_at
        order: list[int | None] = [place for place in range(len(self._blocks)) if place not in change.dropped]
        if change.note:
            order.insert(change.note_before - sum(place < change.note_before for place in change.dropped), None)
        return list(self._released(change, {old: new for new, old in enumerate(order)}))

    def _released(self, change: Amendment, indexes: dict[int | None, int]) -> Iterator[Event]:
        """Yield the held events, given the new index of each block that is sent. The note's old index is None."""
        note = change.note
        for event, old in self._held:
            if note and (old == change.note_before or event.name in ("message_delta", "message_stop")):
                start, *rest = _block_events(indexes[None], {"type": "text", "text": note})
                yield from [start, *rest] if self._note_begun_at is None else rest
                note = ""
            if old is None:
                yield _with_stop_reason(event, change) if event.name == "message_delta" else event
            elif old in change.dropped:
                continue
            elif old not in change.edits:
                yield event if indexes[old] == old else _event(event.name, **_parsed(event) | {"index": indexes[old]})
            elif event.name == "content_block_start":
                yield from _block_events(indexes[old], self._blocks[old].start | {"input": change.edits[old]})

    def keep_alive(self) -> bytes:
        """Add nothing to the block that was left open. If there is none, a long wait opens the block of the notes."""
        self._pings += self.ended
        match self._held:
            case [(Event("content_block_stop"), int(index)), *_]:
                return _empty_delta(index, self._blocks[index].start["type"])
            case _ if self._note_begun_at is not None:
                return _empty_delta(self._note_begun_at, "text")
            case [(Event("content_block_start"), int(index)), *_] if self._pings > MOST_PINGS and not self.text:
                self._note_begun_at = index
                return next(_block_events(index, {"type": "text", "text": ""})).encode()
        return _event("ping").encode()

    def break_off(self, why: Rejected) -> Sequence[Event]:
        return [_event("error", **error(why))]


def as_whole(events: Sequence[Event]) -> Json:
    message: Json = {}
    blocks: list[Json] = []
    deltas: dict[int, list[Json]] = {}
    for data in map(_parsed, events):
        match data:
            case {"type": "message_start"}:
                message = data["message"]
            case {"type": "content_block_start"}:
                blocks.append(data["content_block"])
            case {"type": "content_block_delta"}:
                deltas.setdefault(data["index"], []).append(data["delta"])
            case {"type": "message_delta", "delta": delta, **beside}:
                usage = _latest(message.get("usage"), beside.get("usage"))
                message |= _latest(beside, delta) | {"usage": usage}
    return message | {"content": [_filled(block, deltas.get(index, [])) for index, block in enumerate(blocks)]}


def _filled(block: Json, deltas: list[Json]) -> Json:
    def joined(kind: str, name: str) -> str:
        return "".join(str(delta.get(name, "")) for delta in deltas if delta.get("type") == f"{kind}_delta")

    filled = block | {
        name: f"{block.get(name) or ''}{more}" for name in STREAMED_FIELDS if (more := joined(name, name))
    }
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        filled["citations"] = citations
    if written := joined("input_json", "partial_json"):
        try:
            filled["input"] = from_json(written)
        except ValueError:
            filled["input"] = written  # The relay refuses such a call, as it did in the stream.
    return filled


def as_events(body: Json) -> Iterator[Event]:
    ending = {name: body[name] for name in ("stop_reason", "stop_sequence", "stop_details") if name in body}
    yield _event("message_start", message=body | dict.fromkeys(ending) | {"content": []})
    for index, block in enumerate(body["content"]):
        yield from _block_events(index, block)
    yield _event("message_delta", delta=ending, usage=body.get("usage"))
    yield _event("message_stop")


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


def _block_events(index: int, block: Json) -> Iterator[Event]:
    """Yield the events of a whole block. Clients take its words and arguments only from deltas."""
    streamed = [name for name in STREAMED_FIELDS if name in block and block["type"] in WORDS]
    start = block | dict.fromkeys(streamed, "")
    deltas = [{"type": f"{name}_delta", name: block[name]} for name in streamed]
    if "input" in block:
        start["input"] = {}
        deltas.append({"type": "input_json_delta", "partial_json": compact_json(block["input"])})
    yield _event("content_block_start", index=index, content_block=start)
    yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
    yield _event("content_block_stop", index=index)


def _empty_delta(index: int, kind: str) -> bytes:
    return _event("content_block_delta", index=index, delta={"type": f"{kind}_delta", kind: ""}).encode()


def _latest(earlier: object, later: object) -> Json:
    """Merge two reports of a reply's totals. A figure that is missing or zero leaves the earlier one standing."""
    known = earlier if isinstance(earlier, dict) else {}
    if not isinstance(later, dict):
        return known
    return known | {name: value for name, value in later.items() if value or known.get(name) is None}


def _event(kind: str, /, **fields: object) -> Event:
    return Event(kind, json.dumps({"type": kind, **fields}))
