"""OpenAI's Responses API, which Codex and the Agents SDK speak."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from loops.gateway.protocols import response_items as items
from loops.gateway.protocols.base import (
    MOST_PROVIDER_TOOL_USES,
    Answer,
    Declined,
    Event,
    Json,
    Message,
    Rejected,
    ReplyStream,
    Unreadable,
    Verdict,
)
from loops.gateway.protocols.openai_common import (
    OUTPUT_LIMITS,
    Malformed,
    OpenAIProtocol,
    Reading,
    as_event,
    as_text,
    error_in,
    error_object,
    event_data,
    field,
    objects,
    reading_a_reply,
    reply,
    without,
)
from loops.gateway.protocols.pieces import Attachment
from loops.providers.endings import read_openai_usage
from loops.providers.spec import ModelSpec

BUILT_IN_TOOL_TOKENS = 5_000
"""An allowance for one of OpenAI's own tools, whose definition the model reads though it is not in the request."""
STREAMED_FIELDS = {
    "function_call": ("response.function_call_arguments", "arguments"),
    "custom_tool_call": ("response.custom_tool_call_input", "input"),
    "output_text": ("response.output_text", "text"),
    "refusal": ("response.refusal", "refusal"),
    "summary_text": ("response.reasoning_summary_text", "text"),
}
"""For each item or part that has deltas, how the names of its events begin, and the field that they fill."""
PARTS = {"message": ("content", "response.content_part"), "reasoning": ("summary", "response.reasoning_summary_part")}
"""For each item that has parts, the field that holds them, and how the names of their events begin."""
CALL_EVENTS = ("response.function_call", "response.custom_tool_call")


class Responses(OpenAIProtocol):
    path = "/responses"
    counting_path = "/responses/input_tokens"
    conversation_field = "input"

    def read_messages(self, body: Json, reading: Reading) -> list[Message]:
        instructions = field(body, "instructions", str)
        messages = [Message("system", instructions)] if instructions else []
        for is_assistants, group in items.turns(_input(body)):
            if is_assistants:
                messages.append(items.read_turn(group, reading))
                continue
            if message := items.read_item(group[0], reading):
                messages.append(message)
            reading.add_piece(group[0])
        if built_in := [tool for tool in _tools(body) if "name" not in tool]:
            reading.attachments += [Attachment(BUILT_IN_TOOL_TOKENS)] * len(built_in)
            reading.add_piece([tool.get("type") for tool in built_in])
        if field(body, "max_tool_calls", int) < 0:
            raise Malformed("`max_tool_calls` cannot be negative.")
        return messages

    def provider_tools(self, body: Json) -> set[str]:
        return set(items.provider_tools(_tools(body)))

    def for_provider(self, body: Json, model: ModelSpec, output_tokens: int, advice: str) -> Json:
        sent = without(body, *OUTPUT_LIMITS) | {"model": model.model_name, "max_output_tokens": output_tokens}
        if self.provider_tools(body):
            asked = body.get("max_tool_calls")
            sent["max_tool_calls"] = MOST_PROVIDER_TOOL_USES if asked is None else min(asked, MOST_PROVIDER_TOOL_USES)
        listed = isinstance(body.get("input"), list)
        if listed:
            sent["input"] = items.untied(body["input"])
        if advice and listed and not body.get("instructions"):
            # Codex puts its tools and instructions at the head of the input, and the advice must follow them.
            roles = (item.get("role") for item in sent["input"])
            place = next(
                (at for at, role in enumerate(roles) if role not in ("system", "developer")), len(sent["input"])
            )
            content = [{"type": "input_text", "text": advice}]
            sent["input"].insert(place, {"type": "message", "role": "developer", "content": content})
        elif advice:
            sent["instructions"] = "\n\n".join(filter(None, [body.get("instructions"), advice]))
        return sent

    def read_reply(self, body: Json) -> Answer:
        with reading_a_reply():
            if (error := error_in(body)) and not (body.get("output") or read_openai_usage(body.get("usage"))):
                raise Declined(error)
            if not {"output", "status"} & body.keys():
                raise Unreadable("The reply has no output.")
            return _answer(body, items.with_call_ids(objects(body, "output"), body))

    def amend(self, body: Json, verdicts: Sequence[Verdict]) -> Json:
        if not verdicts:
            return body
        return body | {"output": items.amended(items.with_call_ids(body["output"], body), verdicts)}

    def as_first_sent(self, body: Json) -> Json | None:
        kept = _kept_of_a_broken_reply(body)
        return body | {"input": body["input"][: -len(kept)]} if kept else None

    def stream(self, body: Json) -> ReplyStream:
        return ResponseStream(already_has=[item["id"] for item in _kept_of_a_broken_reply(body)])


