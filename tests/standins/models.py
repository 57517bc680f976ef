"""A model server on loopback. It speaks Chat Completions, Responses and Messages, and refuses what they refuse.

    with ModelServer() as server:
        server.script = [calls(("find_order", {"order": "A1"})), says("Done.")]
        ...  # base_url: server.url

Usage is None or (input, output[, cached[, cache_write]]), where input includes the last two.
"""

import json
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.standins.model_requests import FAULTS, json_object

USAGE = (100, 20)
STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}

_serial = count(1)


@dataclass
class Turn:
    text: str | None
    calls: list
    usage: tuple | None
    finish: str
    thought: str | None = None

    def counts(self):
        return (*self.usage, 0, 0)[:4]

    def as_chat_completion(self, model):
        message = {"role": "assistant", "content": self.text}
        if self.thought:
            message["reasoning_content"] = self.thought
        if self.calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for id, name, arguments in self.calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": self.finish}
        body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
        if self.usage:
            read, written, cached, stored = self.counts()
            body["usage"] = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
            body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": stored}
        return body

    def as_anthropic_message(self, model):
        content = [{"type": "thinking", "thinking": self.thought, "signature": "signed"}] if self.thought else []
        content += [{"type": "text", "text": self.text}] if self.text else []
        # This protocol carries arguments as an object, so broken ones cannot be expressed.
        content += [
            {"type": "tool_use", "id": id, "name": name, "input": json_object(arguments) or {}}
            for id, name, arguments in self.calls
        ]
        body = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": content}
        body["stop_reason"] = STOP_REASONS.get(self.finish, self.finish)
        if self.usage:
            read, written, cached, stored = self.counts()
            body["usage"] = {"input_tokens": read - cached - stored, "output_tokens": written}
            body["usage"] |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": stored}
        return body

    def as_response(self, model):
        output = []
        if self.thought:
            summary = [{"type": "summary_text", "text": self.thought}]
            output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"})
        if self.text:
            content = [{"type": "output_text", "text": self.text, "annotations": []}]
            message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
            output.append(message | {"phase": "commentary" if self.calls else "final_answer"})
        output += [
            {"type": "function_call", "id": f"fc_{next(_serial)}", "call_id": id, "name": name, "arguments": arguments}
            for id, name, arguments in self.calls
        ]
        body = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "output": output}
        body |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        if reason := {"length": "max_output_tokens", "content_filter": "content_filter"}.get(self.finish):
            body |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        else:
            body["status"] = "completed" if self.finish in STOP_REASONS else self.finish
        if self.usage:
            read, written, cached, stored = self.counts()
            body["usage"] = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
            body["usage"]["input_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": stored}
            body["usage"]["output_tokens_details"] = {"reasoning_tokens": 0}
        return body


@dataclass
class Raw:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def says(text, usage=USAGE, finish="stop", thought=None):
    return Turn(text, [], usage, finish, thought)


def calls(*wanted, text=None, usage=USAGE, ids=None, finish="tool_calls", thought=None):
    """Return a turn that calls tools. Each call is (name, arguments): a dict, or a string to be sent as it is."""
    ids = ids or [f"call_{next(_serial)}" for _ in wanted]
    made = [
        (id, name, arguments if isinstance(arguments, str) else json.dumps(arguments))
        for id, (name, arguments) in zip(ids, wanted, strict=True)
    ]
    return Turn(text, made, usage, finish, thought)


def fails(status, retry_after=None, message="Something went wrong.", code=None, **more):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    error = {"type": code or ("api_error" if status >= 500 else "invalid_request_error"), "message": message}
    return Raw({"type": "error", "error": error | {"code": code, **more}}, status, headers)


def raw(body, status=200):
    """Return a reply of any shape. Bytes and strings are sent as they are, and anything else as JSON."""
    return Raw(body, status)


class ModelServer:
    """A model that answers from `respond(body)` if that is set, or else from `script` in order. `respond` may block."""

    def __init__(self, script=(), *, key=None, port=0):
        self.script = list(script)
        self.respond = None
        self.key = key
        self.requests = []
        """The body of every request, the refused ones included."""
        self.headers = []
        self.added_fields = set()
        """Fields of a request that this server takes besides the protocol's own."""
        self._issued = defaultdict(dict)
        """Replies with thoughts, which must come back unchanged: by path and model, then by the first call's id."""
        self._http = _Server(("127.0.0.1", port), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, path, headers, body):
        self.headers.append(headers)
        self.requests.append(body)
        if path not in FAULTS:
            return fails(404, message=f"There is nothing at {path}.")
        anthropic = path == "/v1/messages"
        key = headers.get("x-api-key") if anthropic else headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and key != self.key:
            return fails(401, message=f"Incorrect API key provided: {key}", code="invalid_api_key")
        if not (body.get("model") and (body.get("messages") or body.get("input"))):
            return fails(400, message="'model' and 'messages' are required.")
        standard = {name: value for name, value in body.items() if name not in self.added_fields}
        if fault := next(FAULTS[path](standard, headers, self._issued[path, body["model"]]), None):
            return fails(400, message=fault)
        reply = self.respond(body) if self.respond else self._next()
        if isinstance(reply, Raw):
            return reply
        forms = {"/v1/messages": reply.as_anthropic_message, "/v1/responses": reply.as_response}
        sent = forms.get(path, reply.as_chat_completion)(body["model"])
        if path == "/v1/responses" and "reasoning.encrypted_content" not in body.get("include", []):
            for item in sent["output"]:
                item.pop("encrypted_content", None)
        if reply.thought and reply.calls:
            self._issued[path, body["model"]][reply.calls[0][0]] = sent
        return Raw(sent)

    def _next(self):
        try:
            return self.script.pop(0)
        except IndexError:
            return fails(400, message="The stand-in's script has run out.")


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.model.answer(self.path.partition("?")[0], headers, body)
        payload = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
        payload = payload.encode() if isinstance(payload, str) else payload
        with suppress(ConnectionError):  # Tests of timeouts, stops and kills hang up first.
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(payload),
                **reply.headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass
