"""The messages of Chat Completions: how each reads, and how the verdicts change one."""

from collections.abc import Sequence

from loops.gateway.protocols.base import (
    Json,
    Message,
    Rejected,
    Unreadable,
    Verdict,
)
from loops.gateway.protocols.openai_common import (
    Malformed,
    Reading,
    as_text,
    field,
    made_up_id,
    objects,
    without,
)
from loops.providers.messages import ToolCall

CALL_FIELDS = ("tool_calls", "function_call")
PAYLOADS = {"function": "arguments", "custom": "input"}
"""The field in which each kind of tool call has what the model wrote."""


def read(message: Json, reading: Reading) -> Message:
    text = words(message, reading)
    match field(message, "role", str):
        case "system" | "developer":
            return Message("system", text)
        case "user":
            return Message("user", text)
        case "assistant" if message.get("audio"):
            raise Rejected("A message refers to stored audio, which has prices of its own.", "Send its transcript.")
        case "assistant":
            return Message("assistant", text, tuple(read_calls(message)))
        case "tool":
            return Message("tool", text, call_id=field(message, "tool_call_id", str))
        case "function":
            return Message("tool", text, call_id=_older_call_id(message))
    raise Malformed("A message's `role` must be system, developer, user, assistant, tool or function.")


def words(message: Json, reading: Reading) -> str:
    return field(message, "refusal", str) + reading.text(message.get("content"))


def with_more_text(message: Json, more: str) -> Json:
    if isinstance(content := message.get("content"), list):
        return message | {"content": [*content, {"type": "text", "text": more}]}
    return message | {"content": "\n\n".join(filter(None, [Reading().text(content), more]))}


def only_choice(body: Json) -> Json:
    choices = objects(body, "choices")
    if len(choices) > 1 or any(choice.get("index") for choice in choices):
        raise Unreadable("The reply has more than the one choice that was asked for.")
    return choices[0] if choices else {}


def payload(call: Json) -> tuple[str, Json]:
    """Return a tool call's kind, and the object with its name and what the model wrote."""
    if call.get("custom") and call.get("function"):
        raise Malformed("A tool call is both a function's and a custom tool's.")
    kind = "custom" if call.get("custom") else "function"
    return kind, field(call, kind, dict)


def _older_call_id(named: Json) -> str:
    """Return an id for a `function_call`, which has none and is answered by name."""
    return f"function:{field(named, 'name', str)}"


def read_calls(message: Json) -> list[ToolCall]:
    older_form = field(message, "function_call", dict)
    older = [{"id": _older_call_id(older_form), "function": older_form}] if older_form else []
    calls = []
    for call in [*objects(message, "tool_calls"), *older]:
        kind, inner = payload(call)
        if not inner:
            raise Malformed("A tool call must have `function` or `custom`.")
        written = "" if inner.get(PAYLOADS[kind]) is None else inner[PAYLOADS[kind]]
        arguments = as_text({"input": written} if kind == "custom" else written)
        calls.append(ToolCall(id=field(call, "id", str), name=field(inner, "name", str), arguments=arguments))
    return calls


def with_call_ids(message: Json, body: Json) -> Json:
    """Return a reply's message with an id of its own for each call, which some servers do not give."""
    calls: dict[str, Json] = {}
    for call in objects(message, "tool_calls"):
        if not (id := field(call, "id", str)) or id in calls:
            id = made_up_id(body.get("id"), body.get("created"), len(calls), call)
        calls[id] = call | {"id": id}
    return message | {"tool_calls": list(calls.values())} if calls else message


def amended(message: Json, verdicts: Sequence[Verdict]) -> Json:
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
    kind, inner = payload(call)
    written = verdict.arguments.get("input", "") if kind == "custom" else verdict.arguments
    return call | {kind: inner | {PAYLOADS[kind]: as_text(written)}}


def finished(choice: Json, verdicts: Sequence[Verdict]) -> Json:
    """Return the choice with the reason to stop that is right for the calls that are left."""
    none_left = verdicts and not any(verdict.send for verdict in verdicts)
    return choice | {"finish_reason": "stop"} if none_left and choice.get("finish_reason") in CALL_FIELDS else choice
