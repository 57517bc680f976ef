"""A plain call starts on premises that its one statement checks. Each test changes a premise between two turns."""

import random
import zlib
from itertools import count

import pytest
from django.db import connection
from django.db.models import F, Sum
from django.utils import timezone

from loops.budgets.caps import Amount
from loops.budgets.models import Spend
from loops.engine.batches import Batch
from loops.engine.models import Entry, Run, StopSwitch
from tests.standins.models import calls, says
from tests.support.harness import spend

pytestmark = pytest.mark.postgresql

BUDGET = "kind: budget\nname: default\nperiod: day\nusd: {}"


def talk(engine, turns, meanwhile=lambda turn: None, usage=lambda: (100, 20)):
    """`meanwhile` is called while the model is answering, on the stand-in's thread."""
    numbers = count(1)

    def respond(body):
        meanwhile(turn := next(numbers))
        connection.close()
        return calls(("echo", {"value": turn}), usage=usage()) if turn <= turns else says("Done.", usage=usage())

    engine.model.respond = respond
    return engine.run_agent("echo", limits={"model_calls": 100})


def on_the_third_turn(engine, change):
    return talk(engine, 6, lambda turn: turn == 3 and change())


def test_a_turn_takes_two_commits(engine, monkeypatch):
    commits, commit = [], Batch.commit
    monkeypatch.setattr(Batch, "commit", lambda *args: commits.append(commit(*args)) or commits[-1])
    talk(engine, 1)
    commits.clear()

    assert talk(engine, 10).state == "succeeded"
    assert commits == [True] * (2 * 10 + 2)


def test_a_budget_lowered_between_turns_holds_the_next_call(engine):
    run = on_the_third_turn(engine, lambda: engine.apply(BUDGET.format(0.0001)))
    assert (run.reason, run.model_calls, run.tool_calls) == ("budget", 3, 3)


def test_what_others_spend_between_turns_holds_the_next_call(engine):
    engine.apply(BUDGET.format(1))
    run = on_the_third_turn(engine, lambda: spend("other", timezone.now(), Amount(10**9)))
    assert (run.reason, run.model_calls) == ("budget", 3)


def test_what_a_child_spends_between_turns_counts_against_the_run(engine):
    run = on_the_third_turn(engine, lambda: Run.objects.update(cost=F("cost") + 2 * 10**9))
    assert (run.reason, run.model_calls) == ("cost_cap", 3)


def test_a_ruling_recorded_between_turns_holds_the_very_next_call(engine):
    run = on_the_third_turn(engine, lambda: engine.rule(rule={"kind": "require_approval", "tool": "echo"}))
    assert (run.state, run.tool_calls, run.pauses.open().get().args) == ("waiting", 2, {"value": 3})


def test_the_stop_switch_holds_the_very_next_call_and_the_reply_before_it_is_kept(engine):
    run = on_the_third_turn(engine, lambda: StopSwitch.objects.create(pk=1, by="owner"))
    assert (run.reason, run.tool_calls) == ("stopped", 2)
    assert run.entries.filter(kind="model", state="done").count() == 3


def test_a_price_changed_between_turns_is_charged_from_the_next_call(engine):
    dearer = f"""
        kind: model
        name: default
        model: openai:stand-in
        base_url: {engine.model.url}
        price: {{input: 10, output: 0}}
    """
    run = on_the_third_turn(engine, lambda: engine.apply(dearer))
    assert [entry.cost for entry in run.entries.filter(kind="model")] == [140_000] * 3 + [1_000_000] * 4


@pytest.mark.parametrize("seed", range(3))
def test_the_entries_the_run_and_the_ledger_agree_and_no_call_could_pass_the_budget(engine, seed):
    chance = random.Random(seed)
    engine.apply(BUDGET.format(0.01))

    run = talk(engine, 99, usage=lambda: (chance.randrange(1500), chance.randrange(100)))

    made = list(Entry.objects.filter(kind="model"))
    assert (run.reason, run.reserved) == ("budget", Amount())
    assert Spend.objects.aggregate(Sum("usd"), Sum("reserved_usd")) == {"usd__sum": run.cost, "reserved_usd__sum": 0}
    assert sum(entry.cost for entry in made) == run.cost
    assert all(sum(each.cost for each in made[:n]) + entry.reserved_usd <= 10**7 for n, entry in enumerate(made))


def test_a_statement_commits_on_a_connection_that_was_given_back_in_mid_transaction(engine):
    StopSwitch.objects.create(pk=1, by="owner")
    if connection.vendor == "postgresql":
        connection.close()
        for each in [connection.pool.getconn() for _ in range(connection.pool.get_stats()["pool_available"])]:
            each.autocommit = False
            connection.pool.putconn(each)
        connection.fetch_prepared("DELETE FROM engine_stopswitch RETURNING id", [])
    assert StopSwitch.objects.exists() == (connection.vendor != "postgresql")


@pytest.mark.postgresql(only=True)  # SQLite has only one lock.
@pytest.mark.parametrize("output_limit", ["max_output_tokens: 100", ""])
def test_every_model_call_locks_a_spending_ruling_before_the_meter_so_that_two_cannot_deadlock(engine, output_limit):
    engine.apply(f"""
        kind: model
        name: default
        model: openai:stand-in
        base_url: {engine.model.url}
        price: {{input: 1, output: 2}}
        {output_limit}
    """)
    engine.rule(rule={"kind": "spend_cap", "usd": 100})
    locks = []

    def note_locks(execute, sql, params, *more):
        if "pg_advisory_xact_lock" in sql and params == [zlib.crc32(b"admission")]:
            locks.append("ruling")
        elif "budgets_meter" in sql and "FOR UPDATE" in sql:
            locks.append("meter")
        return execute(sql, params, *more)

    with connection.execute_wrapper(note_locks):
        assert talk(engine, 0).state == "succeeded"
    assert list(dict.fromkeys(locks)) == ["ruling", "meter"]
