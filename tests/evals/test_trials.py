import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.engine import applying, store, worker
from loops.engine.models import Run
from loops.evals import trials
from loops.evals.models import Result, Trial
from loops.evals.trials import Rule, judge_results
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from rulings.people.models import Activity
from tests.evals.rehearsing import define
from tests.standins.models import says

GRAPH = "{kind: loop, name: say, steps: [{id: a, transform: %s}]}"


def result(passed=True, tokens=100, seconds=1, pauses=0, case="a", optional=True):
    checks = [
        {"name": "right", "mandatory": True, "reasons": [] if passed else ["No."]},
        {"name": "nice", "mandatory": False, "reasons": [] if optional else ["No."]},
    ]
    used = {"fresh_tokens": tokens, "seconds": seconds, "pauses": pauses}
    return Result(case=case, outcome="passed" if passed else "failed", checks=checks, **used)


sides = st.lists(
    st.builds(result, st.booleans(), st.integers(0, 200), st.floats(0, 9), st.integers(0, 2)), min_size=1, max_size=5
)


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ([result()], [result(tokens=75, optional=False)], "adopt"),
        ([result()], [result(tokens=76)], "do_not_adopt"),
        ([result()], [result(tokens=900, seconds=0.75)], "adopt"),
        ([result()], [result(tokens=1, pauses=1)], "do_not_adopt"),
        ([result(tokens=0)], [result(tokens=0)], "do_not_adopt"),
        ([result(), result(False)], [result(False, 1)] * 2, "do_not_adopt"),
        ([result(), result(False, case="b")], [result(False, 1), result(True, 1, case="b")], "do_not_adopt"),
        ([result(), result(False, case="b")], [result(), result(False, 0, case="b")], "do_not_adopt"),
        ([result(False)], [result(False, 1)], "not_enough_data"),
        ([result()], [], "not_enough_data"),
        ([], [], "not_enough_data"),
    ],
)
def test_the_default_rule(old, new, finding):
    assert judge_results(Rule(), old, new).finding == finding


@given(sides, sides)
def test_no_version_beats_itself_and_the_order_of_runs_does_not_matter(old, new):
    assert judge_results(Rule(), old, old).finding != "adopt"
    assert judge_results(Rule(), old, new) == judge_results(Rule(), old[::-1], new[::-1])


@given(sides, sides, st.sampled_from(["error", "pending"]))
def test_one_error_or_unfinished_run_leaves_no_verdict(old, new, outcome):
    assert judge_results(Rule(), old, [*new, Result(case="a", outcome=outcome)]).finding == "not_enough_data"


@given(sides, sides, st.integers(0, 100))
def test_what_is_adopted_passes_as_often_and_would_be_adopted_under_a_laxer_rule(old, new, saving):
    if judge_results(Rule(saving=saving, no_more_pauses=False), old, new).finding == "adopt":
        was, now = (sum(each.outcome == "passed" for each in side) / len(side) for side in (old, new))
        assert now >= was and now > 0
        assert judge_results(Rule(saving=saving // 2, no_more_pauses=False), old, new).finding == "adopt"


def start(engine, output):
    engine.apply("{kind: loop, name: say, steps: [{id: a, generate: {prompt: Go.}}]}")
    applying.propose_version(engine.owner, store.get("loop", "say"), GRAPH % output)
    define(engine, {"checks": {"equals": "hello"}}, loop="say", repeats=2)
    engine.model.respond = lambda body: says("hello")
    return trials.start(engine.owner, "e", None, 2)


def version_and_notices():
    return store.get("loop", "say").current.number, [each.link for each in notices.current() if each.topic == "trial"]


@pytest.mark.postgresql
def test_a_cheaper_graph_wins_its_trial_is_adopted_once_and_rolled_back_once(engine, operator):
    trial = start(engine, "hello")
    assert [run.version.number for run in Run.objects.order_by("pk")] == [1, 2, 2, 1]
    with pytest.raises(Refused, match="have not ended"):
        trials.adopt(engine.owner, trial)
    assert version_and_notices() == (1, [])
    worker.work_until_idle()
    found = trials.verdict(trial)
    assert (found.finding, version_and_notices()) == ("adopt", (1, [f"/trials/{trial.pk}/"]))
    assert re.search(r"120 to 0\D+down 100%\D+2 runs\D+2 of", found.clauses[-1].sentence)
    for decide in (trials.adopt, trials.decline, trials.roll_back):
        with pytest.raises(NotAllowed):
            decide(operator, trial)
    for decide, current in [(trials.adopt, 2), (trials.roll_back, 1)]:
        assert not decide(engine.owner, trial).against_verdict
        for again in (decide, trials.decline):
            with pytest.raises(Refused):
                again(engine.owner, trial)
        assert version_and_notices() == (current, [])


@pytest.mark.postgresql
def test_an_owner_may_overrule_the_verdict_but_not_change_the_rule_or_overwrite_an_unseen_version(engine):
    trial = start(engine, "wrong")
    worker.work_until_idle()
    assert re.search(r"equals: hello\D+2 of 2\D+0 of 2", trials.verdict(trial).clauses[0].sentence)
    trial.rule["saving"] = 0
    with pytest.raises(Refused, match="fixed"):
        trial.save()
    engine.apply(GRAPH % "newer")
    with pytest.raises(Refused, match="meanwhile"):
        trials.adopt(engine.owner, trial)
    trials.adopt(engine.owner, trial, seen=3)
    assert Activity.objects.filter(did__regex="adopted say v2.* against").exists()
    trials.roll_back(engine.owner, trial)
    assert version_and_notices() == (3, [])


def test_a_declined_trial_changes_nothing_and_a_pointless_one_never_starts(engine):
    trial = start(engine, "hello")
    worker.work_until_idle()
    trials.decline(engine.owner, trial)
    for args, why in [((1, 1), "two different"), ((1, 2, {"saving": 101}), "rule cannot be used")]:
        with pytest.raises(Refused, match=why):
            trials.start(engine.owner, "e", *args)
    assert (version_and_notices(), Trial.objects.count(), Run.objects.count()) == ((1, []), 1, 4)
