"""Finding a model in the published price list, under the name and at the address that its definition gives."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

RELEASE = re.compile(r"([-@]\d{8}|-\d{4}-\d\d-\d\d|(?<=-preview)-\d\d-\d\d(\d\d)?|-00\d|-latest)$")
"""The end of a name that tells one release of a model from another."""

MAKERS = {
    "openai": re.compile(r"(?:openai/)?((?!gpt-oss)(?:gpt-|chat|codex-|ft:|o\d).*)"),
    "anthropic": re.compile(r"(?:anthropic/)?(claude-.*)"),
    "google": re.compile(r"(?:google/|gemini/)?(gemini-.*)"),
    "x-ai": re.compile(r"(?:x-?ai/)?(grok-.*)"),
}
"""Models that only their maker sells, so a proxy pays the maker's price. Each host of open weights sets its own."""

NOT_IN_THE_LIST = {
    "claude-mythos-5": {"input": "10", "cache_read": "1", "cache_write": "12.5", "output": "50"},
    "claude-mythos-5-1": {"input": "10", "cache_read": "0.25", "cache_write": "12.5", "output": "50"},
}
"""From https://platform.claude.com/docs/en/about-claude/pricing."""


def without_release(name: str) -> str:
    return RELEASE.sub("", name.lower())


@lru_cache(maxsize=256)
def service_at(base_url: str) -> "Provider | None":
    """The listed service that has this address."""
    from genai_prices.data import providers

    return next((each for each in providers if re.match(each.api_pattern, base_url)), None)


@lru_cache(maxsize=1024)
def find(provider: str, name: str, base_url: str | None) -> "ModelInfo | None":
    """The model as the service at `base_url` sells it. An address that is not listed is taken for a proxy."""
    from genai_prices.data import providers

    name = name.lower().removeprefix("models/")  # Gemini lists its models with this prefix, and takes them either way.
    sellers = {each.id: each for each in providers}
    seller = service_at(base_url) if base_url else sellers.get(provider)
    if seller and (listed := _sold_by(seller, name)):
        return listed
    for maker, pattern in MAKERS.items():
        resells = maker in [seller.id, *(seller.fallback_model_providers or [])] if seller else bool(base_url)
        if resells and (own_name := pattern.fullmatch(name)):
            return _sold_by(sellers[maker], own_name[1]) or _from_the_makers_page(own_name[1])
    return None


def _sold_by(seller: "Provider", name: str) -> "ModelInfo | None":
    listed = seller.find_model(name)
    # The list also matches by prefix, which would price a fine-tune or a dearer variant as the model it came from.
    if listed and without_release(name) in {without_release(each) for each in [listed.id, *_names(listed.match)]}:
        return listed
    return None


def _names(clause: Any) -> Iterator[str]:
    for inner in getattr(clause, "or_", None) or getattr(clause, "and_", []):
        yield from _names(inner)
    for kind in ("equals", "starts_with", "contains"):
        if name := getattr(clause, kind, None):
            yield name


def _from_the_makers_page(name: str) -> "ModelInfo | None":
    from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice

    if not (rates := NOT_IN_THE_LIST.get(name)):
        return None
    price = ModelPrice(**{f"{kind}_mtok": Decimal(rate) for kind, rate in rates.items()})
    return ModelInfo(id=name, match=ClauseEquals(name), prices=price)