class ResponseStream(ReplyStream):
    """Passes the items that begin before the first call. The place of any later one depends on the verdicts.

    No event of a call is ever passed on. They are all written anew from the item that was judged.
    """

    def __init__(self, already_has: Collection[str] = ()) -> None:
        self._already_has = already_has
        """The ids of the items that the client has kept, which it would put in its history twice."""
        self._response: Json = {}
        self._ending: Json = {}
        self._deltas: list[str] = []
        self._passed: dict[object, str] = {}
        """The type of each item that the client has seen, by its place."""
        self._done: dict[object, Json] = {}
        self._holding = False
        self._next_number = 0
        self._error: Json = {}

    def feed(self, event: Event) -> Sequence[Event]:
        if self.ended or self.error or event.data.strip() in ("", "[DONE]"):
            return []
        with reading_a_reply():
            return self._take({"type": event.name} | event_data(event))

    def _take(self, data: Json) -> list[Event]:
        kind, response = field(data, "type", str), field(data, "response", dict)
        if not kind.isprintable():
            raise Unreadable("An event's type has a control character.")
        if error := error_in(response) or error_in(data) or (kind == "response.failed" and {"message": kind}):
            self._error, self.error = error, error["message"]
            return []
        self.began |= kind.startswith("response.")
        if kind in ("response.completed", "response.incomplete"):
            self._ending, self.ended = data, True
            return []
        if response:
            self._response = {name: response[name] for name in ("id", "created_at", "model") if name in response}
            if any(map(items.is_call, objects(response, "output"))):
                data = data | {"response": response | {"output": []}}
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._deltas.append(field(data, "delta", str))
        if not self._may_pass(kind, data):
            return []
        if self._holding and "sequence_number" in data:
            data = data | {"sequence_number": self._next_number}
        self._next_number = max(self._next_number, field(data, "sequence_number", int)) + 1
        return [as_event(data, kind)]

    def _may_pass(self, kind: str, data: Json) -> bool:
        item = field(data, "item", dict)
        id = field(item, "id", str) or field(data, "item_id", str)
        place = field(data, "output_index", int) if "output_index" in data else id
        if item and kind == "response.output_item.done":
            self._done[place, id, field(item, "call_id", str)] = item
        if kind.startswith(CALL_EVENTS) or items.is_call(item):
            self._holding = True
            return False
        if item and not self._holding:
            self._passed[place] = field(item, "type", str)
        if id in self._already_has:
            return False
        is_of_an_item = bool(item) or place != "" or "delta" in data
        return not (self._holding and is_of_an_item) or place in self._passed

    @property
    def text(self) -> str:
        return "".join(self._deltas)

    def _output(self) -> list[Json]:
        """Return the reply's items. Some servers have them only in the last event, and some only in the others."""
        final, done = objects(self._ending.get("response") or {}, "output"), list(self._done.values())
        lacks_calls = any(map(items.is_call, done)) and not any(map(items.is_call, final))
        return items.with_call_ids(done if lacks_calls or not final else final, self._response)

    def answer(self) -> Answer:
        with reading_a_reply():
            return _answer(field(self._ending, "response", dict), self._output())

    def release(self, verdicts: Sequence[Verdict]) -> Sequence[Event]:
        seen, unseen, passed = list[Json](), list[Json](), Counter(self._passed.values())
        for item in items.amended(self._output(), verdicts):
            kind = field(item, "type", str)  # Some servers give the items new ids in the last event.
            is_seen = passed[kind] > 0 and not items.is_call(item) and not items.is_note(item)
            passed[kind] -= is_seen
            (seen if is_seen else unseen).append(item)
        events = [each for at, item in enumerate(unseen, len(self._passed)) for each in _item_events(item, at)]
        ending = self._ending | {"response": field(self._ending, "response", dict) | {"output": [*seen, *unseen]}}
        return self._numbered([*events, ending])

    def _numbered(self, events: Sequence[Json]) -> list[Event]:
        numbered = enumerate(events, self._next_number)
        return [as_event(data | {"sequence_number": number}, data["type"]) for number, data in numbered]

    def keep_alive(self) -> bytes:
        # Only an event resets Codex's idle timer, but the SDK takes none before `response.created`.
        return as_event({"type": "keepalive"}, "keepalive").encode() if self.began else b": keep-alive\n\n"

    def break_off(self, why: Rejected) -> Sequence[Event]:
        # Codex shows the message of an `invalid_prompt` and stops. It tries again after a code that it does not know.
        code = str(self._error.get("code") or ("invalid_prompt" if why.retry_after is None else "server_error"))
        said = {"code": code, "message": str(why)}
        failed = self._response | {"object": "response", "status": "failed", "output": [], "error": said}
        # The SDK raises only at an event that has `error`, and Codex goes by `response.failed`.
        error = {"type": "error", **said, "param": None, "error": error_object(why) | {"code": why.code or code}}
        return self._numbered([error, {"type": "response.failed", "response": failed}])


