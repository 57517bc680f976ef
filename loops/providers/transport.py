"""The HTTP client under both SDKs: it decides what a request carries, and mends what a careless server sends back."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import cache
from typing import Any

import httpx2

from loops.providers.spec import HTTP_HEADERS

LARGEST_REPLY = 20_000_000
"""The most bytes in a reply once it is unpacked. A few kilobytes of gzip can unpack to gigabytes."""
PROTOCOL_HEADERS = {*HTTP_HEADERS, "anthropic-beta", "anthropic-version", "user-agent"}
DUPLICATE = "(has a duplicate key)"
# For an error that came as HTTP 200 and names no status. Any other is taken for a 424, which is not tried again.
STATUSES = {
    "rate.?limit|too many requests|resource.exhausted|insufficient_quota": 429,
    "overloaded|unavailable|server.error|api_error|internal|time.?out|timed out|try again|upstream": 503,
    "authentication|api.key": 401,
    "not.found": 404,
    "invalid_(request|prompt)|content.filter|policy": 400,
}

ssl_context = cache(httpx2.create_ssl_context)  # Reading the certificates takes a tenth of a second.


class ModelHttp(httpx2.AsyncClient):
    """An HTTP client that sends only the model's own headers, and mends each reply before the SDK reads it."""

    def __init__(self, credentials: dict[str, str]) -> None:
        # A redirect would carry the key to an address that the owner never named.
        super().__init__(
            verify=ssl_context(),
            follow_redirects=False,
            limits=httpx2.Limits(max_keepalive_connections=20),
            event_hooks={"response": [limit_reply_size]},
        )
        self.credentials = credentials

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        # The SDKs add headers from variables such as OPENAI_ORG_ID and ANTHROPIC_CUSTOM_HEADERS.
        for name in set(request.headers) - PROTOCOL_HEADERS:
            del request.headers[name]
        request.headers.update(self.credentials)
        response = await super().send(request, **options)
        if response.status_code != 200:
            return response
        status, body = 200, None
        if not (content := await response.aread()).strip():
            # OpenRouter and DeepSeek send blank lines while a call waits its turn, and can give up with no more.
            status, body = 504, {"error": {"message": "The reply was blank."}}
        else:
            with suppress(ValueError, TypeError, AttributeError, LookupError):  # The SDK reports what is past mending.
                status, body = _mended(json.loads(content, object_pairs_hook=_marking_duplicates), request.url.path)
        if body is None:
            return response
        headers = {"content-type": "application/json", "retry-after": response.headers.get("retry-after", "")}
        return httpx2.Response(status, headers=headers, content=json.dumps(body), request=request)


async def limit_reply_size(response: httpx2.Response) -> None:
    """Make reading too large a reply raise `httpx2.ReadError`. This is a response hook for an `AsyncClient`."""

    async def chunks() -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(response.aiter_bytes()) as unpacked:
            async for chunk in unpacked:
                if (size := size + len(chunk)) > LARGEST_REPLY:
                    raise httpx2.ReadError(f"The reply is over {LARGEST_REPLY:,} bytes.", request=response.request)
                yield chunk

    async def read() -> bytes:
        if not hasattr(response, "_content"):
            response._content = b"".join([chunk async for chunk in chunks()])
        return response.content

    response.aread = read  # type: ignore[method-assign]  # httpx2 has no setting for this.


def _marking_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Mark an object that has a key twice. Parsing keeps one value, and would hide that a call was ambiguous."""
    found = dict(pairs)
    return found if len(found) == len(pairs) else found | {DUPLICATE: True}


def _mended(body: Any, path: str) -> tuple[int, dict[str, Any]]:
    """Return the status and the body that the server should have sent."""
    if isinstance(body, list):  # Gemini wraps an error in one.
        (body,) = body
    choice = (body.get("choices") or [{}])[0]
    if error := body.get("error") or choice.get("error") or (body.get("object") == "error" and body):
        error = error if isinstance(error, dict) else {"message": str(error)}
        message, usage = choice.get("message") or {}, body.get("usage") or {}
        written = message.get("content") or message.get("tool_calls") or body.get("output") or body.get("content")
        if not (written or usage.get("completion_tokens") or usage.get("output_tokens")):
            return status_of(error), {"error": error}
        # The model had begun, so the call is paid for. It is read as a reply that ended for this reason.
        _end_with(body, choice, f"error {error.get('code') or error.get('type') or ''}".strip())
    calls = (choice.get("message") or {}).get("tool_calls") or body.get("content") or body.get("output")
    if f'"{DUPLICATE}": true' in json.dumps(calls):
        _end_with(body, choice, "malformed call, with a key given twice")
    if path.endswith("/messages"):
        _mend_message(body)
    elif path.endswith("/responses"):
        _mend_response(body)
    return 200, body


def _end_with(body: dict[str, Any], choice: dict[str, Any], reason: str) -> None:
    """Put the reason where each of the three protocols looks for it."""
    choice["finish_reason"] = reason
    body |= {"error": None, "choices": [choice], "stop_reason": reason, "incomplete_details": {"reason": reason}}


def status_of(error: dict[str, Any]) -> int:
    """Return the status that an error which came as HTTP 200 should have had."""
    for name in ("code", "status", "status_code"):
        if re.fullmatch(r"[45]\d\d", str(error.get(name))):
            return int(error[name])
    said = str(error)
    return next((status for wording, status in STATUSES.items() if re.search(wording, said, re.IGNORECASE)), 424)


def _fill(value: dict[str, Any], **defaults: Any) -> None:
    value.update({name: default for name, default in defaults.items() if value.get(name) is None})


def _mend_message(body: dict[str, Any]) -> None:
    _fill(body, usage={})
    if not all(isinstance(body["usage"].get(name), int) for name in ("input_tokens", "output_tokens")):
        body["usage"] = {"input_tokens": 0, "output_tokens": 0}
    if body.get("stop_reason"):
        _fill(body, content=[])
    if isinstance(body["content"], str):
        body["content"] = [{"type": "text", "text": body["content"]}]
    for block in body["content"]:
        if block["type"] == "text":
            _fill(block, text="")
        elif block["type"] == "tool_use":
            _fill(block, id="", name="", input={})


def _mend_response(body: dict[str, Any]) -> None:
    if body.get("status"):
        _fill(body, output=[])
    if not (body.get("incomplete_details") or {}).get("reason"):
        body["incomplete_details"] = None  # Otherwise it hides the status.
    for item in body["output"]:
        if item["type"] == "message":
            _fill(item, content=[])
        elif item["type"] == "function_call":
            _fill(item, call_id="", name="", arguments="")
