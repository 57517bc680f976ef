"""MCP over HTTP, with no sessions and no streams: each POST is answered by itself, so any web process can take it."""

from collections.abc import MutableMapping
from typing import Any

from asgiref.sync import async_to_sync
from django.http import HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from console.api.guard import TokenRequest, token_required


@never_cache
@require_POST
@token_required
def mcp(request: TokenRequest) -> HttpResponse:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from console.mcp_server.server import duplicate_key_error, server_for

    if duplicate := duplicate_key_error(request.body):
        return HttpResponse(duplicate.model_dump_json(exclude_unset=True), "application/json", status=400)
    manager = StreamableHTTPSessionManager(server_for(request.token.actor), stateless=True, json_response=True)
    headers = [(name.lower().encode(), value.encode("latin-1", "replace")) for name, value in request.headers.items()]
    scope = {"type": "http", "method": "POST", "path": request.path, "query_string": b"", "headers": headers}
    return async_to_sync(_exchange)(manager, scope, request.body)


async def _exchange(manager: Any, scope: dict[str, Any], body: bytes) -> HttpResponse:
    """Pass one request to the MCP library, which speaks ASGI where the console speaks WSGI."""
    import anyio

    response, unread = HttpResponse(), [{"type": "http.request", "body": body}]

    async def receive() -> dict[str, Any]:
        if not unread:
            await anyio.sleep_forever()  # It is listening for a disconnection, of which WSGI does not tell.
        return unread.pop()

    async def send(message: MutableMapping[str, Any]) -> None:
        response.status_code = message.get("status", response.status_code)
        for name, value in message.get("headers", []):
            response[name.decode()] = value.decode()
        response.write(message.get("body", b""))

    async with manager.run():
        await manager.handle_request(scope, receive, send)
    return response