def _input(body: Json) -> list[Json]:
    return (
        [{"role": "user", "content": body["input"]}] if isinstance(body.get("input"), str) else objects(body, "input")
    )


def _kept_of_a_broken_reply(body: Json) -> list[Json]:
    """Return the thoughts and words that end a request of Codex, which keeps them when a stream breaks."""

    def is_kept(item: Json) -> bool:
        is_words = item.get("type") == "reasoning" or item.get("role") == "assistant"
        return is_words and bool(item.get("id")) and not items.is_note(item)

    return list(takewhile(is_kept, reversed(_input(body)))) if "client_metadata" in body else []


def _tools(body: Json) -> list[Json]:
    return [
        *objects(body, "tools"),
        *(tool for item in _input(body) if "tools" in item for tool in items.declared_tools(item)),
    ]


def _answer(response: Json, output: Sequence[Json]) -> Answer:
    reason = field(field(response, "incomplete_details", dict), "reason", str)
    error = error_in(response)
    finish = f"error, {error['message']}" if error else reason or field(response, "status", str)
    calls = [items.read_call(item) for item in output if items.is_call(item)]
    uses = Counter(filter(None, map(items.provider_tool_used, output)))
    return Answer(reply(items.words(output, Reading()), calls, finish, response.get("usage")), dict(uses))


def _item_events(item: Json, index: int) -> Iterator[Json]:
    """Yield the events that stream a whole item."""
    place = {"item_id": item.get("id"), "output_index": index}
    name, events = PARTS.get(field(item, "type", str), ("", ""))
    parts = item[name] if isinstance(item.get(name), list) else []
    begun = _emptied(item) | ({name: []} if parts else {}) | ({"status": "in_progress"} if "status" in item else {})
    yield {"type": "response.output_item.added", "output_index": index, "item": begun}
    yield from _delta_events(item, place)
    for at, part in enumerate(part for part in parts if isinstance(part, dict)):
        within = place | {f"{name}_index": at}
        yield {"type": f"{events}.added", **within, "part": _emptied(part)}
        yield from _delta_events(part, within | ({"logprobs": []} if part.get("type") == "output_text" else {}))
        yield {"type": f"{events}.done", **within, "part": part}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _emptied(whole: Json) -> Json:
    streamed = STREAMED_FIELDS.get(str(whole.get("type")))
    return whole | {streamed[1]: ""} if streamed else whole


def _delta_events(whole: Json, place: Json) -> Iterator[Json]:
    if streamed := STREAMED_FIELDS.get(str(whole.get("type"))):
        events, name = streamed
        value = "" if whole.get(name) is None else as_text(whole[name])
        yield {"type": f"{events}.delta", **place, "delta": value}
        yield {"type": f"{events}.done", **place, name: value} | ({"name": whole["name"]} if "name" in whole else {})
