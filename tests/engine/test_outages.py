from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from loops.engine import runs
from loops.engine.model_calls import back_off
from tests.standins.models import fails, says


@pytest.mark.postgresql
def test_a_rate_limit_is_waited_out_without_holding_a_worker_or_costing_anything(engine, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    engine.model.script = [fails(429, retry_after=90), fails(503), says("Hi.")]
    run = engine.run_agent()
    assert (run.state, run.lease_until, run.model_calls, run.reserved_usd) == ("waiting", None, 0, 0)
    time_machine.shift(89)
    assert (engine.settle(run).state, len(engine.model.requests)) == ("waiting", 1)
    time_machine.shift(1)
    assert (engine.settle(run).state, len(engine.model.requests)) == ("waiting", 2)
    time_machine.shift(2)
    run = engine.settle(run)
    assert (run.state, run.model_calls, run.cost) == ("succeeded", 1, 140_000)


def test_an_hour_of_outage_fails_the_run_and_it_can_be_resumed(engine, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    engine.model.respond = lambda body: fails(500, retry_after=10**9)
    run = engine.run_agent()
    time_machine.shift(timedelta(hours=1))
    run = engine.settle(run)
    assert run.state == "failed"
    assert "for an hour" in run.detail
    engine.model.respond = lambda body: says("Back.")
    assert engine.resume(run).output == "Back."


def test_a_wrong_key_fails_at_once_says_so_and_is_not_shown(engine, monkeypatch):
    engine.model.key = "the-right-key"
    engine.model.script = [says("Hi.")]
    monkeypatch.setenv("SHOP_MODEL", "the-wrong-key")
    engine.apply(f"""
        kind: model
        name: default
        model: openai:gpt-4.1-mini
        base_url: {engine.model.url}
        api_key_env: SHOP_MODEL
    """)
    run = engine.run_steps({"id": "say", "generate": {"prompt": "Hi"}, "on_error": "continue"})
    assert (run.state, len(engine.model.requests)) == ("failed", 1)
    assert "key" in run.detail
    assert "the-wrong-key" not in run.detail
    monkeypatch.setenv("SHOP_MODEL", "the-right-key")
    assert engine.resume(run).output == "Hi."


@given(st.integers(1, 10_000), st.none() | st.floats(0, 10**6))
def test_back_off_is_never_sooner_than_the_provider_asks_nor_needlessly_long(outages, retry_after):
    assert max(0.75, retry_after or 0) <= back_off(outages, retry_after) <= max(60, retry_after or 0)


EACH = {"items": [1, 2, 3], "parallel": 1, "steps": [{"id": "say", "generate": {"prompt": "Hi"}}]}


@pytest.mark.postgresql
def test_other_items_back_off_with_the_one_that_was_turned_away(engine):
    engine.model.respond = lambda body: fails(429, retry_after=30)
    assert (engine.run_steps({"id": "all", "for_each": EACH}).state, len(engine.model.requests)) == ("waiting", 1)


def test_an_item_that_the_provider_will_not_take_need_not_sink_the_rest(engine):
    engine.model.script = [says("a"), fails(400, code="content_filter"), says("c")]
    assert engine.run_steps({"id": "all", "for_each": {**EACH, "on_item_error": "continue"}}).output == ["a", None, "c"]


def test_a_request_that_was_sent_and_then_dropped_stays_charged(engine):
    def hang_up(body):
        raise ConnectionAbortedError  # The server closes the socket without a word.

    engine.model.respond = hang_up
    run = engine.run_agent()
    assert (run.state, run.model_calls, run.cost) == ("waiting", 0, run.entries.get(unconfirmed=True).reserved_usd)


def test_a_resumed_run_gives_the_provider_a_new_hour(engine, time_machine):
    time_machine.move_to(timezone.now())
    engine.model.respond = lambda body: fails(503, retry_after=30)
    run = runs.stop(engine.owner, engine.run_agent())
    time_machine.shift(timedelta(hours=2))
    assert engine.resume(run).state == "waiting"
