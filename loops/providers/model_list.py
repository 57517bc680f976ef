"""Asking a provider which models it offers."""

import re
import time
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

import httpx2
from django.utils import dateformat, timezone
from django.views.decorators.debug import sensitive_variables
from pydantic import BaseModel, ValidationError

from loops.providers import client, prices
from loops.providers.messages import ModelError
from loops.providers.prices import Rates, usual_rates
from loops.providers.spec import ModelSpec
from rulings.base.formats import to_nano, usd_in_full

# MERGED retirements: The models that Loopcourt suggests, and those that their makers have shut down or will.


SUGGESTED = {
    "openai": ["gpt-6-luna", "gpt-6.1-terra", "gpt-6.2-sol"],
    "anthropic": ["claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"],
}
"""By provider, the cheapest first."""

# From each maker's page of deprecations. A test holds this to the dates in the installed SDKs.
ANNOUNCED = {
    "OpenAI": {
        "2024-09-13": "gpt-3.5-turbo-16k gpt-3.5-turbo-0301 gpt-3.5-turbo-0613 gpt-3.5-turbo-16k-0613",
        "2024-12-06": "gpt-4-vision-preview",
        "2025-06-06": "gpt-4-32k gpt-4-32k-0314 gpt-4-32k-0613",
        "2025-07-28": "o1-preview",
        "2025-10-27": "o1-mini",
        "2026-02-12": "codex-mini-latest",
        "2026-02-17": "chatgpt-4o-latest",
        "2026-03-26": "gpt-4-0125-preview gpt-4-turbo-preview gpt-4-0314",
        "2026-07-23": "gpt-5.1-codex gpt-5.1-chat-latest gpt-5-chat-latest gpt-4o-search-preview "
        "gpt-4o-mini-search-preview",
        "2026-08-10": "gpt-5.2-chat-latest gpt-5.3-chat-latest",
        "2026-09-28": "gpt-3.5-turbo-1106",
        "2026-10-23": "gpt-3.5-turbo gpt-3.5-turbo-0125 gpt-4 gpt-4-0613 gpt-4-1106-preview gpt-4-turbo gpt-4.1-nano "
        "gpt-4o-2024-05-13 o1 o1-pro o3-mini o4-mini",
        "2026-12-11": "gpt-5 gpt-5-mini gpt-5-nano gpt-5-pro o3 o3-pro",
        "2027-01-14": "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini",
        "2027-04-01": "gpt-5.1 gpt-5.4-nano",
    },
    "Anthropic": {
        "2025-07-21": "claude-2.0 claude-2.1 claude-3-sonnet",
        "2025-10-28": "claude-3-5-sonnet",
        "2026-01-05": "claude-3-opus",
        "2026-02-19": "claude-3-5-haiku claude-3-7-sonnet",
        "2026-04-20": "claude-3-haiku",
        "2026-06-15": "claude-opus-4 claude-opus-4-0 claude-sonnet-4 claude-sonnet-4-0",
        "2026-08-05": "claude-opus-4-1",
        "2026-11-30": "claude-sonnet-4-5",
        "2027-01-22": "claude-opus-4-5",
    },
}
SHUTDOWNS = {
    name: (maker, date.fromisoformat(day))
    for maker, days in ANNOUNCED.items()
    for day, names in days.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Retirement:
    maker: str
    model: str
    on: date

    def sentence(self, today: date | None = None) -> str:
        shuts = "shut" if self.on <= (today or timezone.localdate()) else "shuts"
        return f"{self.maker} {shuts} {self.model} down on {dateformat.format(self.on, 'j M Y')}."

    @property
    def fix(self) -> str:
        return f"Choose a current model in Settings, such as {' or '.join(SUGGESTED[self.maker.lower()][:2])}."


def retirement_of(spec: ModelSpec) -> Retirement | None:
    """A fine-tune goes with the model that it was made from. Another seller, such as Azure, sets its own dates."""
    name = spec.model_name.lower()
    base = name.split(":")[1] if name.startswith("ft:") else name
    if not (found := SHUTDOWNS.get(base) or SHUTDOWNS.get(prices.without_release(base))):
        return None
    maker, on = found
    if spec.base_url:
        seller = prices.service_at(spec.base_url)
        is_free = spec.price and not (spec.price.input or spec.price.output)  # A local model under a borrowed name.
        if is_free or (seller and seller.id != maker.lower()):
            return None
    return Retirement(maker, spec.model_name, on)


# MERGED model_list: Asking a provider which models it offers.


SECONDS = 15
MOST_BYTES = 10_000_000
MOST_MODELS = 2000
ANTHROPIC_VERSION = "2026-10-21"
NOT_FOR_CHAT = re.compile(r"embed|whisper|\btts\b|transcribe|moderation|dall-e|image|realtime|audio|\b(sora|veo)\b")


class Listed(BaseModel):
    """The fields that we read of an entry in either protocol's list."""

    id: str
    shutdown_date: date | None = None
    retires_at: datetime | None = None


class Listing(BaseModel):
    data: list[Listed] | None
    """Ollama gives null when it has no model."""


class Offered(NamedTuple):
    name: str
    rates: Rates | None
    shuts_down: date | None

    @property
    def prices(self) -> list[str]:
        """What a million tokens in and a million out cost, in words."""
        return [usd_in_full(to_nano(rate)) for rate in (self.rates.input, self.rates.output)] if self.rates else []


@sensitive_variables()
def offered(spec: ModelSpec, key: str = "") -> list[Offered]:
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
            found[each.id] = Offered(each.id, usual_rates(model), _shutdown(each, model))
    return sorted(found.values(), key=lambda each: (each.shuts_down is not None, each.name))


def _shutdown(listed: Listed, model: ModelSpec) -> date | None:
    if told := listed.shutdown_date or (listed.retires_at and listed.retires_at.date()):
        return told
    known = retirement_of(model)
    # A server that still lists a model which its maker has shut down is serving something else under that name.
    return known.on if known and known.on > timezone.localdate() else None


@sensitive_variables()
def _fetch(spec: ModelSpec, key: str) -> bytes:
    """No error quotes the server, which may repeat the key. No redirect is followed, since it would carry the key."""
    from loops.providers import connections  # Takes seconds, so it is left until somebody asks for a list.

    base = connections.api_address(spec)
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
