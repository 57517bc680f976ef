from datetime import timedelta

import pytest
from django.utils import timezone

from loops.engine.ruling_previews import preview
from rulings.law.drafts import Draft
from rulings.law.models import Citation, Ruling
from tests.standins.models import says

pytestmark = pytest.mark.postgresql


def previewed(rule, **fields):
    return preview(Draft.model_validate({"text": "So ruled.", "rule": rule, **fields}))


@pytest.fixture
def history(engine, time_machine):
    def echo(name, *values):
        step = {"id": "one", "tool": {"name": "echo", "args": {"value": "{{ item }}"}}}
        engine.run_steps({"id": "all", "for_each": {"items": values, "parallel": 1, "steps": [step]}}, name=name)

    time_machine.move_to(timezone.now().replace(hour=12) - timedelta(days=31))
    echo("shop", 999)
    time_machine.shift(timedelta(days=31))
    echo("shop", 50, 150, 250)
    echo("stall", 350)


def test_a_preview_lists_what_would_have_been_refused_in_30_days_and_records_nothing(history):
    rule = {"kind": "forbid_tool", "tool": "echo", "when": "args.value > 100"}
    shown = previewed(rule)
    assert all(figure in str(shown) for figure in ("30 days", "refused 3 calls", "2 loops"))
    assert ([hit.attempt.args["value"] for hit in shown.hits], shown.warnings) == ([350, 250, 150], [])
    assert len(previewed(rule, loops=["stall"]).hits) == 1
    assert (Ruling.objects.count(), Citation.objects.count()) == (0, 0)


def test_rules_that_count_are_rehearsed_in_order(engine, history):
    by_day = previewed({"kind": "rate_limit", "tool": "echo", "calls": 2})
    by_run = previewed({"kind": "rate_limit", "tool": "echo", "calls": 2, "period": "run"})
    assert [[hit.attempt.args["value"] for hit in shown.hits] for shown in (by_day, by_run)] == [[350, 250], [250]]
    engine.model.respond = lambda body: says("Hi.")
    last = [engine.run_agent() for _ in range(3)][-1]
    assert [hit.attempt.runs for hit in previewed({"kind": "spend_cap", "tokens": 240}).hits] == [(last.pk,)]


@pytest.mark.parametrize(
    ("rule", "loops", "warning"),
    [
        ({"kind": "forbid_tool", "tool": "refnd"}, [], "mean 'refund'?"),
        ({"kind": "forbid_tool", "tool": "refund", "when": "args.amonut > 1"}, [], "Did you mean 'amount'?"),
        (None, ["refunds"], "no loop 'refunds'"),
    ],
)
def test_a_slip_is_warned_of_before_it_is_law(engine, rule, loops, warning):
    (given,) = previewed(rule, loops=loops).warnings
    assert warning in given


@pytest.mark.parametrize(
    ("when", "warning"),
    [
        ("args.order == 1500", "order is text, so it never equals 1500"),
        ("{{ args['amount'] in [5, '100'] }}", "amount is a number, so it never equals '100'"),
        ("args.get('amonut', 0) > 100", "Did you mean 'amount'?"),
        ("loop == 'refnds'", "no loop 'refnds'"),
        ("'Refund' == tool", "no tool 'Refund'"),
        ("args.get('amount') == 100 and args.order != 'A1' and args.keys() and tool == 'refund'", None),
    ],
)
def test_a_condition_that_could_never_hold_is_warned_of(engine, when, warning):
    given = previewed({"kind": "forbid_tool", "tool": "refund", "when": when}).warnings
    assert [warning in each for each in given] == ([True] if warning else [])


def test_a_preview_that_runs_out_of_time_says_how_far_it_got(history, monkeypatch):
    monkeypatch.setattr("loops.engine.ruling_previews.SECONDS", 0)
    shown = previewed({"kind": "forbid_tool", "tool": "echo", "when": "args.value > 100"})
    (warning,) = shown.warnings
    assert shown.looked_at == 0 and " 0 of 4 " in warning
