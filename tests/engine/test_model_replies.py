"""From a provider's reply to a run's output, charge and state."""

import json

import pytest
from django.utils import timezone

from loops.engine.models import Entry
from loops.engine.steps.generate import parse_reply
from loops.providers.messages import Reply
from tests.standins.models import calls, fails, raw, says
from tests.support.harness import REFUNDS

ASK = {"id": "ask", "generate": {"prompt": "Which bread?"}}
ORDER = {"type": "object"}


def define_model(engine, **fields):
    usual = {"model": "openai:stand-in", "base_url": engine.model.url, "price": {"input": 1, "output": 10}}
    engine.apply(json.dumps({"kind": "model", "name": "default", **usual, **fields}))


@pytest.mark.parametrize(
    "fields",
    [{}, {"model": "openai:gpt-6-luna", "protocol": "responses"}, {"model": "anthropic:claude-sonnet-5-5"}],
    ids=["chat_completions", "responses", "messages"],
)
def test_an_agent_that_thinks_goes_through_an_approval_to_its_end(engine, fields):
    define_model(engine, reasoning_effort="low", **fields)
    engine.apply(REFUNDS)
    engine.model.script = [
        calls(("find_order", {"order": "A1"}), text="Looking.", thought="First the order."),
        calls(("refund", {"order": "A1", "amount": 40}), thought="Then the refund."),
        says("Refunded.", thought="All done."),
    ]
    run = engine.run("refunds", {"ticket": "A1 broke"})
    assert (run.state, engine.effects) == ("waiting", [])
    run = engine.approve(run)
    assert (run.state, run.output, engine.effects) == ("succeeded", "Refunded.", [("refund", "A1", 40)])
    assert (len(engine.model.requests), run.cost) == (3, 3 * 300_000)
    assert all(thought in json.dumps(engine.model.requests[-1]) for thought in ["First the order.", "Then the refund."])


@pytest.mark.parametrize(
    ("first", "cost"),
    [(raw({"error": {"code": 429, "message": "Later."}}), 0), (says("Rye, but not", finish="error"), 300_000)],
)
def test_a_failure_inside_http_200_is_tried_again_and_costs_what_it_used(engine, time_machine, first, cost):
    time_machine.move_to(timezone.now(), tick=False)
    define_model(engine)
    engine.model.script = [first, says("Rye.")]
    run = engine.run_steps(ASK)
    assert (run.state, run.cost) == ("waiting", cost)
    time_machine.shift(5)
    run = engine.settle(run)
    assert (run.output, run.cost) == ("Rye.", cost + 300_000)


