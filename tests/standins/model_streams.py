"""The server-sent events in which each protocol's real service streams a whole reply."""

import json
import re


def frame(event, *, named=True):
    return (f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n"


def _words(text):
    return re.findall(r"\s*\S+|\s+", text or "")


def _pieces(arguments):
    """Split arguments without regard to their tokens, as the services do."""
    return re.findall(r"(?s).{1,12}", arguments)


def chat_stream(reply, request):
    [choice] = reply["choices"]
    message = choice["message"]
    counted = (request.get("stream_options") or {}).get("include_usage")
    head = {name: reply[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    head |= {"usage": None} if counted else {}
    deltas = [{"role": "assistant", "content": "" if message["content"] else None, "refusal": None}]
    deltas += [{"reasoning_content": word} for word in _words(message.get("reasoning_content"))]
    deltas += [{"content": word} for word in _words(message["content"])]
    for index, call in enumerate(message.get("tool_calls", [])):
        parts = [call | {"function": call["function"] | {"arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in _pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [part | {"index": index}]} for part in parts]
    for delta, finish in [*((delta, None) for delta in deltas), ({}, choice["finish_reason"])]:
        yield frame(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}, named=False)
    if counted and "usage" in reply:
        yield frame(head | {"choices": [], "usage": reply["usage"]}, named=False)
    yield "data: [DONE]\n\n"


def anthropic_stream(reply, request):
    usage = reply.get("usage")
    start = reply | {"content": [], "stop_reason": None} | ({"usage": usage | {"output_tokens": 1}} if usage else {})
    yield frame({"type": "message_start", "message": start})
    yield frame({"type": "ping"})
    for index, block in enumerate(reply["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            pieces = ["", *_pieces(json.dumps(block["input"]) if block["input"] else "")]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        yield frame({"type": "content_block_start", "index": index, "content_block": block | empty})
        for delta in deltas:
            yield frame({"type": "content_block_delta", "index": index, "delta": delta})
        yield frame({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"], "stop_sequence": None}}
    yield frame(end | ({"usage": {"output_tokens": usage["output_tokens"]}} if usage else {}))
    yield frame({"type": "message_stop"})


def responses_stream(reply, request):
    begun = reply | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(reply["output"]):
        for kind, fields in _item_events(item):
            events.append(
                (kind, {"output_index": index} | ({} if "item" in fields else {"item_id": item["id"]}) | fields)
            )
    events.append((reply["status"], {"response": reply}))
    for number, (kind, fields) in enumerate(events):
        yield frame({"type": f"response.{kind}", "sequence_number": number} | fields)


def _item_events(item):
    if item["type"] == "message":
        [part], place = item["content"], {"content_index": 0}
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        yield from (("output_text.delta", place | {"delta": word, "logprobs": []}) for word in _words(part["text"]))
        yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
    elif item["type"] == "reasoning":
        [part], place = item["summary"], {"summary_index": 0}
        yield "output_item.added", {"item": item | {"summary": []}}
        yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
        yield from (("reasoning_summary_text.delta", place | {"delta": word}) for word in _words(part["text"]))
        yield "reasoning_summary_text.done", place | {"text": part["text"]}
        yield "reasoning_summary_part.done", place | {"part": part}
    else:
        field = "arguments" if item["type"] == "function_call" else "input"
        yield "output_item.added", {"item": item | {field: ""}}
        yield from ((f"{item['type']}_{field}.delta", {"delta": piece}) for piece in _pieces(item[field]))
        yield f"{item['type']}_{field}.done", {field: item[field]}
    yield "output_item.done", {"item": item}


STREAMS = {"/v1/chat/completions": chat_stream, "/v1/messages": anthropic_stream, "/v1/responses": responses_stream}

# What each service sends when it fails after the status has gone out.
ERRORS = {
    "/v1/chat/completions": frame(
        {"error": {"type": "server_error", "message": "Overloaded", "param": None, "code": None}}, named=False
    ),
    "/v1/messages": frame({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
    "/v1/responses": frame(
        {"type": "error", "code": "server_error", "message": "Overloaded", "param": None, "sequence_number": 999}
    ),
}
