"""One call to a model. Retries, money and the journal are the caller's business."""

import threading

from loops.providers.event_loop import Abandoned
from loops.providers.messages import ModelError, Reply, Request
from loops.providers.spec import IN_PROCESS_PROVIDERS, ModelSpec, fits_in_a_header
from rulings.base.errors import Refused
from rulings.workspace import secrets


def complete(
    spec: ModelSpec, headers: dict[str, str], request: Request, abandoned: threading.Event, allowance: int | None = None
) -> Reply:
    """Get one reply of at most `allowance` tokens, without touching the database. Raises Abandoned or ModelError."""
    allowance = allowance or spec.output_allowances[0]
    if abandoned.is_set():
        raise Abandoned
    if answer := IN_PROCESS_PROVIDERS.get(spec.provider):
        return answer(spec.model_copy(update={"max_output_tokens": allowance}), request)

    from loops.providers import remote  # Takes seconds, so it is left until a remote model is called.

    return remote.complete(spec, headers, request, allowance, abandoned)


def request_headers(spec: ModelSpec) -> dict[str, str]:
    """Return the model's key and its extra headers, by lower-case name. This may query the database."""
    headers = key_header(spec, _secret(spec, spec.key_name, "key")) if spec.key_name else {}
    headers |= {header.lower(): value for header, value in spec.headers.items()}
    for header, name in spec.headers_env.items():
        headers[header.lower()] = _secret(spec, name, f"value for its header {header}")
    return headers


def key_header(spec: ModelSpec, key: str) -> dict[str, str]:
    """Return the header in which the model's provider takes a key."""
    return {"x-api-key": key} if spec.provider == "anthropic" else {"authorization": f"Bearer {key}"}


def _secret(spec: ModelSpec, name: str, what: str) -> str:
    try:
        value = secrets.read(name)
    except Refused as refusal:
        raise ModelError.wrapping(refusal) from None
    if value is None:
        raise ModelError(
            f"The model '{spec.name}' has no {what}.",
            fix=f"Paste one in Settings as {name}, or set the environment variable of that name.",
        )
    if not fits_in_a_header(value):
        raise ModelError(f"The secret {name} holds characters that no key has.", fix="Paste it again in Settings.")
    return value
