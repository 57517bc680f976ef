from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from django.db import connection
from django.utils import timezone

from loops.engine import admission, runs
from loops.engine.budget_status import budget_holding, budget_statuses
from loops.engine.model_calls import most_input_tokens
from loops.providers.messages import Prompt, Reply, Request, Usage
from rulings import notices
from rulings.base.errors import Refused
from tests.standins.models import calls, says

pytestmark = pytest.mark.postgresql

ONE_CALL = 100 * 1000 + 20 * 2000  # Nano-dollars, at the stand-in's usual usage.
ECHO = {"id": "say", "tool": {"name": "echo"}}


def never_done(engine, usage=(100, 20)):
    numbers = count()
    engine.model.respond = lambda body: (
        calls(("echo", {"value": next(numbers)}), usage=usage) if "tools" in body else says("So far.", usage=usage)
    )


def test_by_default_a_run_gets_25_calls_and_a_last_answer_without_tools(engine):
    never_done(engine)
    run = engine.run_agent("echo")
    assert (run.state, run.reason, run.output, run.tool_calls) == ("halted", "step_cap", "So far.", 25)
    assert ["tools" in request for request in engine.model.requests] == [True] * 25 + [False]


def test_a_run_resumed_with_a_raised_limit_goes_on_where_it_was(engine):
    never_done(engine)
    run = engine.run_agent("echo", limits={"model_calls": 2})
    with pytest.raises(Refused, match="higher limit"):
        engine.resume(run)
    with pytest.raises(Refused, match="mean 'model_calls'"):
        engine.resume(run, model_call=9)
    engine.model.respond = lambda body: says("Done.")
    run = engine.resume(run, model_calls="3")
    assert (run.state, run.output, run.tool_calls) == ("succeeded", "Done.", 2)
    assert engine.last_told() == "1"


def test_parallel_agents_share_one_limit_and_one_last_answer(engine):
    never_done(engine)
    agent = {"id": "work", "agent": {"prompt": "Go.", "tools": ["echo"]}}
    run = engine.run_steps({"id": "all", "for_each": {"items": [1, 2, 3], "steps": [agent]}}, limits={"model_calls": 5})
    assert (run.reason, run.output, len(engine.model.requests)) == ("step_cap", "So far.", 6)


@pytest.mark.parametrize(("limit", "reason"), [({"usd": 0.004}, "cost_cap"), ({"tokens": 4000}, "token_cap")])
def test_a_run_halts_before_the_call_that_could_pass_its_limit(engine, limit, reason):
    never_done(engine, usage=(900, 50))
    run = engine.run_agent("echo", limits=limit)
    assert (run.reason, run.model_calls, run.cost, run.tokens) == (reason, 2, 2_000_000, 1900)
    assert "next call" in run.detail and run.next_call.tokens > 0


def test_only_time_spent_working_counts_toward_the_time_limit(engine, time_machine):
    time_machine.move_to(timezone.now())
    engine.model.script = [calls(("refund", {"order": "A1", "amount": 1})), says("Done.")]
    run = engine.run_agent("refund")
    time_machine.shift(timedelta(hours=5))
    assert engine.approve(run).state == "succeeded"

    def slowly(body):
        time_machine.shift(timedelta(seconds=20))
        return calls(("echo", {"value": len(engine.model.requests)}))

    engine.model.respond = slowly
    run = engine.run_agent("echo", limits={"minutes": 0.5})
    assert (run.reason, run.model_calls) == ("time_cap", 2)


def test_cached_tokens_are_billed_once_at_their_own_price(engine):
    engine.model.script = [says("Hi.", usage=(900, 55, 400))]
    run = engine.run_agent()
    assert (run.input_tokens, run.cached_tokens, run.output_tokens) == (900, 400, 55)
    assert run.cost == 500 * 1000 + 400 * 250 + 55 * 2000


def test_a_reply_without_usage_stays_charged_at_its_reservation(engine):
    engine.model.script = [says("Hi.", usage=None)]
    run = engine.run_agent()
    entry = run.entries.get(kind="model")
    assert entry.unconfirmed
    assert run.cost == entry.reserved_usd > 1000 * 1000 + 100 * 2000


def test_a_providers_overrun_is_charged_in_full(engine):
    engine.model.script = [says("Hi.", usage=(100, 50_000))]
    run = engine.run_agent(limits={"usd": 0.01})
    assert run.cost == 100 * 1000 + 50_000 * 2000
    assert run.entries.get(kind="model").overran


def test_an_unpriced_model_is_never_called(engine):
    engine.apply(f"{{kind: model, name: default, model: 'openai:my-tune', base_url: '{engine.model.url}'}}")
    assert (engine.run_agent().reason, engine.model.requests) == ("unpriced_model", [])


def test_the_worst_case_counts_what_the_provider_last_saw_and_every_new_byte():
    seen = Reply(text="x" * 9000, usage=Usage(input=5000, output=300))
    new = Prompt(text="é" * 100)
    assert most_input_tokens(Request(messages=[Prompt(text="y" * 9000), seen, new])) == 5300 + 200 + 11 + 1000


