"""The items and tools of OpenAI's Responses API: which are the client's to run, and how each reads and is edited."""

import re
from collections.abc import Iterable, Iterator, Sequence

from loops.gateway.protocols.base import FixedCall, Json, Message, Rejected, Verdict, sent_text
from loops.gateway.protocols.openai_common import Malformed, Reading, as_text, field, made_up_id, objects, without
from loops.gateway.protocols.pieces import Attachment
from loops.providers.messages import ToolCall

CLIENT_TOOLS = {"function", "custom", "local_shell", "apply_patch", "computer", "computer_use"}
PROVIDER_CALLS = {
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"),
    *("clock_call", "multi_agent_call", "program"),
}
MOST_TOKENS_FOUND = 30_000  # What a provider's tool brought into the conversation. No provider states a bound.
ARGUMENT_OBJECTS = {
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
    "tool_search_call": "arguments",
}
ENVELOPE = (
    *("type", "id", "call_id", "status", "name", "namespace", "execution"),
    *("caller", "created_by", "agent", "async", "pending_safety_checks"),
)
"""The fields of a call that are not its arguments."""
WITHHELD = "msg_withheld_"
"""How the id begins of the note in a reply that lost a call."""
NOTED = "msg_noted_"

CODEX_TAGS = (
    *("environment_context", "user_instructions", "skill", "turn_aborted", "subagent_notification", "hook_prompt"),
    *("codex_internal_context", "goal_context", "recommended_plugins", "agent_message_board_notification"),
    *("command_sessions", "current_time_reminder", "image_resize_notice", "user_shell_command"),
)
CODEX_CONTEXT = re.compile(
    rf"\s*(<({'|'.join(CODEX_TAGS)})[ >]|# AGENTS\.md instructions"
    r"|Another language model started to solve this problem|You are performing a CONTEXT CHECKPOINT COMPACTION)"
)
"""How the messages begin that Codex writes by itself in the user's voice."""
CODEX_RESULT = re.compile(r"(Chunk ID: \w+\n)?Wall time: [\d.]+ seconds\n")
"""Codex begins a tool's result with an id and a time, which would make each repeat of the result look new."""


def provider_tools(tools: Iterable[Json]) -> Iterator[str]:
    """Yield the name of each of these tools that the provider would run. A tool of an unknown type counts as one."""
    for tool in tools:
        kind = re.sub(r"(_preview)?(_\d{4}_?\d\d_?\d\d)?$", "", field(tool, "type", str), count=1)
        if not kind:
            raise Malformed("A tool must have a `type`.")
        if kind == "namespace":
            yield from provider_tools(objects(tool, "tools"))
        elif kind == "shell":
            yield from [kind] if _is_in_a_container(tool) else []
        elif kind not in CLIENT_TOOLS and not (kind in ("tool_search", "video_read") and _runs_on("client", tool)):
            yield kind


def declared_tools(item: Json) -> list[Json]:
    """Return the tools that an item of the input adds to the request's own."""
    if item.get("type") == "mcp_list_tools":
        return []
    if not isinstance(update := item.get("tools"), dict):
        return objects(item, "tools")
    entries = [*objects(update, "add"), *objects(update, "replace")]
    # An entry with a `reference` only restores a tool that was defined before.
    return [field(entry, "definition", dict) for entry in entries if entry.keys() != {"reference"}]


def _is_in_a_container(shell: Json) -> bool:
    return field(field(shell, "environment", dict), "type", str) not in ("", "local")


def _runs_on(side: str, item: Json) -> bool:
    return item.get("execution") == side


def provider_tool_used(item: Json) -> str:
    """Return the name of the tool, if the item is a call that the provider ran itself."""
    kind = field(item, "type", str)
    if (
        kind in PROVIDER_CALLS
        or (kind in ("tool_search_call", "video_read_call", "video_metadata_call") and _runs_on("server", item))
        or (kind == "shell_call" and _is_in_a_container(item))
    ):
        return "programmatic_tool_calling" if kind == "program" else kind.removesuffix("_call")
    return ""


