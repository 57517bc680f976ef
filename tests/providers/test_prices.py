from datetime import UTC, datetime
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.providers import prices
from loops.providers.messages import Usage
from loops.providers.prices import Unpriced, cost, usual_rates, worst_case
from loops.providers.spec import ModelSpec
from rulings.base.formats import to_nano

GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
AZURE = "https://shop.openai.azure.com/openai/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
DEEPSEEK = "https://api.deepseek.com"
PROXY = "http://127.0.0.1/v1"


def model(name="openai:local", **fields):
    return ModelSpec(name="m", model=name, **fields)


@pytest.mark.postgresql
def test_cached_tokens_are_billed_once_at_their_own_price():
    spec = model(price={"input": 0.40, "cached": 0.10, "output": 1.60})
    assert cost(spec, Usage(input=900, cached=400, output=55)) == 500 * 400 + 400 * 100 + 55 * 1600


def test_omitted_cache_prices_fall_back_to_the_input_price_but_zero_is_zero():
    usage = Usage(input=10, cached=4, cache_write=3)
    assert cost(model(price={"input": 1, "output": 9}), usage) == 10_000
    assert cost(model(price={"input": 1, "output": 9, "cached": 0}), usage) == 6_000


def test_a_written_price_beats_the_published_one():
    assert worst_case(model("openai:gpt-4.1", price={"input": 0, "output": 0}), 1000) == 0


@pytest.mark.parametrize(
    ("name", "listed", "seller", "base_url"),
    [
        ("openai:gpt-6-luna", "gpt-6-luna", "openai", PROXY),
        ("openai:gpt-6.2-sol", "gpt-6.2-sol", "azure", AZURE),
        ("anthropic:claude-opus-5-6", "claude-opus-5-6", "azure", "https://shop.services.ai.azure.com/anthropic"),
        ("openai:anthropic/claude-sonnet-5.6", "anthropic/claude-sonnet-5.6", "openrouter", OPENROUTER),
        ("openai:anthropic/claude-haiku-5-5", "claude-haiku-5-5", "anthropic", PROXY),
        ("openai:models/gemini-3.1-pro-preview", "gemini-3.1-pro-preview", "google", GEMINI),
        ("openai:models/gemini-2.5-flash-lite-preview-09-2025", "gemini-2.5-flash-lite", "google", GEMINI),
        ("openai:models/gemini-3.5-flash", "gemini-3.5-flash", "google", PROXY),
        ("openai:gemini-flash-lite-latest", "gemini-3.5-flash-lite", "google", GEMINI),
        ("openai:deepseek-v3.2", "deepseek-v3.2", "deepseek", DEEPSEEK),
        ("anthropic:claude-sonnet-4-5-20250929", "claude-sonnet-4-5", "anthropic", None),
        ("anthropic:claude-sonnet-4-20250514", "claude-sonnet-4-0", "anthropic", None),
        ("openai:llama-3.3-70b-versatile", "llama-3.3-70b-versatile", "groq", "https://api.groq.com/openai/v1"),
    ],
)
@pytest.mark.parametrize("size", [1000, 200_000, 200_001])
def test_a_known_model_costs_what_the_price_list_says(name, listed, seller, base_url, size):
    import genai_prices

    theirs = genai_prices.Usage(input_tokens=size, cache_read_tokens=300, cache_write_tokens=200, output_tokens=50)
    ours = cost(model(name, base_url=base_url), Usage(input=size, cached=300, cache_write=200, output=50))
    assert ours == to_nano(genai_prices.calc_price(theirs, listed, provider_id=seller).total_price)


