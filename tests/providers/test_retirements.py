import inspect
import re
from datetime import date, datetime
from typing import get_args

import pytest

from loops.providers.prices import usual_rates
from loops.providers.retirements import SUGGESTED, retirement_of
from loops.providers.spec import ModelSpec


def model(name, **fields):
    return ModelSpec(name="m", model=name, **fields)


def shutdown_of(name, **fields):
    return (found := retirement_of(model(name, **fields))) and found.on.isoformat()


def test_every_shutdown_that_the_installed_sdks_announce_is_known():
    from anthropic._data.deprecated_models import DEPRECATED_MODELS
    from openai.types.shared import chat_model

    notes = " ".join(inspect.getsource(chat_model).partition("Deprecated values:")[2].split())
    announced = {
        f"openai:{name}": day
        for names, day in re.findall(r'- ((?:"[^"]+",? ?)+): Announced shutdown date: ([\d-]{10})', notes)
        for name in re.findall(r'"([^"]+)"', names)
        if "audio" not in name
    }
    for name, day in DEPRECATED_MODELS.items():
        spelled = re.sub(r"(?<=\d)(st|nd|rd|th)", "", day)
        announced[f"anthropic:{name}"] = datetime.strptime(spelled, "%B %d, %Y").date().isoformat()  # noqa: DTZ007
    assert announced["openai:gpt-4.1-mini"] == "2027-01-14"
    assert {name: shutdown_of(name) for name in announced} == announced


def test_a_suggested_model_is_named_by_its_sdk_and_is_priced_and_has_no_shutdown():
    from anthropic.types import Model
    from openai.types import ChatModel

    named = {"openai": get_args(ChatModel), "anthropic": get_args(get_args(Model)[0])}
    for provider, names in SUGGESTED.items():
        specs = [model(f"{provider}:{name}") for name in names]
        assert set(names) <= set(named[provider])
        assert not any(map(retirement_of, specs))
        assert (rates := [usual_rates(spec).output for spec in specs]) == sorted(rates)


@pytest.mark.parametrize(
    ("name", "fields", "day"),
    [
        ("openai:ft:gpt-4.1-mini-2025-04-14:shop::a1", {}, "2027-01-14"),
        ("anthropic:claude-3-5-haiku-latest", {}, "2026-02-19"),
        ("openai:gpt-4.1-mini", {"base_url": "http://127.0.0.1/v1"}, "2027-01-14"),
        ("openai:gpt-4.1-mini", {"base_url": "https://shop.openai.azure.com/openai/v1"}, None),
        ("openai:gpt-4", {"base_url": "http://127.0.0.1/v1", "price": {"input": 0, "output": 0}}, None),
        ("anthropic:claude-opus-4-6", {}, None),
    ],
)
def test_a_shutdown_holds_where_the_maker_serves_the_model(name, fields, day):
    assert shutdown_of(name, **fields) == day


def test_a_shutdown_is_told_in_the_right_tense():
    ending = retirement_of(model("openai:gpt-4.1-mini"))
    assert "shuts gpt-4.1-mini" in ending.sentence(date(2027, 1, 13))
    assert "shut gpt-4.1-mini" in ending.sentence(date(2027, 1, 14))
    assert all("14 Jan 2027" in ending.sentence(date(2027, 1, day)) for day in (13, 14))
