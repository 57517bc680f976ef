"""The SDK clients, built so that nothing in the environment decides where a request goes or what it carries."""

import threading
from importlib import import_module
from typing import Any

from pydantic_ai.models import Model

from loops.providers.dialects import Dialect
from loops.providers.spec import ModelSpec
from loops.providers.transport import ModelHttp

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"
# Given no key, the SDKs look for one. They get this instead, and ModelHttp sets the real header.
NO_KEY = "unused"

_models: dict[tuple[object, ...], Model] = {}
_building = threading.Lock()


def model_for(spec: ModelSpec, headers: dict[str, str], dialect: Dialect) -> Model:
    """Call this off the event loop, as the first call imports an SDK; use the model only on the loop."""
    wording = dialect.protocol, dialect.limit_field, dialect.encrypted_reasoning
    identity = (spec.model, spec.base_url, *wording, *sorted(headers.items()))
    if identity not in _models:
        with _building:
            if identity not in _models:
                import_module("genai_prices.data")  # Otherwise loaded on the loop, by the first reply.
                is_anthropic = dialect.protocol == "messages"
                _models[identity] = _anthropic(spec, headers) if is_anthropic else _openai(spec, headers, dialect)
    return _models[identity]


def api_address(spec: ModelSpec) -> str:
    """Give the address as the provider's SDK takes it. Anthropic's adds the `/v1` itself."""
    if spec.provider == "anthropic":
        return (spec.base_url or ANTHROPIC_URL).removesuffix("/v1")
    return spec.base_url or OPENAI_URL


def _openai(spec: ModelSpec, headers: dict[str, str], dialect: Dialect) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.providers.openai import OpenAIProvider

    from loops.providers.openai_models import ChatModel, ResponsesModel

    http = ModelHttp(headers)
    client = AsyncOpenAI(base_url=api_address(spec), api_key=NO_KEY, max_retries=0, http_client=http)
    provider = OpenAIProvider(openai_client=client)
    profile: Any = {"json_schema_transformer": None}  # Schemas go as they were written.
    if dialect.protocol == "responses":
        # The name says nothing of these: an Azure deployment can be called anything.
        profile["openai_supports_phase"] = True
        profile["openai_supports_encrypted_reasoning_content"] = dialect.encrypted_reasoning
        _ = client.responses  # The SDK imports each resource on first use.
        return ResponsesModel(spec.model_name, provider=provider, profile=profile)

    profile["openai_chat_supports_max_completion_tokens"] = dialect.limit_field == "max_completion_tokens"
    profile["openai_chat_function_tools_require_reasoning_off"] = False  # Another server may well allow both.
    _ = client.chat.completions
    return ChatModel(spec.model_name, provider=provider, profile=profile)


def _anthropic(spec: ModelSpec, headers: dict[str, str]) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    http = ModelHttp(headers)
    client = AsyncAnthropic(base_url=api_address(spec), api_key=NO_KEY, max_retries=0, http_client=http)
    _ = client.beta.messages
    return AnthropicModel(spec.model_name, provider=AnthropicProvider(anthropic_client=client))
