"""What a run does under each kind of ruling."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from loops.engine import pauses, runs
from rulings.law import book, rules
from rulings.law.models import Citation
from tests.standins.models import calls, says
from tests.standins.web import running_site

pytestmark = pytest.mark.postgresql

NO_BIG_REFUNDS = {"kind": "forbid_tool", "tool": "refund", "when": "args.amount > 100"}


def refund(amount):
    return ("refund", {"order": "A1", "amount": amount})


def log(line="x", id="log", **more):
    return {"id": id, "tool": {"name": "append_log", "args": {"line": line}}, **more}


def citations():
    return list(Citation.objects.order_by("id").values_list("ruling", "effect", "tool"))


def test_a_refused_call_is_not_made_and_the_model_is_told_which_ruling_refused_it(engine):
    engine.rule("No refund above 100 dollars.", rule=NO_BIG_REFUNDS)
    engine.model.script = [calls(refund(100.01)), calls(refund(100)), says("Done.")]
    run = engine.run_agent("refund")
    assert re.search("Ruling 1 refused .*No refund above 100 dollars", engine.last_told())
    assert (engine.approve(run).state, engine.effects) == ("succeeded", [("refund", "A1", 100)])
    assert citations() == [(1, "refused", "refund")]


def test_a_run_that_keeps_trying_halts_but_not_before_it_has_been_told(engine):
    engine.rule(rule=NO_BIG_REFUNDS)
    engine.model.respond = lambda body: calls(*[refund(500)] * 4)
    run = engine.run_agent("refund")
    assert (run.reason, run.cause, run.model_calls, run.tool_calls) == ("ruling", "ruling:1", 3, 0)


def test_a_refused_tool_step_halts_and_goes_on_once_the_ruling_is_repealed(engine):
    engine.rule(rule={"kind": "forbid_tool", "tool": "APPEND_*"})
    run = engine.run_steps(log())
    assert (run.state, run.reason, engine.effects) == ("halted", "ruling", [])
    assert engine.resume(run).reason == "ruling"
    engine.rule(repeals=1)
    assert (engine.resume(run).state, engine.effects) == ("succeeded", [("log", "x")])


def test_a_definition_may_go_on_past_a_refusal_and_the_run_counts_it(engine):
    engine.rule(rule={"kind": "forbid_tool", "tool": "append_log"})
    run = engine.run_steps(log(on_error="continue"))
    assert (run.state, run.handled, engine.effects) == ("succeeded", 1, [])


@pytest.mark.parametrize("approved_first", [True, False])
def test_no_approval_overrides_a_prohibition_recorded_while_the_call_waited(engine, approved_first):
    engine.model.script = [calls(refund(500)), says("Sorry.")]
    run = engine.run_agent("refund")
    if approved_first:
        pauses.approve(engine.owner, run.pauses.get(), run.pauses.get().digest)
    engine.rule(rule=NO_BIG_REFUNDS)
    assert (engine.settle(run).output, engine.effects, run.pauses.open().count()) == ("Sorry.", [], 0)


def test_an_edit_is_judged_afresh(engine):
    engine.rule(rule=NO_BIG_REFUNDS)
    engine.model.script = [calls(refund(50)), says("Sorry.")]
    engine.approve(engine.run_agent("refund"), refund(500)[1])
    assert engine.effects == []
    assert "Ruling 1" in engine.last_told() and Citation.objects.get().effect == "refused"


def test_the_law_sees_defaults_that_the_model_left_out(engine):
    engine.rule(rule={"kind": "forbid_tool", "tool": "refund", "when": "args.currency == 'USD'"})
    engine.model.script = [calls(refund(1)), says("Sorry.")]
    assert engine.run_agent("refund").state == "succeeded"
    assert rules.UNJUDGED not in engine.last_told()


@pytest.mark.parametrize("kind", ["forbid_tool", "require_approval"])
@pytest.mark.parametrize("when", ["args.amount > 100", "args.line > 100"])
def test_a_rule_that_cannot_be_evaluated_refuses_the_call_and_says_so(engine, kind, when):
    engine.rule(rule={"kind": kind, "tool": "*", "when": when})
    run = engine.run_steps(log("500"))
    assert (run.reason, engine.effects) == ("ruling", [])
    assert rules.UNJUDGED in run.detail


def test_a_rule_of_a_kind_that_this_version_lacks_refuses_everything(engine, monkeypatch):
    engine.rule(rule={"kind": "forbid_host", "host": "example.org"})
    monkeypatch.delitem(rules.RULE_KINDS, "forbid_host")
    monkeypatch.setattr(book, "_latest", None)
    assert "kind 'forbid_host'" in engine.run_steps(log()).detail
    assert engine.effects == []


def test_a_forced_pause_is_cited_once_and_the_stricter_ruling_wins(engine):
    engine.rule("Ask me.", rule={"kind": "require_approval", "tool": "append_log"})
    engine.rule(rule={"kind": "forbid_tool", "tool": "append_log", "when": "args.line == 'never'"})
    run = engine.run_steps(log())
    assert re.match('Ruling 1 .*"Ask me."', run.pauses.get().why)
    engine.rule("This only makes the run look again.")
    assert engine.approve(engine.settle(run)).state == "succeeded"
    assert engine.run_steps(log("never")).reason == "ruling"
    assert citations() == [(1, "paused", "append_log"), (2, "refused", "append_log")]


def test_a_pause_that_only_a_repealed_ruling_asked_for_is_withdrawn(engine):
    engine.rule(rule={"kind": "require_approval", "tool": "append_log"})
    run = engine.run_steps(log(), {"id": "next", "tool": {"name": "echo", "approval": True}})
    engine.rule(repeals=1)
    assert [pause.tool for pause in engine.settle(run).pauses.open()] == ["echo"]


def test_a_ruling_binds_only_the_loops_that_it_covers(engine):
    engine.rule(rule={"kind": "forbid_tool", "tool": "append_log"}, loops=["bound"])
    assert [engine.run_steps(log(), name=name).state for name in ("bound", "free")] == ["halted", "succeeded"]


def test_advice_is_in_the_prompt_from_the_next_call_on_and_word_for_word(engine):
    engine.rule("For another loop.", loops=["other"])
    engine.model.script = [calls(refund(5)), says("Done.")]
    run = engine.run_agent("refund")
    engine.rule("Be {{ 7 * 7 }} times as polite.")
    engine.approve(run)
    first, second = (str(request["messages"]) for request in engine.model.requests)
    assert "Ruling" not in first
    assert "Be {{ 7 * 7 }} times as polite." in second
    assert "another loop" not in second
    assert [entry.body.arguments for entry in run.entries.filter(kind="model")] == [None, {"rulings": [2]}]


@pytest.mark.parametrize(
    ("value", "refused"),
    [
        ("https://www.Example.org:8443/a", True),
        ("https://user@example.org./", True),
        ("https://example。org/", True),
        ({"to": ["sales@example.org"]}, True),
        ("example.org", True),
        ("Sales <sales@example.org>", True),
        ("sales@example.org, me@example.net", True),
        ("Write to sales@example.org today, please.", False),
        ("https://notexample.org/?from=example.org", False),
        ("https://example.org@example.net/", False),
        ("They wrote about example.org today.", False),
    ],
)
def test_no_argument_may_be_an_address_at_a_forbidden_host(engine, value, refused):
    engine.rule(rule={"kind": "forbid_host", "host": "https://EXAMPLE.org/"})
    run = engine.run_steps({"id": "a", "tool": {"name": "echo", "args": {"value": value}}})
    assert (run.reason == "ruling") == refused


def test_a_redirect_to_a_forbidden_host_is_not_followed(engine, settings):
    settings.LOOPCOURT_PRIVATE_HOSTS = ["127.0.0.1", "localhost"]
    engine.rule(rule={"kind": "forbid_host", "host": "localhost"})
    with running_site() as site:
        away = site.redirect("/away", f"http://localhost:{site.server_port}/there")
        run = engine.run_steps({"id": "a", "tool": {"name": "fetch_page", "args": {"url": away}}})
    assert (run.reason, len(site.requests), citations()) == ("ruling", 1, [(1, "refused", "fetch_page")])


def test_a_model_at_a_forbidden_host_is_not_called(engine):
    engine.rule(rule={"kind": "forbid_host", "host": "127.0.0.1"})
    assert (engine.run_agent().reason, engine.model.requests) == ("ruling", [])


@pytest.mark.parametrize(("period", "second_run"), [("day", "ruling"), ("run", "")])
def test_a_spend_cap_halts_the_call_that_could_pass_it(engine, period, second_run):
    engine.rule(rule={"kind": "spend_cap", "tokens": 2000, "period": period})
    engine.model.respond = lambda body: says("Hi.", usage=(950, 50))
    say = {"id": "say", "generate": {"prompt": "Hi"}}
    run = engine.run_steps(say, {**say, "id": "again"})
    assert (run.reason, run.model_calls, citations()) == ("ruling", 1, [(1, "refused", "")])
    assert engine.run_steps(say).reason == second_run


def test_a_rate_limit_holds_across_parallel_calls_and_runs_and_frees_up_with_time(engine, time_machine):
    time_machine.move_to(timezone.now())
    engine.rule(rule={"kind": "rate_limit", "tool": "append_log", "calls": 3, "period": "hour"})
    each = {"id": "all", "for_each": {"items": [*range(8)], "parallel": 8, "steps": [log(on_error="continue")]}}
    assert (engine.run_steps(each).handled, len(engine.effects)) == (5, 3)
    assert engine.run_steps(log(), name="other").reason == "ruling"
    time_machine.shift(timedelta(hours=1))
    assert engine.run("other").state == "succeeded"


def test_a_rate_limit_can_make_calls_wait_their_turn_or_count_by_run(engine, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    engine.rule(rule={"kind": "rate_limit", "tool": "append_*", "calls": 1, "period": "minute", "then": "wait"})
    run = engine.run_steps(log(), log(id="again"))
    assert (run.state, run.wake_at) == ("waiting", timezone.now() + timedelta(minutes=1))
    time_machine.shift(60)
    assert engine.settle(run).state == "succeeded"
    engine.rule(rule={"kind": "rate_limit", "tool": "append_*", "calls": 1, "period": "run"}, supersedes=1)
    assert (engine.run("test").reason, len(engine.effects)) == ("ruling", 3)


def test_outside_active_hours_a_call_waits_for_them(engine, time_machine):
    time_machine.move_to("2027-03-05T18:00:00Z", tick=False)  # A Friday.
    engine.rule(rule={"kind": "active_hours", "from": "09:00", "to": "17:00", "days": ["mon", "fri"]})
    run = engine.run_steps(log())
    assert (run.state, run.wake_at.isoformat(), engine.effects) == ("waiting", "2027-03-08T09:00:00+00:00", [])
    time_machine.move_to(run.wake_at, tick=False)
    assert (engine.settle(run).state, citations()) == ("succeeded", [(1, "delayed", "append_log")])


@pytest.mark.parametrize("ended_by", ["its last day", "a repeal"])
def test_a_call_waits_no_longer_than_the_ruling_that_holds_it_lasts(engine, time_machine, ended_by):
    time_machine.move_to("2027-03-05T18:00:00Z", tick=False)  # A Friday.
    mondays = {"kind": "active_hours", "from": "09:00", "to": "17:00", "days": ["mon"]}
    engine.rule(rule=mondays, until="2027-03-05" if ended_by == "its last day" else None)
    if ended_by == "a repeal":
        engine.rule(repeals=1, effective="2027-03-06")
    run = engine.run_steps(log())
    assert run.wake_at.isoformat() == "2027-03-06T00:00:00+00:00"
    time_machine.move_to(run.wake_at, tick=False)
    assert engine.settle(run).state == "succeeded"


def test_a_ruling_binds_from_its_first_day_to_the_end_of_its_last(engine, time_machine):
    time_machine.move_to("2027-03-01T12:00:00Z", tick=False)
    engine.rule(rule={"kind": "forbid_tool", "tool": "append_log"}, effective="2027-03-02", until="2027-03-03")
    engine.run_steps(log())
    ends = []
    for moment in ["01T23:59:59", "02T00:00:00", "03T23:59:59", "04T00:00:00"]:
        time_machine.move_to(f"2027-03-{moment}Z", tick=False)
        ends.append(runs.run_here(engine.owner, "test").state)
    assert ends == ["succeeded", "halted", "halted", "succeeded"]