def is_call(item: Json) -> bool:
    """Return whether a client would act on this item. An unknown item counts if it looks like a call."""
    kind = field(item, "type", str)
    asks = kind.endswith(("_call", "_request")) or (bool(item.get("call_id")) and not kind.endswith("_output"))
    return asks and not provider_tool_used(item)


def read_call(item: Json) -> ToolCall:
    match kind := field(item, "type", str):
        case "function_call" | "mcp_approval_request":
            arguments = "" if item.get("arguments") is None else item["arguments"]
        case "custom_tool_call":
            arguments = {"input": item.get("input", "")}
        case _ if kind in ARGUMENT_OBJECTS:
            arguments = item.get(ARGUMENT_OBJECTS[kind], {})
        case _:
            arguments = {name: value for name, value in without(item, *ENVELOPE).items() if value is not None}
    id = field(item, "call_id", str) or field(item, "id", str)
    form = FixedCall if kind == "mcp_approval_request" else ToolCall
    return form(id=id, name=_call_name(item), arguments=as_text(arguments))


def _call_name(item: Json) -> str:
    """Return the tool's own name, which a ruling would use. An MCP tool is `mcp__server__tool`, as in Claude Code."""
    name = field(item, "name", str) or field(item, "type", str).removesuffix("_call")
    server = field(item, "server_label", str)
    namespace = f"mcp__{server}" if server else field(item, "namespace", str)
    return f"{namespace.removesuffix('__')}__{name}" if namespace.startswith("mcp__") and namespace != name else name


def _edited(item: Json, arguments: Json) -> Json:
    match kind := field(item, "type", str):
        case "function_call" | "mcp_approval_request":
            return item | {"arguments": as_text(arguments)}
        case "custom_tool_call":
            return item | {"input": as_text(arguments.get("input", ""))}
        case _ if kind in ARGUMENT_OBJECTS:
            return item | {ARGUMENT_OBJECTS[kind]: arguments}
    return without(arguments, *ENVELOPE) | {name: item[name] for name in ENVELOPE if name in item}


def with_call_ids(output: Iterable[Json], response: Json) -> list[Json]:
    """Return a reply's items with an id of its own for each call, which some servers do not give."""
    items: list[Json] = []
    taken = {""}
    for item in output:
        if is_call(item):
            if (id := read_call(item).id) in taken:
                id = made_up_id(response.get("id"), response.get("created_at"), len(items), item)
                item = item | {"call_id": id}
            taken.add(id)
        items.append(item)
    return items


