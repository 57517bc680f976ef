"""OpenAI's Chat Completions API, as OpenAI and the servers that imitate it speak it."""

import json
from collections.abc import Iterator, Sequence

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
    made_up_id,
    objects,
    reading_a_reply,
    reply,
    without,
)
from loops.providers.endings import BROKEN_OFF, read_openai_usage
from loops.providers.messages import ToolCall
from loops.providers.spec import ModelSpec

CALL_FIELDS = ("tool_calls", "function_call")
PAYLOADS = {"function": "arguments", "custom": "input"}
"""The field in which each kind of tool call has what the model wrote."""


class ChatCompletions(OpenAIProtocol):
    path = "/chat/completions"
    conversation_field = "messages"

    def read_messages(self, body: Json, reading: Reading) -> list[Message]:
        messages = []
        for message in objects(body, "messages"):
            messages.append(_read_message(message, reading))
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
                sent["messages"] = [_with_more_text(first, advice), *rest]
            else:
                sent["messages"] = [{"role": "system", "content": advice}, first, *rest]
        return sent

    def read_reply(self, body: Json) -> Answer:
        with reading_a_reply():
            choice = _only_choice(body)
            error = error_in(body) or error_in(choice)
            message = _with_call_ids(field(choice, "message", dict), body)
            if error and not (any(without(message, "role").values()) or read_openai_usage(body.get("usage"))):
                raise Declined(error)
            if not message:
                raise Unreadable(error.get("message", "The reply has no message."))
            finish = f"error, {error['message']}" if error else field(choice, "finish_reason", str)
            return Answer(reply(_words(message, Reading()), _calls(message), finish, body.get("usage")))

    def amend(self, body: Json, verdicts: Sequence[Verdict]) -> Json:
        choice = _only_choice(body)
        message = _amended(_with_call_ids(choice["message"], body), verdicts)
        if notes := sent_text("", verdicts):
            message = _with_more_text(message, notes)
        return body | {"choices": [_finished(choice, verdicts) | {"message": message}]}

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
        choice = _only_choice(chunk)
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
        self._words.append(_words(delta, Reading()))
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
        return _with_call_ids(calls, self._envelope)

    def answer(self) -> Answer:
        with reading_a_reply():
            return Answer(reply(self.text, _calls(self._message()), self._finish.get("finish_reason", ""), self._usage))

    def release(self, verdicts: Sequence[Verdict]) -> Sequence[Event]:
        message, deltas = _amended(self._message(), verdicts), list[Json]()
        if notes := sent_text("", verdicts):
            deltas.append({"content": f"\n\n{notes}" if self.text else notes})
        deltas += [{"tool_calls": [call | {"index": at}]} for at, call in enumerate(objects(message, "tool_calls"))]
        if older_form := message.get("function_call"):
            deltas.append({"function_call": older_form})

        finish = self._finish or {"index": 0, "delta": {}, "finish_reason": "tool_calls" if verdicts else "stop"}
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        chunks = [self._envelope | {"choices": [choice]} for choice in [*choices, _finished(finish, verdicts)]]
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
        kind, inner = _payload(fragment)
        if not (self._name and inner.get("name")):
            return False
        if fragment.get("id") and self._fields.get("id"):
            return bool(fragment["id"] != self._fields["id"])
        return bool(self._written and inner.get(PAYLOADS[kind])) and self._is_whole()

    def _is_whole(self) -> bool:
        try:
            return self._written[-1].rstrip().endswith("}") and isinstance(json.loads("".join(self._written)), dict)
        except ValueError:
            return False

    def add(self, fragment: Json) -> None:
        kind, inner = _payload(fragment)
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