@pytest.mark.parametrize(
    ("name", "base_url"),
    [
        ("anthropic:claude-sonnet-4-5-mytune", PROXY),
        ("anthropic:claude-sonnet-5-9", None),
        ("openai:llama3", PROXY),
        ("openai:gpt-oss-20b", PROXY),
        ("openai:gpt-oss-120b", AZURE),
        ("openai:deepseek-v4-pro", AZURE),
        ("openai:deepseek-r1", PROXY),
        ("openai:my-moderation", PROXY),
        ("openai:models/gemini-3.8-flash-ultra", GEMINI),
        ("openai:anthropic/claude-sonnet-5.6:nitro", OPENROUTER),
        ("openai:openrouter/auto", OPENROUTER),
        ("openai:gpt-6-luna", "https://api.groq.com/openai/v1"),
    ],
)
def test_a_lookalike_or_a_model_from_another_seller_is_never_priced_by_accident(name, base_url):
    with pytest.raises(Unpriced, match="`price: "):
        worst_case(model(name, base_url=base_url), 10)


def test_every_claude_model_and_current_openai_model_that_the_sdks_name_has_a_price():
    from anthropic.types import Model
    from openai.types import ChatModel

    claudes = [f"anthropic:{name}" for name in get_args(get_args(Model)[0])]
    gpts = [f"openai:{name}" for name in get_args(ChatModel) if name.startswith(("gpt-5.", "gpt-6"))]
    assert min(len(claudes), len(gpts)) > 10
    assert [name for name in claudes + gpts if not usual_rates(model(name))] == []
    assert usual_rates(model("anthropic:claude-mythos-5-1"))[1:5] == (10, 0.25, 12.5, 50)


def test_every_name_in_a_services_own_list_costs_what_that_list_says():
    from genai_prices.data import providers

    addresses = {"openrouter": OPENROUTER, "google": GEMINI, "deepseek": DEEPSEEK, "groq": "https://api.groq.com"}
    for seller in filter(lambda each: each.id in addresses, providers):
        for listed in filter(lambda each: seller.find_model(each.id) is each, seller.models):
            assert prices.find_listing("openai", listed.id, addresses[seller.id]) is listed


def test_a_call_that_may_end_at_a_dearer_hour_reserves_that_hours_price(time_machine):
    def at(hour, minute):
        time_machine.move_to(datetime(2026, 12, 30, hour, minute, tzinfo=UTC), tick=False)

    spec, usage = model("openai:deepseek-v4-pro", base_url=DEEPSEEK), Usage(input=1000, output=4096)
    at(5, 58)
    off_peak, reserved = cost(spec, usage), worst_case(spec, 1000)
    at(6, 1)
    assert off_peak < cost(spec, usage) == reserved


def test_a_fee_for_each_request_or_for_storing_a_cache_is_charged():
    assert cost(model("openai:sonar", base_url="https://api.perplexity.ai"), Usage()) > 0
    gemini = model("openai:google/gemini-3.8-flash", base_url=OPENROUTER)
    assert cost(gemini, Usage(input=1000, cache_write=1000)) > cost(gemini, Usage(input=1000))


def test_the_worst_case_assumes_cache_writes_and_the_longest_reply():
    spec = model(price={"input": 3, "cache_write": 3.75, "output": 15}, max_output_tokens=10)
    assert worst_case(spec, 100) == 100 * 3750 + 10 * 15_000


rate = st.decimals(0, 500, places=6)
written = st.fixed_dictionaries({"input": rate, "output": rate}, optional={"cached": rate, "cache_write": rate})
listed = st.sampled_from(["anthropic:claude-haiku-5-5", "anthropic:claude-mythos-5", "openai:gpt-6-luna"])
counts = st.integers(-10, 400_000)


@given(
    spec=written.map(lambda price: model(price=price)) | listed.map(model),
    usage=st.builds(Usage, input=counts, cached=counts, cache_write=counts, output=st.integers(-10, 4096)),
    slack=st.integers(0, 300_000),
)
def test_no_call_within_its_bounds_costs_more_than_was_reserved_or_less_than_nothing(spec, usage, slack):
    assert 0 <= cost(spec, usage) <= worst_case(spec, usage.input + slack)
