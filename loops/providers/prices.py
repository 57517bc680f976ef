"""What a model call cost, and the most it can cost, in whole nano-dollars."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from django.utils import timezone

from loops.providers.messages import Usage
from loops.providers.spec import ModelSpec
from rulings.base.formats import to_nano

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

MILLION = 1_000_000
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
"""The prices that the published list lacks, from https://platform.claude.com/docs/en/about-claude/pricing."""


class Unpriced(Exception):
    """Nobody knows what the model costs, so no cap could hold it."""


class Rates(NamedTuple):
    """Dollars per million tokens, for calls with more input tokens than `above`."""

    above: int
    input: Decimal
    cached: Decimal
    cache_write: Decimal
    output: Decimal
    request: Decimal = Decimal(0)
    """Dollars for each call, whatever its size."""

    @property
    def long_cache_write(self) -> Decimal:
        """The rate of a write that lasts an hour. Only Anthropic sells those, at twice the rate of plain input."""
        return max(self.cache_write, 2 * self.input)


def cost(spec: ModelSpec, usage: Usage) -> int:
    """Return what a call with this usage cost. Raise `Unpriced` if the model has no price."""
    usage = usage.sane()
    rates = _reachable_rates(spec, usage.input, timezone.now())[-1]
    plain = usage.input - usage.cached - usage.cache_write
    reading = plain * rates.input + usage.cached * rates.cached + usage.cache_write * rates.cache_write
    reading += usage.long_cache_write * (rates.long_cache_write - rates.cache_write)
    return to_nano((reading + usage.output * rates.output) / MILLION + rates.request)


def worst_case(spec: ModelSpec, input_tokens: int, output_tokens: int | None = None, long_cache: bool = False) -> int:
    """Return the cost of these tokens at the dearest rates that they can reach. The default output is the least."""
    input_tokens, output_tokens = max(input_tokens, 0), output_tokens or spec.output_allowances[-1]
    now = timezone.now()
    # Some prices go by the hour or rise on a set day, which can happen while the call is under way.
    moments = now, now + timedelta(seconds=spec.timeout_seconds)

    def at(rates: Rates) -> int:
        reading = max(rates.input, rates.cached, rates.long_cache_write if long_cache else rates.cache_write)
        return to_nano((input_tokens * reading + output_tokens * rates.output) / MILLION + rates.request)

    return max(at(rates) for moment in moments for rates in _reachable_rates(spec, input_tokens, moment))


def context_window(spec: ModelSpec) -> int | None:
    """Return the most tokens that the model can read, if the published list says."""
    listed = find_listing(spec.provider, spec.model_name, spec.base_url)
    return listed.context_window if listed else None


def usual_rates(spec: ModelSpec) -> Rates | None:
    """Return the rates of a small call just now, or None if the model has no price."""
    try:
        return _reachable_rates(spec, 0, timezone.now())[0]
    except Unpriced:
        return None


def _reachable_rates(spec: ModelSpec, input_tokens: int, at: datetime) -> list[Rates]:
    """Return the rates for calls of up to that size, the smallest calls' first."""
    if price := spec.price:
        cached, written = (price.input if rate is None else rate for rate in (price.cached, price.cache_write))
        return [Rates(-1, price.input, cached, written, price.output)]
    listed = find_listing(spec.provider, spec.model_name, spec.base_url)
    published = listed.get_prices(at) if listed else None
    if published is None or not (published.input_mtok and published.output_mtok):
        raise Unpriced(
            f"No price is known for '{spec.model}', so no cost limit could hold it. Give the model '{spec.name}' a "
            "price in dollars per million tokens: `price: {input: 0.40, output: 1.60}`, or zeros if it is free."
        )
    return [rates for rates in _tiers(published) if input_tokens > rates.above]


def _tiers(published: "ModelPrice") -> Iterator[Rates]:
    kinds = ["input_mtok", "cache_read_mtok", "cache_write_mtok", "output_mtok", "output_reasoning_mtok"]
    prices = [getattr(published, kind) for kind in [*kinds, "requests_kcount"]]
    for above in sorted({-1} | {tier.start for price in prices for tier in getattr(price, "tiers", [])}):
        reading, cached, written, output, reasoning, requests = (_in_tier(price, above) for price in prices)
        yield Rates(
            above,
            reading,
            reading if cached is None else cached,
            # A write that is listed as cheaper than plain input is a fee for storage, on top of that input.
            written if written and written >= reading else reading + (written or 0),
            max(output, reasoning or 0),  # Usage does not tell reasoning from other output.
            (requests or Decimal(0)) / 1000,
        )


def _in_tier(price: Any, above: int) -> Any:
    if not hasattr(price, "tiers"):
        return price
    return next((tier.price for tier in reversed(price.tiers) if tier.start <= above), price.base)


def without_release(name: str) -> str:
    return RELEASE.sub("", name.lower())


@lru_cache(maxsize=256)
def service_at(base_url: str) -> "Provider | None":
    """Return the listed service that has this address."""
    from genai_prices.data import providers

    return next((each for each in providers if re.match(each.api_pattern, base_url)), None)


@lru_cache(maxsize=1024)
def find_listing(provider: str, name: str, base_url: str | None) -> "ModelInfo | None":
    """Find the model in the published list, as sold at `base_url`. An unlisted address is taken for a proxy."""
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
