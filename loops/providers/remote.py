"""One request to a model over HTTP, through pydantic-ai."""

import threading
from typing import Any

import anyio
import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelEmptyResponseError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from loops.providers.connections import model_for
from loops.providers.failures import explain
from loops.providers.history import from_wire, plain_name, to_wire
from loops.providers.messages import Reply, Request, ToolOffer
from loops.providers.portal import wait
from loops.providers.schemas import enforceable
from loops.providers.spec import ModelSpec

CONNECT_SECONDS = 10


def complete(spec: ModelSpec, headers: dict[str, str], request: Request, abandoned: threading.Event) -> Reply:
    model = model_for(spec, headers)
    history = to_wire(request, model.system)
    tools = _tools(spec, request)
    output = _native_output(spec, model, request.output_schema)
    parameters = ModelRequestParameters(
        function_tools=tools, output_mode="native" if output else "text", output_object=output
    )
    settings = _settings(spec, model)
    if tools and (request.tool_use == "none" or not request.tools):
        settings["tool_choice"] = "none"

    async def ask() -> Reply:
        try:
            with anyio.fail_after(spec.timeout_seconds):  # The client's own timeout restarts with every byte.
                response = await model_request(
                    model, history, model_settings=settings, model_request_parameters=parameters
                )
            return from_wire(response)
        except ModelEmptyResponseError:
            return Reply()
        except Exception as error:  # The SDKs do not validate replies, so an odd one can raise anything.
            raise explain(error, spec) from None  # The cause may quote the key.

    return wait(ask, abandoned)


def _settings(spec: ModelSpec, model: Model) -> Any:
    # Connecting gives up first, so that a server never reached is not taken for one that may have billed us.
    timeout = httpx2.Timeout(spec.timeout_seconds, connect=min(CONNECT_SECONDS, spec.timeout_seconds / 2))
    settings: dict[str, Any] = {"max_tokens": spec.output_allowances[-1], "timeout": timeout}
    if spec.temperature is not None:
        settings["temperature"] = spec.temperature
    if spec.reasoning_effort and spec.provider == "anthropic":
        settings["thinking"] = spec.reasoning_effort != "none" and spec.reasoning_effort
    elif spec.reasoning_effort:
        settings["openai_reasoning_effort"] = spec.reasoning_effort
    if spec.provider == "anthropic":
        settings["anthropic_cache_messages"] = True
        if spec.temperature is not None:  # Later versions of the API have no temperature.
            settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    elif not spec.base_url:
        settings["openai_store"] = False
        if not spec.price:  # The listed prices are this tier's, and a project can be set to a dearer one.
            settings["openai_service_tier"] = "default"
    return settings


def _tools(spec: ModelSpec, request: Request) -> list[ToolDefinition]:
    offers = request.tools if request.tool_use == "auto" else []
    if spec.provider == "anthropic" and not offers:
        # Anthropic wants tools defined wherever the history holds calls.
        replies = [message for message in request.messages if isinstance(message, Reply)]
        if called := sorted({plain_name(call.name) for reply in replies for call in reply.calls}):
            offers = request.tools or [ToolOffer(name=name, description="", parameters={}) for name in called]
    return [
        ToolDefinition(
            name=offer.name,
            description=offer.description,
            parameters_json_schema={"type": "object", "properties": {}} | offer.parameters,
            strict=False,
        )
        for offer in offers
    ]


def _native_output(spec: ModelSpec, model: Model, schema: dict[str, Any] | None) -> OutputObjectDefinition | None:
    """The schema, if the provider can take it. The caller states it in the prompt and checks the reply either way."""
    if schema and model.profile.get("supports_json_schema_output") and enforceable(spec.provider, schema):
        return OutputObjectDefinition(schema, name="answer", strict=spec.provider == "anthropic")
    return None
