"""What a model call cost, and the most it can cost, in whole nano-dollars."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from django.utils import timezone

from loops.providers import price_list
from loops.providers.messages import Usage
from loops.providers.spec import ModelSpec
from rulings.formats import to_nano

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

MILLION = 1_000_000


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


def cost(spec: ModelSpec, usage: Usage) -> int:
    usage = usage.sane()
    rates = _reachable(spec, usage.input, timezone.now())[-1]
    plain = usage.input - usage.cached - usage.cache_write
    reading = plain * rates.input + usage.cached * rates.cached + usage.cache_write * rates.cache_write
    return to_nano((reading + usage.output * rates.output) / MILLION + rates.request)


def worst_case(spec: ModelSpec, input_tokens: int, output_tokens: int | None = None) -> int:
    """That much input and output, at the dearest rates they can reach. The default output is the least allowance."""
    input_tokens, output_tokens = max(input_tokens, 0), output_tokens or spec.output_allowances[-1]
    now = timezone.now()
    # Some prices go by the hour or rise on a set day, which can happen while the call is under way.
    moments = now, now + timedelta(seconds=spec.timeout_seconds)
    return max(
        to_nano(
            (input_tokens * max(rates.input, rates.cached, rates.cache_write) + output_tokens * rates.output) / MILLION
            + rates.request
        )
        for moment in moments
        for rates in _reachable(spec, input_tokens, moment)
    )


def usual_rates(spec: ModelSpec) -> Rates | None:
    """What a small call costs just now, or None if the model has no price."""
    try:
        return _reachable(spec, 0, timezone.now())[0]
    except Unpriced:
        return None


def _reachable(spec: ModelSpec, input_tokens: int, at: datetime) -> list[Rates]:
    """The rates for calls of up to that size, the smallest calls' first."""
    if price := spec.price:
        cached, written = (price.input if rate is None else rate for rate in (price.cached, price.cache_write))
        return [Rates(-1, price.input, cached, written, price.output)]
    listed = price_list.find(spec.provider, spec.model_name, spec.base_url)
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
