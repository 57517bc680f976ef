"""OpenAI's Chat Completions API, as OpenAI and the servers that imitate it speak it."""

import json
from collections.abc import Iterator, Sequence

from loops.gateway.protocols import chat_messages as chat
from loops.gateway.protocols.base import (
    Answer,
    Declined,
    Event,
    Json,
    Message,
    Rejected,
    ReplyStream,
    Unreadable,
    Verdict,
    sent_text,
)
from loops.gateway.protocols.chat_messages import CALL_FIELDS, PAYLOADS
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
from loops.providers.endings import BROKEN_OFF, read_openai_usage
from loops.providers.spec import ModelSpec


class ChatCompletions(OpenAIProtocol):
    path = "/chat/completions"
    conversation_field = "messages"

    def read_messages(self, body: Json, reading: Reading) -> list[Message]:
        messages = []
        for message in objects(body, "messages"):
            messages.append(chat.read(message, reading))
            reading.add_piece(message)
        if not messages:
            raise Malformed("`messages` must hold at least one message.")
        field(body, "stream_options", dict)
        return messages

    def provider_tools(self, body: Json) -> set[str]:
        tools = [tool for holder in (body, *body["messages"]) for tool in objects(holder, "tools")]
        kinds = {field(tool, "type", str) or "function" for tool in tools} - PAYLOADS.keys()
        if body.get("web_search_options") is not None:
            kinds.add("web_search_options")
        if kinds:
            raise Rejected(
                f"The provider would run `{min(kinds)[:60]}` itself, and Chat Completions cannot limit how often.",
                "Leave it out, or use the Responses API.",
            )
        return set()

    def for_provider(self, body: Json, model: ModelSpec, output_tokens: int, advice: str) -> Json:
        sent = without(body, *OUTPUT_LIMITS) | {"model": model.model_name, model.limit_field: output_tokens}
        if body.get("stream"):
            sent["stream_options"] = field(body, "stream_options", dict) | {"include_usage": True}
        if advice:  # Many chat templates take only one system message, and only as the first.
            first, *rest = body["messages"]
            if first["role"] in ("system", "developer"):
                sent["messages"] = [chat.with_more_text(first, advice), *rest]
            else:
                sent["messages"] = [{"role": "system", "content": advice}, first, *rest]
        return sent

    def read_reply(self, body: Json) -> Answer:
        with reading_a_reply():
            choice = chat.only_choice(body)
            error = error_in(body) or error_in(choice)
            message = chat.with_call_ids(field(choice, "message", dict), body)
            if error and not (any(without(message, "role").values()) or read_openai_usage(body.get("usage"))):
                raise Declined(error)
            if not message:
                raise Unreadable(error.get("message", "The reply has no message."))
            finish = f"error, {error['message']}" if error else field(choice, "finish_reason", str)
            return Answer(reply(chat.words(message, Reading()), chat.read_calls(message), finish, body.get("usage")))

    def amend(self, body: Json, verdicts: Sequence[Verdict]) -> Json:
        choice = chat.only_choice(body)
        message = chat.amended(chat.with_call_ids(choice["message"], body), verdicts)
        if notes := sent_text("", verdicts):
            message = chat.with_more_text(message, notes)
        return body | {"choices": [chat.finished(choice, verdicts) | {"message": message}]}

    def stream(self, body: Json) -> ReplyStream:
        return ChatStream(wants_usage=bool(field(body, "stream_options", dict).get("include_usage")))


