"""Why a call failed, in our terms: whether to try again, whether it may have cost money, and what to tell a person."""

import re

import httpx2
from pydantic_ai.exceptions import (
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelTimeoutError,
    UserError,
)

from loops.providers.errors import BadRequest, ContextOverflow, ModelError, Outage
from loops.providers.spec import ModelSpec
from rulings.formats import duration
from rulings.text import storable
from rulings.workspace.secrets import redact

LONGEST_QUOTE = 500
# pydantic-ai knows a wording only under its maker's protocol, and a proxy passes on any.
OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the context window"  # OpenAI, vLLM
    r"|prompt is too long|exceed context limit"  # Anthropic
    r"|exceed_context_size|exceeds the available context"  # llama.cpp
    r"|longer than the maximum model length|context length is only",  # vLLM
    re.IGNORECASE,
)


def explain(error: Exception, spec: ModelSpec) -> ModelError:
    model = f"The model '{spec.name}'"
    if isinstance(error, ModelHTTPError):
        return _refusal(error, spec, f"HTTP {error.status_code}: {_quote(_message(error.body))}")
    if isinstance(error, TimeoutError) or (isinstance(error, ModelTimeoutError) and error.phase == "read"):
        return Outage(
            f"{model} did not answer within {duration(spec.timeout_seconds)}. If it is slow, raise timeout_seconds.",
            maybe_billed=True,
        )
    if isinstance(error, ModelConnectionError) and _was_sent(error):
        return Outage(f"{model} dropped the connection before it answered. ({_quote(error)})", maybe_billed=True)
    if isinstance(error, ModelConnectionError):
        return Outage(f"{model} could not be reached. Check {spec.base_url or 'the network'}. ({_quote(error)})")
    if 300 <= getattr(error.__cause__, "status_code", 0) < 400:
        return ModelError(f"{model} redirected the call, which is never followed. Write the final address as base_url.")
    if isinstance(error, UserError):
        return ModelError(f"{model} cannot take this request. Change the step or the model. ({_quote(error)})")
    return ModelError(
        f"{model} sent an answer that could not be read. Check that its base_url is the address of the API itself, "
        f"which usually ends in /v1. ({_quote(error)})",
        maybe_billed=True,
    )


def _was_sent(error: BaseException) -> bool:
    dropped = isinstance(error, httpx2.ReadError | httpx2.RemoteProtocolError)
    return dropped or (error.__cause__ is not None and _was_sent(error.__cause__))


def _refusal(error: ModelHTTPError, spec: ModelSpec, said: str) -> ModelError:
    status, body, model = error.status_code, str(error.body), f"the model '{spec.name}'"
    if status in (401, 403):
        if spec.key_name is None:
            return ModelError(f"The server of {model} refused a call without a key. Set api_key_env. ({said})")
        return ModelError(
            f"The key for {model} was refused. Paste a valid key in Settings as {spec.key_name}, "
            f"or correct the environment variable of that name, which wins if it is set. ({said})"
        )
    if isinstance(error, ModelQuotaExceededError) or error.provider_error_code == "api_key_spend_limit_exceeded":
        return ModelError(
            f"The account behind {model} is out of credit, or at its spending limit. "
            f"Top it up or raise the limit with the provider. ({said})"
        )
    if status == 429 and "Request too large" in body:  # For a whole minute's allowance, so no wait helps.
        return ContextOverflow(
            f"The request is larger than the account's rate limit for {model}. Shorten the prompt or the tools' "
            f"results, lower max_output_tokens, or have the provider raise the limit. ({said})"
        )
    if isinstance(error, ModelContextWindowExceededError) or status == 413 or (status != 429 and OVERFLOW.search(body)):
        return ContextOverflow(
            f"The conversation is longer than {model} can read. Shorten the prompt or the tools' results, "
            f"lower max_output_tokens, or choose a model with a longer context. ({said})"
        )
    if status in (408, 409, 429) or status >= 500:
        trouble = "is limiting our rate" if status == 429 else "is unavailable"
        return Outage(f"The provider of {model} {trouble}. ({said})", retry_after=error.retry_after)
    refused = BadRequest if status in (400, 422) else ModelError
    return refused(f"The provider of {model} refused the request. Check the model's name and settings. ({said})")


def _message(body: object) -> object:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return body or "no reason given"


def _quote(said: object) -> str:
    """Some servers repeat the key that they refuse, so it is blanked before the text is cut."""
    return storable(" ".join(redact(str(said)).split())[:LONGEST_QUOTE])
