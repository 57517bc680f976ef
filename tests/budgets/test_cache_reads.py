"""Caps on tokens leave out what is read from a provider's cache. Dollars count it, at its own price."""

from importlib import import_module
from importlib.resources import files
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone
from ruamel.yaml import YAML

from console.runs import schemas
from loops.budgets.caps import Amount
from loops.budgets.models import Spend
from loops.engine import ruling_previews, store
from loops.engine.budget_status import budget_statuses, is_spent
from loops.engine.models import Definition, Limits, Run
from rulings.law import rules
from rulings.law.drafts import Draft
from tests.standins.models import calls, says

pytestmark = pytest.mark.postgresql

FIRST = import_module("loops.engine.migrations.0001_initial")
UPGRADE = import_module("loops.engine.migrations.0004_cache_reads_and_next_call")
EDITOR = SimpleNamespace(connection=connection)
LONG_SESSION = (3_000_000, 40_000, 2_800_000)  # Tokens in, out, and cached.
HELLO = {"id": "say", "generate": {"prompt": "Hi"}}


def two_calls(engine, **fields):
    engine.model.script = [says("Hi.", usage=LONG_SESSION), says("Bye.")]
    return engine.run_steps(HELLO, HELLO | {"id": "again"}, **fields)


def test_cache_reads_use_up_neither_a_token_budget_nor_a_runs_limit_and_still_cost_money(engine):
    engine.apply("{kind: budget, name: daily, tokens: 500000}")
    run = two_calls(engine)
    assert (run.state, schemas.Run.of(run).model_dump()["tokens"]) == (
        "succeeded",
        {"input": 3_000_100, "cached": 2_800_000, "output": 40_020},
    )
    listed = schemas.Budget.of(budget_statuses(timezone.now())[0]).model_dump()
    assert (listed["spent_tokens"], listed["cached_tokens"], listed["spent_usd"]) == (240_120, 2_800_000, "0.98014")


def test_a_call_reserves_all_its_input_since_the_cache_may_miss(engine):
    engine.apply("{kind: budget, name: daily, tokens: 500000}")
    engine.model.script = [calls(("echo", {}), usage=(600_000, 50, 599_000))]
    run = engine.run_agent("echo")
    assert (run.reason, run.spent.tokens, run.next_call.tokens > 600_000) == ("budget", 1050, True)


@pytest.mark.parametrize("period", ["day", "run"])
@pytest.mark.parametrize(("more", "state"), [({}, "succeeded"), ({"cache_reads": True}, "halted")])
def test_a_ruling_on_tokens_counts_cache_reads_only_if_it_says_so(engine, period, more, state):
    rule = {"kind": "spend_cap", "tokens": 500_000, "period": period, **more}
    two_calls(engine, name="earlier")
    assert bool(ruling_previews.preview(Draft.model_validate({"text": "Cap.", "rule": rule})).hits) == bool(more)
    engine.rule(rule=rule, loops=[two_calls(engine).loop.name])
    assert two_calls(engine).state == state


def test_a_ruling_recorded_when_cache_reads_always_counted_is_not_loosened():
    rule = rules.read_stored_rule({"kind": "spend_cap", "tokens": 500_000, "period": "day"})
    assert (rule.tokens, rule.period, rule.cache_reads) == (500_000, "day", True)
    assert "cache reads included" in rule.sentence()


@pytest.mark.parametrize("edited", [False, True])
def test_an_upgrade_frees_a_console_that_cache_reads_halted_and_renews_only_an_untouched_budget(engine, edited):
    Definition.objects.filter(kind="budget").update(name="gone", current=None)
    FIRST.add_default_budget(apps, EDITOR)
    if edited:
        engine.apply("{kind: budget, name: default, tokens: 400000}")
    engine.model.script = [says("Hi.", usage=LONG_SESSION)]
    engine.run_steps(HELLO)
    Spend.objects.update(cached_tokens=0)
    assert is_spent(budget_statuses(timezone.now())[0])

    UPGRADE.tell_cache_reads_apart(apps, EDITOR)
    UPGRADE.renew_default_budget(apps, EDITOR)

    (standing,) = budget_statuses(timezone.now())
    assert (standing.budget.usd, standing.budget.tokens) == ((None, 400_000) if edited else (20, 500_000))
    assert standing.spent == Amount(980_000_000, 240_000, 2_800_000)
    assert store.get("budget", "default").current.number == 2


@pytest.mark.parametrize(
    ("figure", "need"),
    [("$0.01", Amount(20_000_000)), ("$0.0014", Amount(1_500_000)), ("5k tokens", Amount(0, 5100))],
)
def test_an_upgrade_reads_what_a_halted_call_needed_from_its_sentence(engine, figure, need):
    run = engine.run_steps(HELLO, limits={"usd": 0.0001})
    detail = f"It has used $0.00 of $0.0001, and the next call could take {figure}."
    Run.objects.update(next_call_usd=0, next_call_tokens=0, detail=detail)
    UPGRADE.read_next_calls(apps, EDITOR)
    assert Run.objects.get(pk=run.pk).next_call == need


def test_no_run_of_a_ready_made_loop_can_use_up_the_default_budget_by_itself():
    budget, packs = (
        YAML().load(UPGRADE.DEFAULT_BUDGET.format(tokens=UPGRADE.TOKENS)),
        files("loops.packs").glob("*.yaml"),
    )
    written = [each.get("limits", {}) for pack in packs for each in YAML(typ="safe").load_all(pack.read_text())]
    limits = [Limits.model_validate(each) for each in written]
    assert max(each.tokens for each in limits) < budget["tokens"]
    assert max(each.usd for each in limits) < budget["usd"]
