"""pydantic-ai's two OpenAI models, taught to read what the many servers that imitate OpenAI really send."""

import json
from typing import Any

from pydantic_ai import messages as wire
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.usage import RequestUsage

from loops.providers.endings import read_openai_usage
from loops.providers.messages import Usage

# The fields of an assistant message that its server wants back untouched.
REASONING_FIELDS = (
    "reasoning",  # Ollama, vLLM, Groq
    "reasoning_content",  # DeepSeek, llama.cpp
    "reasoning_details",  # OpenRouter
    "thinking_blocks",  # LiteLLM
    "extra_content",  # Gemini
    "encrypted_content",
)


class ChatModel(OpenAIChatModel):
    def _process_response(self, response: Any, **_: Any) -> wire.ModelResponse:
        """Read only what we use. pydantic-ai validates every field, and cuts `<think>` out of any part of a text."""
        body = response.model_dump(warnings=False)
        if not {"choices", "usage"} & response.model_fields_set:
            raise ValueError("It has no choices.")
        choice = (body["choices"] or [{}])[0]
        message = choice.get("message") or {}
        # OpenRouter can say "stop" while the model's own host says why it really stopped.
        finish = [choice.get(name) for name in ("finish_reason", "native_finish_reason")]
        return wire.ModelResponse(
            self._parts(message),
            usage=_read_usage(body["usage"]),
            provider_details={
                "finish_reason": " ".join(dict.fromkeys(str(each) for each in finish if each)),
                "refusal": message.get("refusal"),
                "fingerprint": body.get("system_fingerprint"),
                "rendered": (body.get("_debug_info") or {}).get("rendered_template"),
            },
        )

    def _parts(self, message: dict[str, Any]) -> list[wire.ModelResponsePart]:
        parts: list[wire.ModelResponsePart] = []
        kept = {name: message[name] for name in REASONING_FIELDS if message.get(name) is not None}
        content = message.get("content")
        if isinstance(content, list):
            blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
            if any(block.get("type") == "thinking" for block in blocks):
                kept["content"] = content
            content = "".join(b.get("text") or "" for b in blocks if b.get("type") in ("text", "output_text", None))
        if kept:
            parts.append(wire.ThinkingPart("", provider_name=self.system, provider_details={"message": kept}))
        if content is not None:
            parts.append(wire.TextPart(_as_text(content)))
        older_form = [{"function": message["function_call"]}] if message.get("function_call") else []
        for call in message.get("tool_calls") or older_form:
            function, signed = call.get("function") or {}, call.get("extra_content")
            parts.append(
                wire.ToolCallPart(
                    str(function.get("name") or ""),
                    _as_text(function.get("arguments") or ""),
                    str(call.get("id") or ""),
                    provider_name=self.system,
                    provider_details={"extra_content": signed} if signed else None,
                )
            )
        return parts

    def _map_model_response(self, message: wire.ModelResponse) -> Any:
        mapped: Any = super()._map_model_response(message)
        for part in message.parts:
            if isinstance(part, wire.ThinkingPart) and part.provider_details:
                mapped |= part.provider_details.get("message", {})
        return mapped


class ResponsesModel(OpenAIResponsesModel):
    def _map_usage(self, response: Any) -> RequestUsage:
        return _read_usage(response.model_dump(include={"usage"}, warnings=False)["usage"])


def _read_usage(reported: Any) -> RequestUsage:
    usage = read_openai_usage(reported) or Usage()
    return RequestUsage(
        input_tokens=usage.input,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
