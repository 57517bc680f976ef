"""A model server on loopback. It speaks Chat Completions, Responses and Messages, and refuses what they refuse.

    with ModelServer() as server:
        server.script = [calls(("find_order", {"order": "A1"})), says("Done.")]
        ...  # base_url: server.url

Usage is None or (input, output[, cached[, cache_write]]), where input includes the last two. A reply is streamed if
the request asks for that, and a turn's `slowly`, `paused`, `cut` and `failing` say what becomes of its stream.
"""

import json
import selectors
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from tests.standins.model_requests import FAULTS, json_object, signature
from tests.standins.model_streams import ERRORS, STREAMS

USAGE = (100, 20)
STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}

_serial = count(1)


def _id(prefix):
    return f"{prefix}_{next(_serial)}"


class Freeform(str):
    """The input of a custom tool, which is text and not JSON. Only Responses sends it as such."""

    __slots__ = ()


@dataclass
class Turn:
    text: str | None
    calls: list
    usage: tuple | None
    finish: str
    thought: str | None = None
    seconds_apart: float = 0
    upset: str | threading.Event | None = None
    upset_after: str | None = None
    """A text in the event after which the stream is upset. Without one, that happens halfway."""

    def slowly(self, seconds_apart):
        return replace(self, seconds_apart=seconds_apart)

    def paused(self, until, after=None):
        return replace(self, upset=until, upset_after=after)

    def cut(self, after=None):
        return replace(self, upset="cut", upset_after=after)

    def failing(self, after=None):
        return replace(self, upset="error", upset_after=after)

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
        body = {"id": _id("chatcmpl"), "object": "chat.completion", "created": 1, "model": model, "choices": [choice]}
        if self.usage:
            read, written, cached, stored = self.counts()
            body["usage"] = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
            body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": stored}
        return body

    def as_anthropic_message(self, model):
        content = []
        if self.thought:
            content.append({"type": "thinking", "thinking": self.thought, "signature": signature(self.thought)})
        content += [{"type": "text", "text": self.text}] if self.text else []
        # This protocol carries arguments as an object, so broken ones cannot be expressed.
        content += [
            {"type": "tool_use", "id": id, "name": name, "input": json_object(arguments) or {}}
            for id, name, arguments in self.calls
        ]
        body = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model, "content": content}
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
            output.append({"type": "reasoning", "id": _id("rs"), "summary": summary, "encrypted_content": "sealed"})
        if self.text:
            content = [{"type": "output_text", "text": self.text, "annotations": []}]
            message = {"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed"}
            output.append(message | {"content": content, "phase": "commentary" if self.calls else "final_answer"})
        for id, name, arguments in self.calls:
            namespace, _, name = name.rpartition("::")
            call = {"call_id": id, "name": name} | ({"namespace": namespace} if namespace else {})
            if isinstance(arguments, Freeform):
                output.append({"type": "custom_tool_call", "id": _id("ctc"), **call, "input": arguments})
            else:
                output.append({"type": "function_call", "id": _id("fc"), **call, "arguments": arguments})
        body = {"id": _id("resp"), "object": "response", "created_at": 1, "model": model, "output": output}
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


@dataclass
class Stream:
    frames: list
    turn: Turn
    error: str


def says(text, usage=USAGE, finish="stop", thought=None):
    return Turn(text, [], usage, finish, thought)


def calls(*wanted, text=None, usage=USAGE, ids=None, finish="tool_calls", thought=None):
    """Return a turn that calls tools. Each call is (name, arguments): a dict, or a string to be sent as it is.

    In Responses, the name `goals::get_goal` is that of a tool in a namespace.
    """
    ids = ids or [_id("call") for _ in wanted]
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
        self.refusals = []
        """Why each request that broke the protocol's rules was refused."""
        self.hung_up = threading.Event()
        """Set once a client has left in the middle of a stream."""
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
        anthropic = path.startswith("/v1/messages")
        key = headers.get("x-api-key") if anthropic else headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and key != self.key:
            return fails(401, message=f"Incorrect API key provided: {key}", code="invalid_api_key")
        if not (body.get("model") and (body.get("messages") or body.get("input"))):
            return fails(400, message="'model' and 'messages' are required.")
        standard = {name: value for name, value in body.items() if name not in self.added_fields}
        if fault := next(FAULTS[path](standard, headers, self._issued[path, body["model"]]), None):
            self.refusals.append(fault)
            return fails(400, message=fault)
        if path not in STREAMS:
            counted = {"input_tokens": len(json.dumps(body)) // 4}
            return Raw(counted if anthropic else counted | {"object": "response.input_tokens"})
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
        return Stream(list(STREAMS[path](sent, body)), reply, ERRORS[path]) if body.get("stream") else Raw(sent)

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
        if isinstance(reply, Stream):
            try:
                self._stream(reply)
            except ConnectionError:
                self.server.model.hung_up.set()
            return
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

    def _stream(self, stream):
        turn, frames = stream.turn, stream.frames
        upset_at = len(frames) // 2
        if turn.upset_after:
            upset_at = next(index for index, frame in enumerate(frames) if turn.upset_after in frame)
        self.protocol_version = "HTTP/1.1"  # Only chunks let a client tell a cut from an end.
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        for index, frame in enumerate(frames):
            self._send_chunk(frame)
            time.sleep(turn.seconds_apart)
            if index != upset_at or not turn.upset:
                continue
            if turn.upset == "cut":
                return
            if turn.upset == "error":
                self._send_chunk(stream.error)
                break
            while not turn.upset.wait(0.1):
                with selectors.DefaultSelector() as selector:
                    selector.register(self.connection, selectors.EVENT_READ)
                    if selector.select(0):  # The request has been read, so this can only be its end.
                        raise ConnectionResetError
        self._send_chunk("")

    def _send_chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