class ChatStream(ReplyStream):
    """Takes the fragments of calls out of each chunk and passes the rest. The calls are later sent whole."""

    def __init__(self, *, wants_usage: bool) -> None:
        self._wants_usage = wants_usage
        self._words: list[str] = []
        self._calls: list[StreamedCall] = []
        self._call_at: dict[object, StreamedCall] = {}
        self._older_call = StreamedCall()
        self._envelope: Json = {}
        """The fields that every chunk repeats, such as the id."""
        self._finish: Json = {}
        self._usage: object = None
        self._error: Json = {}

    def feed(self, event: Event) -> Sequence[Event]:
        if self.ended or self.error or not event.data.strip():
            return []
        if event.data.startswith("[DONE]"):
            self.ended = self.began or bool(self._finish)
            return []
        with reading_a_reply():
            return [as_event(chunk) for chunk in self._take(event_data(event))]

    def _take(self, chunk: Json) -> Iterator[Json]:
        choice = chat.only_choice(chunk)
        finish = field(choice, "finish_reason", str)
        delta = field(choice, "delta" if "delta" in choice else "message", dict)
        if not self.began and any(delta.values()):
            self.began, delta = True, delta | {"role": delta.get("role") or "assistant"}
        if error := error_in(chunk) or error_in(choice) or (BROKEN_OFF.search(finish) and {"message": finish}):
            self._error, self.error = error, error["message"]
            return
        usage = chunk.get("usage") or choice.get("usage")
        self._usage = usage or self._usage
        passed = without(chunk, "usage") | ({"usage": None} if self._wants_usage and "usage" in chunk else {})
        if not choice:
            if not usage:
                yield passed
            return

        self._envelope = without(passed, "choices", "obfuscation")
        self._words.append(chat.words(delta, Reading()))
        for fragment in objects(delta, "tool_calls"):
            self._call_for(fragment).add(fragment)
        if older_form := field(delta, "function_call", dict):
            self._older_call.add({"function": older_form})

        rest, choice = without(delta, *CALL_FIELDS), without(choice, "message", "usage") | {"index": 0}
        if finish:
            self._finish = without(choice, "logprobs") | {"delta": {}}
        if any(rest.values()) or not (finish or any(map(delta.get, CALL_FIELDS))):
            yield passed | {"choices": [choice | {"delta": rest, "finish_reason": None}]}

    def _call_for(self, fragment: Json) -> "StreamedCall":
        """Return the call that a fragment belongs to. Some servers give no index, or the same one for every call."""
        index, id = field(fragment, "index", int), field(fragment, "id", str)
        call = self._call_at.get((index, id)) if id else None
        call = call or self._call_at.get(index)
        if call is None or call.is_followed_by(fragment):
            self._calls.append(call := StreamedCall())
        self._call_at[index] = self._call_at[index, id] = call
        return call

    def close(self) -> None:
        self.ended |= bool(self._finish) and not self.error

    @property
    def text(self) -> str:
        return "".join(self._words)

    def _message(self) -> Json:
        calls = {
            "tool_calls": [call.whole() for call in self._calls],
            "function_call": self._older_call.whole().get("function"),
        }
        return chat.with_call_ids(calls, self._envelope)

    def answer(self) -> Answer:
        with reading_a_reply():
            return Answer(
                reply(self.text, chat.read_calls(self._message()), self._finish.get("finish_reason", ""), self._usage)
            )

    def release(self, verdicts: Sequence[Verdict]) -> Sequence[Event]:
        message, deltas = chat.amended(self._message(), verdicts), list[Json]()
        if notes := sent_text("", verdicts):
            deltas.append({"content": f"\n\n{notes}" if self.text else notes})
        deltas += [{"tool_calls": [call | {"index": at}]} for at, call in enumerate(objects(message, "tool_calls"))]
        if older_form := message.get("function_call"):
            deltas.append({"function_call": older_form})

        finish = self._finish or {"index": 0, "delta": {}, "finish_reason": "tool_calls" if verdicts else "stop"}
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        chunks = [self._envelope | {"choices": [choice]} for choice in [*choices, chat.finished(finish, verdicts)]]
        if self._wants_usage and self._usage:
            chunks.append(self._envelope | {"choices": [], "usage": self._usage})
        return [*map(as_event, chunks), Event("", "[DONE]")]

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def break_off(self, why: Rejected) -> Sequence[Event]:
        return [as_event({"error": error_object(why) | {"code": self._error.get("code") or why.code or None}})]


class StreamedCall:
    """A tool call that arrives in fragments."""

    def __init__(self) -> None:
        self._fields: Json = {}
        self._kind = self._name = ""
        self._written: list[str] = []

    def is_followed_by(self, fragment: Json) -> bool:
        """Return whether a fragment that has this call's index begins another call."""
        kind, inner = chat.payload(fragment)
        if not (self._name and inner.get("name")):
            return False
        if fragment.get("id") and self._fields.get("id"):
            return bool(fragment["id"] != self._fields["id"])
        return bool(self._written and inner.get(PAYLOADS[kind])) and self._is_whole()

    def _is_whole(self) -> bool:
        try:
            return self._written[-1].rstrip().endswith("}") and isinstance(json.loads("".join(self._written)), dict)
        except (ValueError, RecursionError):
            return False

    def add(self, fragment: Json) -> None:
        kind, inner = chat.payload(fragment)
        given = {name: value for name, value in without(fragment, "index", *PAYLOADS).items() if value}
        self._fields = given | self._fields
        self._kind = self._kind or (kind if inner else "")
        if (name := field(inner, "name", str)) != self._name:  # Some servers repeat the name, and some split it.
            self._name += name
        if (written := inner.get(PAYLOADS[kind])) not in (None, ""):
            self._written.append(as_text(written))

    def whole(self) -> Json:
        if not (kind := self._kind):
            return self._fields
        return {"type": kind} | self._fields | {kind: {"name": self._name, PAYLOADS[kind]: "".join(self._written)}}