def test_a_spent_budget_halts_only_runs_that_need_a_model_until_it_is_raised(engine):
    engine.apply("{kind: budget, name: daily, tokens: 5000}")
    never_done(engine, usage=(2000, 50))
    run = engine.run_agent("echo")
    assert (run.reason, run.cause) == ("budget", "budget:daily")
    assert budget_statuses(timezone.now())[0].spent.tokens == run.tokens <= 5000
    assert budget_holding(run.loop, timezone.now()).budget.name == "daily"
    free = engine.run_steps({"id": "a", "tool": {"name": "echo"}}, name="free")
    assert (free.state, budget_holding(free.loop, timezone.now())) == ("succeeded", None)

    engine.apply("{kind: budget, name: daily, tokens: 50000}")
    assert budget_holding(run.loop, timezone.now()) is None
    engine.model.respond = lambda body: says("Done.")
    assert engine.resume(run).state == "succeeded"


def test_a_budget_counts_only_its_own_loops_and_what_they_spent_before_it_was_made(engine):
    engine.model.respond = lambda body: says("Hi.")
    engine.run_agent(name="one")
    engine.run_agent(name="other")
    engine.apply("{kind: budget, name: mine, usd: 0.00015, loops: [one]}")
    assert budget_statuses(timezone.now())[0].spent.usd == ONE_CALL
    (nearly,) = (notice for notice in notices.current() if notice.key == "budget:mine")
    assert nearly.severity == notices.Severity.ATTENTION and "93%" in nearly.sentence
    assert (engine.run("one").reason, engine.run("other").state) == ("budget", "succeeded")
    (spent,) = (notice for notice in notices.current() if notice.key == "budget:mine")
    assert spent.severity == notices.Severity.S1 and "is spent" in spent.sentence


def test_a_call_is_charged_to_the_day_it_was_reserved_in(engine, time_machine):
    engine.apply("{kind: budget, name: daily, usd: 1, timezone: Asia/Kathmandu}")
    before_midnight = datetime(2026, 3, 4, 18, 14, 55, tzinfo=UTC)
    time_machine.move_to(before_midnight, tick=False)

    def after_midnight(body):
        time_machine.shift(10)
        return says("Hi.")

    engine.model.respond = after_midnight
    engine.run_agent()
    (yesterday,), (today,) = budget_statuses(before_midnight), budget_statuses(timezone.now())
    assert (yesterday.spent.usd, yesterday.reserved.usd, today.spent.usd) == (ONE_CALL, 0, 0)


def test_money_that_another_run_has_reserved_makes_a_run_wait_and_not_halt(engine):
    engine.apply("{kind: budget, name: daily, tokens: 2000}")
    engine.apply("{kind: loop, name: hello, steps: [{id: say, generate: {prompt: Hi}}]}")
    meanwhile = []

    def respond(body):
        if len(engine.model.requests) == 1:
            meanwhile.append(runs.run_here(engine.owner, "hello"))
            connection.close()
        return says("Hi.")

    engine.model.respond = respond
    assert engine.run("hello").state == "succeeded"
    assert (meanwhile[0].state, meanwhile[0].waits_for) == ("waiting", "money")
    assert engine.settle(meanwhile[0]).state == "succeeded"


def test_branches_that_cannot_all_reserve_at_once_take_turns(engine):
    engine.model.respond = lambda body: says("Hi.")
    each = {"items": [1, 2, 3, 4], "steps": [{"id": "say", "generate": {"prompt": "Hi"}}]}
    run = engine.run_steps({"id": "all", "for_each": each}, limits={"tokens": 2000})
    assert (run.state, run.epoch) == ("succeeded", 1)


def test_a_budget_that_turns_runs_away_raises_an_alert_however_little_is_spent(engine):
    def told():
        return [(each.key, each.alert.name) for each in notices.current() if each.topic == "budget"]

    engine.apply("{kind: budget, name: small, usd: 0.0005}")
    assert told() == []
    run = engine.run_agent()
    ((key, stage),) = told()
    assert (run.reason, run.cost, key) == ("budget", 0, "budget:small") and "turning runs away" in stage

    engine.apply("{kind: budget, name: small, usd: 0.0006}")
    assert told() == []
    assert engine.resume(run).reason == "budget"
    assert told()[0][1] != stage


def test_a_coding_cli_is_told_what_the_tightest_limit_budget_or_ruling_leaves(engine):
    engine.model.script = [says("Hi.")]
    run = engine.run_agent()
    assert admission.usd_left(run.pk) == 2 * 10**9 - ONE_CALL
    engine.rule(rule={"kind": "spend_cap", "tokens": 5000})
    engine.rule(rule={"kind": "spend_cap", "usd": "0.5"})
    engine.rule(rule={"kind": "spend_cap", "usd": "0.1"}, loops=[engine.run_steps(ECHO, name="other").loop.name])
    assert admission.usd_left(run.pk) == 5 * 10**8 - ONE_CALL
