"""The SDK clients, built so that nothing in the environment decides where a request goes or what it carries."""

import threading
from importlib import import_module
from typing import Any

from pydantic_ai.models import Model

from loops.providers.spec import ModelSpec
from loops.providers.transport import ModelHttp

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"
# Given no key, the SDKs look for one. They get this instead, and ModelHttp sets the real header.
NO_KEY = "unused"

_models: dict[tuple[object, ...], Model] = {}
_building = threading.Lock()


def model_for(spec: ModelSpec, headers: dict[str, str]) -> Model:
    """Call this off the event loop, as the first call imports an SDK; use the model only on the loop."""
    identity = (spec.model, spec.base_url, spec.protocol, spec.output_limit_field, *sorted(headers.items()))
    if identity not in _models:
        with _building:
            if identity not in _models:
                import_module("genai_prices.data")  # Otherwise loaded on the loop, by the first reply.
                _models[identity] = (_anthropic if spec.provider == "anthropic" else _openai)(spec, headers)
    return _models[identity]


def _openai(spec: ModelSpec, headers: dict[str, str]) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    http = ModelHttp(headers)
    client = AsyncOpenAI(base_url=spec.base_url or OPENAI_URL, api_key=NO_KEY, max_retries=0, http_client=http)
    provider = OpenAIProvider(openai_client=client)
    profile: Any = {"json_schema_transformer": None}  # Schemas go as they were written.
    known = provider.model_profile(spec.model_name) or {}
    needs_responses = not spec.base_url and known.get("openai_chat_function_tools_require_reasoning_off")
    if spec.protocol == "responses" or (needs_responses and not spec.protocol):
        _ = client.responses  # The SDK imports each resource on first use.
        return OpenAIResponsesModel(spec.model_name, provider=provider, profile=profile)

    limit_field = spec.output_limit_field or ("max_tokens" if spec.base_url else "max_completion_tokens")
    profile["openai_chat_supports_max_completion_tokens"] = limit_field == "max_completion_tokens"
    profile["openai_chat_function_tools_require_reasoning_off"] = False  # Another server may well allow both.
    _ = client.chat.completions
    return OpenAIChatModel(spec.model_name, provider=provider, profile=profile)


def _anthropic(spec: ModelSpec, headers: dict[str, str]) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    address = (spec.base_url or ANTHROPIC_URL).removesuffix("/v1")
    http = ModelHttp(headers)
    client = AsyncAnthropic(base_url=address, api_key=NO_KEY, max_retries=0, http_client=http)
    _ = client.beta.messages
    return AnthropicModel(spec.model_name, provider=AnthropicProvider(anthropic_client=client))
