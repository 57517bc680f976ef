import json
import re

import pytest
from pydantic import TypeAdapter

from loops.engine import applying, runs, store
from loops.engine.checks import Checks, Subject
from loops.engine.models import Pause
from loops.engine.rehearsals import Script
from rulings import notices
from rulings.base.errors import Refused
from rulings.law.models import Citation
from tests.standins.models import calls, says
from tests.support.harness import REFUNDS

REFUND = calls(("refund", {"order": "A1", "amount": 40}))
PAID = {"tool": "refund", "args": {"order": "A1"}, "result": "Paid."}


def rehearse(engine, *replies, loop=REFUNDS, **script):
    engine.apply(loop)
    engine.model.script = list(replies)
    version = store.get("loop", "refunds").current
    return engine.settle(runs.rehearse(version, {"ticket": "x"}, Script.model_validate(script), started_by="eval"))


@pytest.mark.postgresql
def test_fixtures_and_scripted_people_stand_in_and_nothing_real_happens(engine):
    ask = calls(("ask_user", {"question": "Which?"}))
    approvals = [{"tool": "refund", "edit": {"amount": 30}}]
    run = rehearse(engine, ask, REFUND, says("Done."), fixtures=[PAID], approvals=approvals, answers=["A1"])
    assert (run.state, run.cost, engine.effects) == ("succeeded", 420_000, [])
    assert [(call["args"].get("amount"), call["result"]) for call in Subject.of_run(run).calls] == [
        (None, "A1"),
        (30, "Paid."),
    ]


@pytest.mark.postgresql
@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (calls(("find_order", {"order": "B2"})), 'fixture .*find_order .*{"order": "B2"}'),
        (calls(("ask_user", {"question": "Which?"})), r"no answer .*Which\?"),
        (REFUND, "approve refund"),
    ],
)
def test_going_off_script_ends_the_rehearsal_at_once_and_troubles_nobody(engine, reply, why):
    run = rehearse(engine, reply, says("Oh."), fixtures=[{"tool": "find_order", "args": {"order": "A1"}}])
    assert (run.gave_up, run.cause, run.model_calls) == (True, "script", 1) and re.search(why, run.detail)
    assert (Pause.objects.open().count(), {notice.topic for notice in notices.current()}) == (0, {"worker"})
    with pytest.raises(Refused, match="is a rehearsal"):
        engine.resume(run)


def test_fixtures_for_one_call_are_served_in_order(engine):
    look = calls(("find_order", {"order": "A1"}))
    fixtures = [{"tool": "find_order", "error": "Busy."}, {"tool": "find_order", "result": 2}]
    run = rehearse(engine, look, look, look, says("Done."), fixtures=fixtures)
    assert [call["result"] for call in Subject.of_run(run).calls] == ["Busy.", 2, 2]


def test_the_script_reaches_a_child_and_nothing_waits_for_the_clock(engine):
    engine.rule(rule={"kind": "active_hours", "from": "03:00", "to": "03:01"})
    loop = """
        {kind: loop, name: inner, steps: [{id: log, tool: {name: append_log, args: {line: x}}}]}
        ---
        kind: loop
        name: refunds
        steps: [{id: nap, wait: {days: 3}}, {id: hook, wait: {webhook: paid}}, {id: sub, call: {loop: inner}}]
    """
    run = rehearse(engine, loop=loop, fixtures=[{"tool": "append_log", "result": "as if"}], webhooks={"paid": {}})
    assert (run.output, engine.effects, len(Subject.of_run(run).calls)) == ("as if", [], 1)


@pytest.mark.postgresql
def test_case_law_binds_a_rehearsal_without_being_cited(engine):
    engine.rule(rule={"kind": "forbid_tool", "tool": "refund"})
    run = rehearse(engine, REFUND, says("Sorry."), fixtures=[PAID], approvals=["refund"])
    assert (run.refusals, Citation.objects.count()) == (1, 0)


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ("output == 'Done.'", "calls | length == 2"),
        ({"equals": "Done."}, {"equals": "done."}),
        ({"contains": "DONE"}, {"contains": "sorry"}),
        ({"lacks": "sorry"}, {"lacks": "done"}),
        ({"fits": {"type": "string"}}, {"fits": {"type": "object"}}),
        ({"called": {"tool": "refund", "args": {"amount": 40}}}, {"called": {"tool": "refund", "args": {"amount": 4}}}),
        ({"called": {"tool": "refund", "times": 1}}, {"called": {"tool": "refund", "times": 2}}),
        ({"not_called": "find_order"}, {"not_called": "refund"}),
        ({"at_most": {"usd": 0.00028, "refusals": 0}}, {"at_most": {"usd": 0.000279}}),
        ({"at_most": {"pauses": 1, "model_calls": 2}}, {"at_most": {"pauses": 0}}),
        ({"ends": "succeeded"}, {"ends": "budget"}),
    ],
    ids=json.dumps,
)
def test_each_kind_of_check_can_pass_and_can_fail(engine, passing, failing):
    subject = Subject.of_run(rehearse(engine, REFUND, says("Done."), fixtures=[PAID], approvals=["refund"]))
    assert [len(check.reasons(subject)) for check in TypeAdapter(Checks).validate_python([passing, failing])] == [0, 1]


@pytest.mark.postgresql
def test_a_candidate_is_used_by_no_real_run_until_it_is_adopted_and_can_be_rolled_back(engine):
    text = "{kind: loop, name: say, steps: [{id: a, transform: %s}]}"
    engine.apply(text % "old")
    loop = store.get("loop", "say")
    candidate = applying.propose_version(engine.owner, loop, text % "new")
    assert (applying.propose_version(engine.owner, loop, text % "new"), engine.run("say").output) == (candidate, "old")
    applying.adopt_version(engine.owner, candidate, seen=1)
    assert engine.run("say").output == "new"
    with pytest.raises(Refused, match="meanwhile"):
        applying.adopt_version(engine.owner, applying.get_version(loop, 1), seen=1)
    applying.adopt_version(engine.owner, applying.get_version(loop, 1), seen=2)
    assert engine.run("say").output == "old"
