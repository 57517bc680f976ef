"""What a model call cost, and the most it can cost, in whole nano-dollars."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from loops.providers.messages import Usage
from loops.providers.spec import ModelSpec
from rulings.formats import to_nano

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

MILLION = 1_000_000
RELEASE = re.compile(r"-(latest|\d{8}|\d{4}-\d\d-\d\d)$")


class Unpriced(Exception):
    """Nobody knows what the model costs, so no cap could hold it."""


class Rates(NamedTuple):
    """Dollars per million tokens, for calls with more input tokens than `above`."""

    above: int
    input: Decimal
    cached: Decimal
    cache_write: Decimal
    output: Decimal


def cost(spec: ModelSpec, usage: Usage) -> int:
    usage = usage.sane()
    rates = _reachable(spec, usage.input)[-1]
    fresh = usage.input - usage.cached - usage.cache_write
    reading = fresh * rates.input + usage.cached * rates.cached + usage.cache_write * rates.cache_write
    return to_nano((reading + usage.output * rates.output) / MILLION)


def worst_case(spec: ModelSpec, input_tokens: int, output_tokens: int | None = None) -> int:
    """That much input and output, at the dearest rates they can reach. The default output is the least allowance."""
    output_tokens = output_tokens or spec.output_allowances[-1]
    input_tokens = max(input_tokens, 0)
    dearest = max(
        input_tokens * max(rates.input, rates.cached, rates.cache_write) + output_tokens * rates.output
        for rates in _reachable(spec, input_tokens)
    )
    return to_nano(dearest / MILLION)


def _reachable(spec: ModelSpec, input_tokens: int) -> list[Rates]:
    """The rates for calls of up to that size, the smallest calls' first."""
    if price := spec.price:
        return [_rates(-1, price.input, price.cached, price.cache_write, price.output)]
    listed = _listing(spec.provider, spec.model_name.lower(), spec.base_url)
    published = listed.get_prices(datetime.now(UTC)) if listed else None
    if published is None or not (published.input_mtok and published.output_mtok):
        raise Unpriced(
            f"No price is known for '{spec.model}', so no cost limit could hold it. Give the model '{spec.name}' a "
            "price in dollars per million tokens: `price: {input: 0.40, output: 1.60}`, or zeros if it is free."
        )
    return [rates for rates in _tiers(published) if input_tokens > rates.above]


def _rates(above: int, input: Decimal, cached: Decimal | None, cache_write: Decimal | None, output: Decimal) -> Rates:
    return Rates(
        above, input, input if cached is None else cached, input if cache_write is None else cache_write, output
    )


def _tiers(published: "ModelPrice") -> Iterator[Rates]:
    prices = [published.input_mtok, published.cache_read_mtok, published.cache_write_mtok, published.output_mtok]
    for above in sorted({-1} | {tier.start for price in prices for tier in getattr(price, "tiers", [])}):
        yield _rates(above, *(_in_tier(price, above) for price in prices))


def _in_tier(price: Any, above: int) -> Any:
    if not hasattr(price, "tiers"):
        return price
    return next((tier.price for tier in reversed(price.tiers) if tier.start <= above), price.base)


@lru_cache(maxsize=256)
def _listing(protocol: str, name: str, base_url: str | None) -> "ModelInfo | None":
    """The model in the price list of the service at `base_url`. An unknown address is taken for a proxy."""
    from genai_prices.data import providers

    host = next((each for each in providers if base_url and re.match(each.api_pattern, base_url)), None)
    if host is None and base_url and name.startswith("gpt-oss"):
        return None  # Open weights: OpenAI's list says nothing of what this host charges.
    seller = host or next((each for each in providers if each.id == protocol), None)
    listed = seller.find_model(name, all_providers=providers) if seller else None
    # The list also matches by prefix, which would price a fine-tune as the model it came from.
    if listed and RELEASE.sub("", name) in {
        RELEASE.sub("", each.lower()) for each in [listed.id, *_names(listed.match)]
    }:
        return listed
    return None


def _names(clause: Any) -> Iterator[str]:
    for inner in getattr(clause, "or_", []):
        yield from _names(inner)
    if name := getattr(clause, "equals", None) or getattr(clause, "starts_with", None):
        yield name