def _read_message(message: Json, reading: Reading) -> Message:
    text = _words(message, reading)
    match field(message, "role", str):
        case "system" | "developer":
            return Message("system", text)
        case "user":
            return Message("user", text)
        case "assistant" if message.get("audio"):
            raise Rejected("A message refers to stored audio, which has prices of its own.", "Send its transcript.")
        case "assistant":
            return Message("assistant", text, tuple(_calls(message)))
        case "tool":
            return Message("tool", text, call_id=field(message, "tool_call_id", str))
        case "function":
            return Message("tool", text, call_id=_older_call_id(message))
    raise Malformed("A message's `role` must be system, developer, user, assistant, tool or function.")


def _words(message: Json, reading: Reading) -> str:
    return field(message, "refusal", str) + reading.text(message.get("content"))


def _with_more_text(message: Json, more: str) -> Json:
    if isinstance(content := message.get("content"), list):
        return message | {"content": [*content, {"type": "text", "text": more}]}
    return message | {"content": "\n\n".join(filter(None, [Reading().text(content), more]))}


def _only_choice(body: Json) -> Json:
    choices = objects(body, "choices")
    if len(choices) > 1 or any(choice.get("index") for choice in choices):
        raise Unreadable("The reply has more than the one choice that was asked for.")
    return choices[0] if choices else {}


def _payload(call: Json) -> tuple[str, Json]:
    """Return a tool call's kind, and the object with its name and what the model wrote."""
    if call.get("custom") and call.get("function"):
        raise Malformed("A tool call is both a function's and a custom tool's.")
    kind = "custom" if call.get("custom") else "function"
    return kind, field(call, kind, dict)


def _older_call_id(named: Json) -> str:
    """Return an id for a `function_call`, which has none and is answered by name."""
    return f"function:{field(named, 'name', str)}"


def _calls(message: Json) -> list[ToolCall]:
    older_form = field(message, "function_call", dict)
    older = [{"id": _older_call_id(older_form), "function": older_form}] if older_form else []
    calls = []
    for call in [*objects(message, "tool_calls"), *older]:
        kind, inner = _payload(call)
        if not inner:
            raise Malformed("A tool call must have `function` or `custom`.")
        written = "" if inner.get(PAYLOADS[kind]) is None else inner[PAYLOADS[kind]]
        arguments = as_text({"input": written} if kind == "custom" else written)
        calls.append(ToolCall(id=field(call, "id", str), name=field(inner, "name", str), arguments=arguments))
    return calls


def _with_call_ids(message: Json, body: Json) -> Json:
    """Return a reply's message with an id of its own for each call, which some servers do not give."""
    calls: dict[str, Json] = {}
    for call in objects(message, "tool_calls"):
        if not (id := field(call, "id", str)) or id in calls:
            id = made_up_id(body.get("id"), body.get("created"), len(calls), call)
        calls[id] = call | {"id": id}
    return message | {"tool_calls": list(calls.values())} if calls else message


def _amended(message: Json, verdicts: Sequence[Verdict]) -> Json:
    """Return a message with only the calls that are sent, as a person edited them."""
    if not verdicts:
        return message
    calls, older_form = objects(message, "tool_calls"), message.get("function_call")
    amended = without(message, *filter(message.get, CALL_FIELDS))
    if kept := [_edited(call, verdict) for call, verdict in zip(calls, verdicts, strict=False) if verdict.send]:
        amended["tool_calls"] = kept
    if older_form and verdicts[len(calls)].send:
        amended["function_call"] = _edited({"function": older_form}, verdicts[len(calls)])["function"]
    return amended


def _edited(call: Json, verdict: Verdict) -> Json:
    if verdict.arguments is None:
        return call
    kind, inner = _payload(call)
    written = verdict.arguments.get("input", "") if kind == "custom" else verdict.arguments
    return call | {kind: inner | {PAYLOADS[kind]: as_text(written)}}


def _finished(choice: Json, verdicts: Sequence[Verdict]) -> Json:
    """Return the choice with the reason to stop that is right for the calls that are left."""
    none_left = verdicts and not any(verdict.send for verdict in verdicts)
    return choice | {"finish_reason": "stop"} if none_left and choice.get("finish_reason") in CALL_FIELDS else choice
