"""Asking a provider which models it offers."""

import re
import time
from datetime import date, datetime
from typing import NamedTuple

import httpx2
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables
from pydantic import BaseModel, ValidationError

from loops.providers import client
from loops.providers.messages import ModelError
from loops.providers.prices import Rates, usual_rates
from loops.providers.retirements import retirement_of
from loops.providers.spec import ModelSpec
from rulings.base.formats import to_nano, usd_in_full

SECONDS = 15
MOST_BYTES = 10_000_000
MOST_MODELS = 2000
ANTHROPIC_VERSION = "2026-10-21"
NOT_FOR_CHAT = re.compile(r"embed|whisper|\btts\b|transcribe|moderation|dall-e|image|realtime|audio|\b(sora|veo)\b")


class ListEntry(BaseModel):
    """The fields that we read of an entry in either protocol's list."""

    id: str
    shutdown_date: date | None = None
    retires_at: datetime | None = None


class Listing(BaseModel):
    data: list[ListEntry] | None
    """Ollama gives null when it has no model."""


class OfferedModel(NamedTuple):
    name: str
    rates: Rates | None
    shuts_down: date | None

    @property
    def prices(self) -> list[str]:
        """The prices of a million tokens in and of a million out, in words."""
        return [usd_in_full(to_nano(rate)) for rate in (self.rates.input, self.rates.output)] if self.rates else []


@sensitive_variables()
def list_offered(spec: ModelSpec, key: str = "") -> list[OfferedModel]:
    """Return the chat models at the spec's address, with any that are to shut down last. `key` replaces its own."""
    try:
        listed = Listing.model_validate_json(_fetch(spec, key)).data or []
    except ValidationError:
        raise ModelError(
            "The server's answer is not a list of models.", fix="Its address usually ends in /v1."
        ) from None
    if len(listed) > MOST_MODELS:
        raise ModelError(f"The server lists more than {MOST_MODELS:,} models.", fix="Type the model's name.")
    found = {}
    for each in listed:
        if re.fullmatch(r"[!-~]{1,180}", each.id) and not NOT_FOR_CHAT.search(each.id.lower()):
            model = spec.model_copy(update={"model": f"{spec.provider}:{each.id}", "price": None})
            found[each.id] = OfferedModel(each.id, usual_rates(model), _shutdown(each, model))
    return sorted(found.values(), key=lambda each: (each.shuts_down is not None, each.name))


def _shutdown(listed: ListEntry, model: ModelSpec) -> date | None:
    """Return the day on which the model is shut down, as the server or else its maker gives it."""
    if announced := listed.shutdown_date or (listed.retires_at and listed.retires_at.date()):
        return announced
    known = retirement_of(model)
    # A server that still lists a model which its maker has shut down is serving something else under that name.
    return known.on if known and known.on > timezone.localdate() else None


@sensitive_variables()
def _fetch(spec: ModelSpec, key: str) -> bytes:
    """Fetch the list. No error quotes the server, which may repeat the key, and no redirect may carry the key off."""
    base = spec.api_address
    if spec.provider == "anthropic":
        url, headers = f"{base}/v1/models?limit=1000", {"anthropic-version": ANTHROPIC_VERSION}
    else:
        url, headers = f"{base}/models", {}
    if key:
        headers |= client.key_header(spec, key)
        spec = spec.model_copy(update={"base_url": base, "api_key_env": None})  # So that it looks for no other key.
    headers |= client.request_headers(spec)

    body, deadline = bytearray(), time.monotonic() + SECONDS
    try:
        with httpx2.stream("GET", url, headers=headers, timeout=SECONDS, follow_redirects=False) as response:
            if response.status_code != 200:
                raise _refusal(response.status_code)
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MOST_BYTES or time.monotonic() > deadline:
                    raise ModelError(
                        f"The list takes more than {MOST_BYTES // 10**6} MB or {SECONDS} seconds.", fix="Type the name."
                    )
    except httpx2.HTTPError as error:
        raise ModelError(f"{base} could not be reached ({type(error).__name__}).", fix="Check the address.") from None
    return bytes(body)


def _refusal(status: int) -> ModelError:
    if status in (401, 403):
        fix = "Paste one that may list models, or type the name."
        return ModelError(f"The server wants a valid key (HTTP {status}).", fix=fix)
    if 300 <= status < 400:
        return ModelError("The server redirected the request, which is never followed.", fix="Give the final address.")
    fix = "Check the address, the key and the headers, or type the name."
    return ModelError(f"The server gave no list (HTTP {status}).", fix=fix)
