"""MCP over HTTP, with no sessions and no streams: each POST is answered by itself, so any web process can take it."""

from collections.abc import MutableMapping
from typing import Any

from asgiref.sync import async_to_sync
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from console.api.errors import error
from console.api.guard import LARGEST_BODY
from rulings.people import tokens


@login_not_required
@csrf_exempt  # No cookie counts here.
@never_cache
@require_POST
def mcp(request: HttpRequest) -> HttpResponse:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (token := tokens.authenticate(secret.strip())):
        fix = "Make one at /tokens/, and send `Authorization: Bearer TOKEN`."
        response = error(401, "The token is missing, unknown, expired or revoked.", fix)
        response["WWW-Authenticate"] = "Bearer"
        return response
    from console.api.throttling import over_the_limit

    if refusal := over_the_limit(request, token):
        return refusal
    if len(request.body) > LARGEST_BODY:
        return error(413, f"The body is larger than {LARGEST_BODY:,} bytes.", "Send less.")

    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from console.mcp_server.server import duplicate_key_error, server_for

    if duplicate := duplicate_key_error(request.body):
        return HttpResponse(duplicate.model_dump_json(exclude_unset=True), "application/json", status=400)
    manager = StreamableHTTPSessionManager(server_for(token.actor), stateless=True, json_response=True)
    headers = [(name.lower().encode(), value.encode("latin-1", "replace")) for name, value in request.headers.items()]
    scope = {"type": "http", "method": "POST", "path": request.path, "query_string": b"", "headers": headers}
    return async_to_sync(_exchange)(manager, scope, request.body)


async def _exchange(manager: Any, scope: dict[str, Any], body: bytes) -> HttpResponse:
    """The library speaks ASGI, and the console WSGI."""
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


urlpatterns = [re_path(r"^mcp/?$", mcp, name="mcp")]