def amended(output: Sequence[Json], verdicts: Sequence[Verdict]) -> list[Json]:
    """Return a reply's items with only the calls that are sent, as a person edited them, and then the notes."""
    verdict_at = dict(zip((at for at, item in enumerate(output) if is_call(item)), verdicts, strict=True))
    items = []
    for at, item in enumerate(output):
        verdict = verdict_at.get(at, Verdict(send=True))
        if verdict.send:
            items.append(item if verdict.arguments is None else _edited(item, verdict.arguments))
    text, lost_a_call = sent_text("", verdicts), len(items) < len(output)
    if text or lost_a_call:
        note = {
            "type": "message",
            "id": (WITHHELD if lost_a_call else NOTED) + made_up_id(output),
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
        # A client that expects a structured answer does not try to parse commentary.
        items.append(note | {"phase": "commentary"} if any(map(is_call, items)) else note)
    return items


def is_note(item: Json) -> bool:
    """Return whether the gateway wrote this item. It is the last of its reply."""
    return str(item.get("id")).startswith((WITHHELD, NOTED))


def words(output: Iterable[Json], reading: Reading) -> str:
    """Return the text of the messages among an assistant's items."""
    return "\n\n".join(filter(None, (reading.text(item.get("content")) for item in output if _is_message(item))))


def _is_message(item: Json) -> bool:
    return item.get("type") in ("message", None)


def turns(items: Iterable[Json]) -> Iterator[tuple[bool, list[Json]]]:
    """Yield the input's items in groups, each with whether it is an assistant's turn. Any other item stands alone."""
    turn: list[Json] = []
    run_by_provider: set[str] = set()
    for item in items:
        kind, call_id = field(item, "type", str), field(item, "call_id", str)
        if used := provider_tool_used(item):
            run_by_provider.add(call_id)
        is_assistants = bool(
            (item.get("role") == "assistant" or kind in ("reasoning", "mcp_list_tools") or used or is_call(item))
            or (call_id and call_id in run_by_provider)
            or _runs_on("server", item)
        )
        if is_assistants:
            turn.append(item)
        if turn and (not is_assistants or is_note(item)):
            yield True, turn
            turn = []
        if not is_assistants:
            yield False, [item]
    if turn:
        yield True, turn


def read_turn(turn: Sequence[Json], reading: Reading) -> Message:
    texts = []
    for item in turn:
        if _is_message(item):
            texts.append(reading.text(item.get("content")))
        # Given only the id, the provider reads its own copy of the reasoning, or of what its tool found.
        if item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content")):
            reading.attachments.append(Attachment(None if item.get("id") else 0))
        elif provider_tool_used(item):
            reading.attachments.append(Attachment(MOST_TOKENS_FOUND))
        reading.add_piece(item)
    return Message("assistant", "\n\n".join(filter(None, texts)), tuple(map(read_call, filter(is_call, turn))))


def read_item(item: Json, reading: Reading) -> Message | None:
    """Read an item that is not the assistant's. Return None for one that says nothing, such as a list of tools."""
    kind = field(item, "type", str)
    if kind == "item_reference" or (not kind and "id" in item and "role" not in item):
        raise Rejected(
            "An item refers to one that the provider has stored, so the cost cannot be bounded.",
            "Set `store` to false, and send each item whole.",
        )
    if _is_message(item):
        if (role := item.get("role")) not in ("user", "system", "developer"):
            raise Malformed("A message's `role` must be system, developer, user or assistant.")
        text = reading.text(content := item.get("content"))
        parts = content if isinstance(content, list) else [content]
        is_a_persons = role == "user" and not all(CODEX_CONTEXT.match(Reading().text(part)) for part in parts)
        return Message("user" if is_a_persons else "system", text)
    if kind == "mcp_approval_response":
        approved = bool(item.get("approve"))
        text = field(item, "reason", str) or ("Approved." if approved else "Declined.")
        return Message("tool", text, call_id=field(item, "approval_request_id", str), is_error=not approved)
    if kind.endswith("_output"):
        return _read_result(item, reading)
    text = reading.text(item.get("content")) if isinstance(item.get("content"), str | list) else ""
    return Message("system", text) if text else None


def _read_result(item: Json, reading: Reading) -> Message:
    failed = item.get("status") == "failed"
    if item["type"] == "shell_call_output":
        commands = objects(item, "output")
        text = "\n".join(filter(None, (field(each, name, str) for each in commands for name in ("stdout", "stderr"))))
        failed = any(field(each, "outcome", dict).get("exit_code") != 0 for each in commands)
    elif item["type"] == "tool_search_output":
        text = ", ".join(field(tool, "name", str) or field(tool, "type", str) for tool in objects(item, "tools"))
    else:
        text = reading.text(item.get("output"))
        if heading := CODEX_RESULT.match(text):
            text = text[heading.end() :]
            failed = bool(re.match(r"Process exited with code (?!0\b)", text))
    return Message("tool", text, call_id=field(item, "call_id", str) or field(item, "id", str), is_error=failed)


def untied(items: Sequence[Json]) -> list[Json]:
    """Return a copy of the input that the provider takes, though the gateway has withheld calls from its replies.

    OpenAI ties its reasoning to the items after it by their ids, and refuses either one without the other.
    """
    if not any(map(_follows_a_withheld_call, items)):
        return list(items)
    return [
        item for _, turn in turns(items) for item in (_untied(turn) if _follows_a_withheld_call(turn[-1]) else turn)
    ]


def _follows_a_withheld_call(item: Json) -> bool:
    return str(item.get("id")).startswith(WITHHELD)


def _untied(turn: list[Json]) -> list[Json]:
    kept = [item for item in turn if item.get("type") != "reasoning" or item.get("content")]
    if len(kept) == len(turn):  # A server that shows its reasoning ties nothing to it.
        return turn
    return [without(item, "id") if _is_message(item) or item.get("call_id") else item for item in kept]
