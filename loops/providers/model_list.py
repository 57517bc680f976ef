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
        """What a million tokens in and a million out cost, in words."""
        return [usd_in_full(to_nano(rate)) for rate in (self.rates.input, self.rates.output)] if self.rates else []


@sensitive_variables()
def list_offered(spec: ModelSpec, key: str = "") -> list[OfferedModel]:
    """The chat models at the spec's address, those that are to be shut down last. `key` replaces the spec's own."""
    try:
        listed = Listing.model_validate_json(_fetch(spec, key)).data or []
    except ValidationError:
        raise ModelError("The server's answer is not a list of models. Its address usually ends in /v1.") from None
    if len(listed) > MOST_MODELS:
        raise ModelError(f"The server lists more than {MOST_MODELS:,} models. Type the model's name.")
    found = {}
    for each in listed:
        if re.fullmatch(r"[!-~]{1,180}", each.id) and not NOT_FOR_CHAT.search(each.id.lower()):
            model = spec.model_copy(update={"model": f"{spec.provider}:{each.id}", "price": None})
            found[each.id] = OfferedModel(each.id, usual_rates(model), _shutdown(each, model))
    return sorted(found.values(), key=lambda each: (each.shuts_down is not None, each.name))


def _shutdown(listed: ListEntry, model: ModelSpec) -> date | None:
    if told := listed.shutdown_date or (listed.retires_at and listed.retires_at.date()):
        return told
    known = retirement_of(model)
    # A server that still lists a model which its maker has shut down is serving something else under that name.
    return known.on if known and known.on > timezone.localdate() else None


@sensitive_variables()
def _fetch(spec: ModelSpec, key: str) -> bytes:
    """No error quotes the server, which may repeat the key. No redirect is followed, since it would carry the key."""
    from loops.providers import dialects  # Takes seconds, so it is left until somebody asks for a list.

    base = dialects.api_address(spec)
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
                raise ModelError(_refusal(response.status_code))
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MOST_BYTES or time.monotonic() > deadline:
                    raise ModelError(
                        f"The list takes more than {MOST_BYTES // 10**6} MB or {SECONDS} seconds. Type the name."
                    )
    except httpx2.HTTPError as error:
        raise ModelError(f"{base} could not be reached ({type(error).__name__}). Check the address.") from None
    return bytes(body)


def _refusal(status: int) -> str:
    if status in (401, 403):
        return f"The server wants a valid key (HTTP {status}). Paste one that may list models, or type the name."
    if 300 <= status < 400:
        return "The server redirected the request, which is never followed. Give the final address."
    return f"The server gave no list (HTTP {status}). Check the address, the key and the headers, or type the name."
