"""The gateway as an ASGI application. It answers everything under `/gateway/`, and knows nothing of Django's views."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
from django.db import Error
from django.utils.module_loading import import_string
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from loops.gateway import callers, command_runs, upstream
from loops.gateway.callers import Caller
from loops.gateway.line import Line
from loops.gateway.protocols.anthropic import Messages
from loops.gateway.protocols.base import Protocol, Rejected
from loops.gateway.protocols.chat_completions import ChatCompletions
from loops.gateway.protocols.responses import Responses
from loops.gateway.relay import Relay
from loops.gateway.requests import parse_body
from loops.gateway.threads import in_thread
from loops.gateway.upstream import Providers
from loops.gateway.watching import Watcher
from loops.providers import client
from loops.providers.messages import ModelError
from loops.providers.spec import ModelSpec

logger = logging.getLogger(__name__)

PREFIX = "/gateway/v1"
MCP_EXCHANGE = "loops.gateway.mcp_server.Exchange"  # The MCP library takes over a second to import.
ANTHROPIC, OPENAI = Messages(), Responses()
PROTOCOLS = [ANTHROPIC, OPENAI, ChatCompletions()]

Handler = Callable[[Protocol, Caller, Line], Awaitable[None]]


class Gateway:
    """Serves the holders of gateway tokens, or whoever `authenticate` finds for a key. Use it on one event loop."""

    def __init__(self, authenticate: Callable[[str], Caller] = callers.authenticate) -> None:
        self.authenticate, self.providers, self.watcher = authenticate, Providers(), Watcher()
        self.routes: dict[tuple[str, str], tuple[Handler, Protocol | None]] = {
            ("GET", f"{PREFIX}/models"): (self._list_models, None),
            ("POST", "/gateway/runs"): (partial(_answer, command_runs.answer_opening), None),
            ("POST", "/gateway/runs/close"): (partial(_answer, command_runs.answer_closing), None),
            **{("POST", PREFIX + each.path): (self._relay, each) for each in PROTOCOLS},
            **{("POST", PREFIX + path): (self._count, each) for each in PROTOCOLS if (path := each.counting_path)},
            **{(method, "/gateway/mcp"): (self._serve_tools, None) for method in ("POST", "GET", "DELETE")},
        }

    async def aclose(self) -> None:
        await self.providers.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        line = Line(scope, receive, send)
        handler, protocol = self.routes.get((scope["method"], scope["path"].rstrip("/")), (self._not_found, None))
        protocol = protocol or (ANTHROPIC if "anthropic-version" in line.headers else OPENAI)
        try:
            with suppress(ClientDisconnect):
                await handler(protocol, await in_thread(self.authenticate, line.key), line)
        except Rejected as why:
            await line.refuse(protocol, why)
        except Exception as fault:
            logger.exception("The gateway failed on %s %r.", scope["method"], scope["path"])
            if not line.begun:  # Otherwise the server cuts the connection, which tells the client as much.
                await line.refuse(protocol, _apology(fault))

    async def _relay(self, protocol: Protocol, caller: Caller, line: Line) -> None:
        raw = await line.read()
        await line.unless_hung_up(partial(Relay(protocol, caller, line, self.providers, self.watcher).carry, raw))

    async def _serve_tools(self, protocol: Protocol, caller: Caller, line: Line) -> None:
        if not isinstance(caller, callers.TokenHolder):
            raise Rejected("Only a gateway loop has tools to serve.", status=404, code="not_found")
        exchange = await anyio.to_thread.run_sync(import_string, MCP_EXCHANGE)
        await exchange(caller, line).answer()

    async def _list_models(self, protocol: Protocol, caller: Caller, line: Line) -> None:
        offered = [model for model in await in_thread(caller.models) if model.provider == protocol.provider]
        names = dict.fromkeys(name for model in offered for name in (model.name, model.model_name))
        await line.answer(to_json(protocol.model_list(list(names))))

    async def _count(self, protocol: Protocol, caller: Caller, line: Line) -> None:
        """Relay a request to count tokens. It costs nothing and has no reply, so it belongs to no run."""
        model, ours, body = await in_thread(_prepare_count, protocol, caller, await line.read())
        headers, path = upstream.headers_for(protocol, line.headers, ours), f"{protocol.counting_path}{line.query}"
        try:
            async with self.providers.post(model, path, headers, body) as response:
                await line.answer(await response.aread())
        except upstream.ProviderFailed as failure:
            if not (said := failure.answer):
                raise
            await line.answer(said.body, said.status, said.headers)

    async def _not_found(self, protocol: Protocol, caller: Caller, line: Line) -> None:
        served = ", ".join(f"{method} {path}" for method, path in self.routes)
        cause = f"The gateway has no {line.request.method} {line.request.scope['path'][:200]}."
        raise Rejected(cause, f"It has {served}.", status=404, code="not_found")


async def _answer(service: Callable[[Caller, bytes], object], protocol: Protocol, caller: Caller, line: Line) -> None:
    await line.answer(to_json(await in_thread(service, caller, await line.read())))


def _prepare_count(protocol: Protocol, caller: Caller, raw: bytes) -> tuple[ModelSpec, dict[str, str], bytes]:
    body = parse_body(raw)
    model = caller.model_named(str(body.get("model")), protocol)
    caller.require_reachable(model)
    try:
        return model, client.request_headers(model), to_json(body | {"model": model.model_name})
    except ModelError as error:
        raise Rejected(str(error), status=424, code="model_not_ready") from None


def _apology(fault: Exception) -> Rejected:
    if isinstance(fault, Error):
        return Rejected("The console's database does not answer.", "Try again shortly.", status=503, retry_after=5)
    return Rejected("The gateway failed.", "The console's log says how.", status=500)
