"""What each protocol's real service refuses in a request: whatever its SDK's types rule out, and its further rules."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

PLAIN = re.compile(r"[a-zA-Z0-9_-]{1,64}")
# Other servers add these to OpenAI's messages, and take back those that they sent.
ADDED_FIELDS = {"reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content"}


def json_object(text):
    with suppress(ValueError, TypeError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


@cache
def _fields(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def misfits(value, kind, where="body"):
    """Yield each place where a value departs from an SDK's type.

    pydantic would check iterables only lazily, and would let extra keys by.
    """
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        yield from misfits(value, inner[0], where)
    elif origin in (Union, UnionType):
        if all(next(misfits(value, option, where), None) for option in inner):
            yield f"{where} is none of the types allowed there."
    elif origin is Literal:
        if value not in inner:
            yield f"{where} must be one of {inner}."
    elif is_typeddict(kind):
        yield from _misfit_fields(value, _fields(kind), where)
    elif origin is dict:
        if not isinstance(value, dict):
            yield f"{where} must be an object."
    elif origin in (list, Iterable) or "Sequence" in str(origin):
        if not isinstance(value, list):
            yield f"{where} must be a list."
        else:
            for index, item in enumerate(value):
                if fault := _first_misfit(json.dumps(item), inner[0]):
                    yield f"{where}[{index}]{fault}"
    elif isinstance(kind, type) and not isinstance(value, int | float if kind is float else kind):
        yield f"{where} must be {'null' if kind is NoneType else kind.__name__}."


@lru_cache(maxsize=4096)
def _first_misfit(text, kind):
    """Return the first misfit of a JSON text. It is cached, since every turn brings the same messages again."""
    return next(misfits(json.loads(text), kind, ""), None)


def _misfit_fields(value, fields, where):
    if not isinstance(value, dict):
        yield f"{where} must be an object."
        return
    for name in value.keys() - fields.keys():
        yield f"Unknown parameter: '{where}.{name}'."
    for name in sorted(fields, key=lambda name: name not in ("type", "role")):  # These rule a type out soonest.
        if name in value:
            yield from misfits(value[name], fields[name], f"{where}.{name}")
        elif get_origin(fields[name]) is Required:
            yield f"Missing required parameter: '{where}.{name}'."


def _typed(body, module, name):
    return misfits(body, getattr(import_module(module), name))


def _without_added(value):
    return {name: item for name, item in value.items() if name not in ADDED_FIELDS}


def _openai_faults(body, effort):
    if body.get("tools") == [] or ("tool_choice" in body and "tools" not in body):
        yield "'tools' must not be empty, and 'tool_choice' is only allowed with it."
    if not all(PLAIN.fullmatch(tool.get("function", tool)["name"]) for tool in body.get("tools", [])):
        yield "A tool's name does not match the pattern."
    if re.search(r'"pattern": "[^"]*\\p\{', json.dumps(body.get("tools"))):
        yield "Invalid schema for function: the pattern is not a 'regex'."
    if body["model"].startswith("gpt-6") and effort != "none" and "temperature" in body:
        yield "Unsupported parameter: 'temperature' is not supported with this model."
    if body["model"].startswith("gpt-4") and "prompt_cache_options" in body:
        yield "prompt_cache_options is not supported on this model."


def chat_faults(body, headers, issued):
    standard = [_without_added(message) for message in body["messages"]]
    for message in standard:
        if "tool_calls" in message:
            message["tool_calls"] = [_without_added(call) for call in message["tool_calls"]]
    types = "openai.types.chat.completion_create_params"
    yield from _typed(body | {"messages": standard}, types, "CompletionCreateParamsNonStreaming")
    yield from _openai_faults(body, body.get("reasoning_effort"))
    if body["model"].startswith("gpt-6") and "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    if body["model"].startswith("gpt-6") and "tools" in body and body.get("reasoning_effort") != "none":
        yield "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
    if (output := body.get("response_format", {}).get("json_schema")) and output["schema"].get("type") != "object":
        yield "The schema of 'response_format' must be of type 'object'."
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield f"The tool message for '{message['tool_call_id']}' answers no call."
            waiting = [id for id in waiting if id != message["tool_call_id"]]
            continue
        if waiting:
            break
        made = message.get("tool_calls", [])
        waiting = [call["id"] for call in made]
        if message.get("content") is None and not made:
            yield "A message needs 'content' or 'tool_calls'."
        if len(set(waiting)) < len(waiting) or not all(waiting):
            yield "Tool calls need distinct ids."
        if any(json_object(call["function"]["arguments"]) is None for call in made):
            yield "The arguments of a tool call are not a JSON object."
        if not all(PLAIN.fullmatch(call["function"]["name"]) for call in made):
            yield "The name in a tool call does not match the pattern."
        if waiting and (sent := issued.get(waiting[0])) and not _returned(sent["choices"][0]["message"], message):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
    if waiting:
        yield f"These tool calls have no result: {waiting}."


def _returned(sent, message):
    return all(message.get(name) == sent[name] for name in ADDED_FIELDS & sent.keys())


def anthropic_faults(body, headers, issued):
    if "anthropic-version" not in headers:
        yield "anthropic-version: header is required"
    if headers.get("anthropic-version") == "2023-06-01":  # The last version to have it.
        body = {name: value for name, value in body.items() if name != "temperature"}
    yield from _typed(body, "anthropic.types.beta.message_create_params", "MessageCreateParamsNonStreaming")
    if body.get("thinking", {}).get("budget_tokens", 0) >= body["max_tokens"]:
        yield "`max_tokens` must be greater than `thinking.budget_tokens`."
    if re.search(r'"(minimum|maximum|minLength|maxLength|maxItems)": \d', json.dumps(body.get("output_config"))):
        yield "output_config.format.schema: Bounds are not supported."
    if not all(PLAIN.fullmatch(tool["name"]) for tool in body.get("tools", [])):
        yield "A tool's name does not match the pattern."
    if body["messages"][-1]["role"] == "assistant":
        yield "The conversation must end with a user message."
    waiting, used = [], []
    for message in body["messages"]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "Messages and text blocks must not be empty."
        if sorted(block.get("tool_use_id", "") for block in blocks[: len(waiting)]) != sorted(waiting):
            yield f"Each tool_use needs one tool_result at the start of the next message: {waiting}."
        if any(block["type"] == "tool_result" for block in blocks[len(waiting) :]):
            yield "A tool_result answers no tool_use."
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        used += waiting
        if waiting and (sent := issued.get(waiting[0])) and _thoughts(blocks) not in ({}, _thoughts(sent["content"])):
            yield "`thinking` blocks cannot be modified. They must remain as they were in the original response."
    if waiting:
        yield f"These tool_use ids have no tool_result: {waiting}."
    if len(set(used)) < len(used) or not all(PLAIN.fullmatch(id) for id in used):
        yield "tool_use ids must be unique, and match the pattern."
    if used and not body.get("tools"):
        yield "A request with tool_use blocks must define tools."


def _thoughts(blocks):
    return {index: block for index, block in enumerate(blocks) if block["type"].endswith("thinking")}


def responses_faults(body, headers, issued):
    yield from _typed(body, "openai.types.responses.response_create_params", "ResponseCreateParamsNonStreaming")
    yield from _openai_faults(body, body.get("reasoning", {}).get("effort"))
    if body.get("max_output_tokens", 16) < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
    if body["model"].startswith("gpt-4") and "reasoning.encrypted_content" in body.get("include", []):
        yield "Encrypted content is not supported with this model."
    items = body["input"]
    made, answered = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    if made != answered or len(set(made)) < len(made):
        yield "Each function call needs an id of its own, and one output."
    if not all(PLAIN.fullmatch(item["name"]) for item in items if item.get("type") == "function_call"):
        yield "The name in a function call does not match the pattern."
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") != "reasoning":
            continue
        if body.get("store") is False and not item.get("encrypted_content"):
            yield f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
        if following.get("type") not in ("reasoning", "function_call") and following.get("role") != "assistant":
            yield f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."


FAULTS = {"/v1/chat/completions": chat_faults, "/v1/messages": anthropic_faults, "/v1/responses": responses_faults}