def test_replies_that_keep_breaking_off_are_paid_for_five_times_and_not_for_an_hour(engine, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    define_model(engine)
    engine.model.respond = lambda _: says("Rye, but not", finish="error")

    def to_its_end(run):
        while run.state == "waiting":
            time_machine.shift(60)
            run = engine.settle(run)
        return run

    run = to_its_end(engine.run_steps(ASK))
    assert (run.state, run.output, run.cost) == ("failed", None, 5 * 300_000)
    assert "before it finished" in run.detail
    assert to_its_end(engine.resume(run)).cost == 10 * 300_000


def test_a_refusal_is_never_a_steps_output(engine):
    body = says(None).as_chat_completion("m")
    body["choices"][0]["message"]["refusal"] = "I cannot help."
    engine.model.respond = lambda _: raw(body)
    run = engine.run_steps(ASK)
    assert (run.state, run.output) == ("failed", None)
    assert "I cannot help." in run.detail


def test_an_agent_is_told_why_its_call_could_not_be_read(engine):
    engine.model.script = [fails(400, code="tool_use_failed", message="`order` must be a string"), says("Done.")]
    assert engine.run_agent("find_order").output == "Done."
    assert "`order` must be a string" in engine.last_told()


def test_a_refusal_that_every_call_would_meet_is_not_passed_over(engine):
    engine.model.respond = lambda _: fails(400, message="anthropic-workspace-id is required.")
    each = {"items": [1, 2, 3], "steps": [ASK], "on_item_error": "continue", "parallel": 1}
    run = engine.run_steps({"id": "each", "for_each": each})
    assert (run.state, run.cause, len(engine.model.requests)) == ("failed", "model:default", 1)


@pytest.mark.parametrize(
    ("limits", "allowance"),
    [({}, 32_000), ({"usd": 0.5}, 16_000), ({"usd": 0.25}, 8000), ({"usd": 0.05}, 4096), ({"tokens": 40_000}, 16_000)],
)
def test_the_default_allowance_is_the_largest_that_the_run_could_pay_twice(engine, limits, allowance):
    define_model(engine)
    engine.model.respond = lambda _: says("Rye.")
    run = engine.run_steps(ASK, ASK | {"id": "again"}, limits=limits)
    assert (run.state, [body["max_tokens"] for body in engine.model.requests]) == ("succeeded", [allowance] * 2)
    assert {entry.reserved_output for entry in Entry.objects.filter(kind="model")} == {allowance}


@pytest.mark.parametrize("cap", ["budget", "ruling"])
def test_a_small_budget_or_ruling_lowers_the_default_allowance_and_halts_nothing(engine, cap):
    define_model(engine)
    if cap == "budget":
        engine.apply("{kind: budget, name: small, usd: 0.25}")
    else:
        engine.rule(rule={"kind": "spend_cap", "usd": 0.25})
    engine.model.respond = lambda _: says("Rye.")
    assert engine.run_steps(ASK, ASK | {"id": "again"}).state == "succeeded"
    assert [body["max_tokens"] for body in engine.model.requests] == [8000, 8000]


def test_a_header_from_a_variable_is_redacted_from_what_a_run_stores(engine, monkeypatch):
    monkeypatch.setenv("SHOP_GATE", "the-pass-for-the-gate")
    define_model(engine, name="spare", headers_env={"X-Gate": "SHOP_GATE"})
    engine.model.script = [says("It is the-pass-for-the-gate.")]
    assert engine.run_steps(ASK).output == "It is [redacted]."


@pytest.mark.parametrize(
    "text",
    [
        'Here it is:\n```json\n{"bread": "rye"}\n```',
        '```JSON\n{"bread": "rye"}\n```\nTell me if you want {more}.',
        'The order is {"bread": "rye"}. Enjoy!',
        'I would order {"bread": "rye"}, since it sells.',
        '[Note] As in the list [1]:\n{"bread": "rye"}\n[1] The price list',
        '**Answer:** `{"bread": "rye"}`',
        '<answer>{"bread": "rye"}</answer>',
        '{"bread": "rye"}{"bread": "rye"}',
        'Choices:\n["rye", "spelt"]\nOrder:\n{"bread": "rye"}',
        '\ufeff{"bread": "rye"}  \n\n',
    ],
)
def test_the_one_value_that_fits_is_found_among_other_words(text):
    assert parse_reply(Reply(text=text), ORDER) == {"bread": "rye"}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('Either:\n{"bread": "rye"}\nor:\n{"bread": "spelt"}', "more than one"),
        ('{"order": {"bread": "rye"}, "trays": ', "not valid JSON"),
        ('Here it is {order: {"bread": "rye"}}', "not valid JSON"),
        ('{"bread": "rye"}, "trays": 4}', "not valid JSON"),
        ('{"bread": "rye"}, trays: 4}', "not valid JSON"),
        ('[{"bread": "rye"}]', "object"),
        ('{"bread": "rye", "bread": "spelt"}', "twice"),
        ('{"trays": NaN}', "not a JSON value"),
        ("I cannot, so I would have to send {} back.", "holds none"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_part_or_a_guess_is_never_taken_for_the_answer(text, why):
    with pytest.raises(ValueError, match=why):
        parse_reply(Reply(text=text), ORDER)


def test_a_reply_that_an_earlier_version_sent_back_stays_sent_back(engine):
    engine.model.script = [says("Hm."), says('{"order": "B2"}')]
    ask = {"id": "ask", "generate": {"prompt": "Which?", "schema": ORDER}}
    refund = {"id": "refund", "tool": {"name": "refund", "args": {"order": "A1", "amount": 1}}}
    run = engine.run_steps(
        ask, refund, {"id": "show", "tool": {"name": "echo", "args": {"value": "{{ steps.ask.output }}"}}}
    )
    first = run.entries.get(path="ask/try-1").body
    first.result = first.result | {"text": 'Here:\n```json\n{"order": "A1"}\n```'}
    first.save()
    assert engine.approve(run).output == {"order": "B2"}
