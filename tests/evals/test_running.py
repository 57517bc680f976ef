import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from loops.engine import runs, store, worker
from loops.engine.checks import CHECK_KINDS, Contains
from loops.engine.models import Run
from loops.evals import figures, running, scores
from loops.evals.models import Evaluation
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from tests.evals.rehearsing import define, evaluate
from tests.standins.models import calls, fails, says
from tests.support.harness import REFUNDS

DOC = (Path(__file__).parents[2] / "docs/how-to/runs/evals.md").read_text()
BROKEN, MENDED, GREETER = re.findall(r"```yaml\n(.*?)```", DOC, re.DOTALL)
DONE = {"input": {"ticket": "x"}, "checks": [{"contains": "done"}]}
BOOK = '''
    @tool(effect="once")
    def book(slot: str) -> str:
        """Book a slot."""
        happened("book", slot)
'''


@pytest.fixture
def shop(engine):
    engine.apply(REFUNDS)
    return engine


def noticed():
    return [(notice.severity, notice.count) for notice in notices.current() if notice.topic == "score"]


def test_a_graph_that_books_a_whole_message_and_apologises_fails_and_the_mended_one_passes(engine):
    engine.tools(BOOK)
    engine.apply(BROKEN)
    [broken] = evaluate(engine, name="books-the-slot")
    assert (broken.run.state, broken.outcome) == ("succeeded", "failed")
    assert "```text\n" + "\n".join(broken.reasons) + "\n```" in DOC
    engine.apply(MENDED)
    [mended] = evaluate(engine, says("Tue 10:00"), name="books-the-slot")
    assert (mended.outcome, engine.effects) == ("passed", [])


def test_the_manual_has_a_valid_example_of_every_kind_of_check(engine):
    engine.tools(BOOK)
    examples = dict(re.findall(r"^\| `(\w+)` \| `(\1: .*?)` \|", DOC, re.MULTILINE))
    assert examples.keys() == CHECK_KINDS.keys()
    engine.apply(GREETER.replace("checks:", "checks:" + "".join(f"\n  - {each}" for each in examples.values())))


@pytest.mark.parametrize(
    ("cases", "fields", "why"),
    [
        ([{}], {}, "no check"),
        ([{"checks": {"contains": "a", "mandatory": False}}], {}, "no check"),
        ([DONE | {"name": "a"}] * 2, {}, "Another case is called 'a'"),
        ([DONE | {"fixtures": ["ask_user"]}], {}, "under 'answers'"),
        ([DONE], {"repeats": 21}, "20"),
        ([DONE] * 51, {"repeats": 20}, "at most 1,000"),
    ],
)
def test_an_eval_that_could_mislead_or_run_away_is_refused(shop, cases, fields, why):
    with pytest.raises(Refused, match=why):
        define(shop, *cases, **fields)


def test_a_start_that_is_refused_queues_nothing(shop, viewer):
    shop.apply(REFUNDS + "input: {type: object, required: [ticket]}")
    define(shop, DONE, DONE | {"input": {}})
    with pytest.raises(NotAllowed):
        running.start(viewer, "e")
    for options, why in [({}, "'case 2' cannot run"), ({"repeats": 0}, "from 1 to 20"), ({"version": 9}, "no version")]:
        with pytest.raises(Refused, match=why):
            running.start(shop.owner, "e", **options)
    assert (Run.objects.count(), Evaluation.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("reply", "checks", "outcome", "why"),
    [
        (says("Done."), [{"contains": "done"}, {"equals": 1, "mandatory": False}], "passed", ""),
        (says("No."), {"contains": "done"}, "failed", "does not contain"),
        (calls(("find_order", {"order": "A"})), {"ends": "failed"}, "failed", "off script"),
        (calls(("ask_user", {"question": "?"})), {"ends": "unanswered"}, "failed", "off script"),
        (fails(400), {"lacks": "sorry"}, "failed", "The run failed"),
        (fails(400), {"ends": "failed"}, "passed", ""),
        (fails(401), {"ends": "failed"}, "error", "key"),
    ],
)
def test_a_case_passes_only_when_it_has_earned_it(shop, reply, checks, outcome, why):
    define(shop, DONE | {"checks": checks})
    [result] = evaluate(shop, reply)
    assert (result.outcome, bool(result.reasons)) == (outcome, bool(why))
    assert why in " ".join(result.reasons)


def test_a_spent_budget_a_missing_key_and_a_stop_are_errors(shop):
    define(shop, DONE | {"checks": {"lacks": "sorry"}})
    stopped = running.start(shop.owner, "e")
    running.stop(shop.owner, stopped)
    shop.apply("{kind: budget, name: tiny, period: day, tokens: 1}")
    results = [*stopped.results.all(), *evaluate(shop)]
    shop.apply(store.get("model", "default").current.source + "api_key_env: NO_SUCH_KEY")
    results += evaluate(shop)
    for result, why in zip(results, ["stopped it", "budget 'tiny'", "has no key"], strict=True):
        assert (result.outcome, why in result.reasons[0]) == ("error", True)
    assert figures.Figures(results).rate.of == 0


def test_a_wrong_key_in_a_child_is_an_error_that_the_parent_cannot_go_on_past(shop):
    shop.apply(
        "{kind: loop, name: outer, steps: [{id: a, on_error: continue, call: {loop: refunds, input: {ticket: x}}}]}"
    )
    define(shop, {"checks": {"lacks": "sorry"}}, loop="outer")
    [result] = evaluate(shop, fails(401))
    assert (result.run.state, result.outcome) == ("failed", "error")


@pytest.mark.postgresql
def test_figures_count_the_work_of_children_and_keep_held_out_cases_apart(shop):
    shop.apply("{kind: loop, name: outer, steps: [{id: a, call: {loop: refunds, input: {ticket: x}}}]}")
    define(shop, DONE, DONE | {"held_out": True}, loop="outer", repeats=2)
    evaluation = running.start(shop.owner, "e")
    define(shop, DONE | {"checks": {"equals": "edited since"}}, loop="outer")
    Run.objects.update(created_at=timezone.now() - timedelta(days=1))
    shop.model.script = [says("Done.", (100, 20, 60)), says("Done."), says("No.", (200, 20)), says("Done.")]
    worker.work_until_idle()
    report, first = figures.EvalFigures(evaluation.results.all()), evaluation.results.first()
    assert (str(report.total.rate), str(report.held_out.rate)) == ("50% (1 of 2)", "100% (2 of 2)")
    assert report.total.fresh_tokens == figures.Spread(140, 60, 220)
    assert report.total.cost == figures.Spread(167_500, 95_000, 240_000)
    assert first.seconds == pytest.approx(first.run.worked_seconds + first.run.children.get().worked_seconds)


def test_a_fault_in_scoring_does_not_keep_a_run_from_ending(shop, monkeypatch):
    shop.apply(REFUNDS + "checks: {contains: done}")
    define(shop, DONE)
    monkeypatch.setattr(Contains, "faults", lambda *_: Run.objects.update(state="halted"))  # Breaks a constraint.
    [result] = evaluate(shop, says("Done."), says("Done."))
    assert (result.run.state, result.outcome) == ("succeeded", "error")
    assert shop.run("refunds", {"ticket": "x"}).state == "succeeded"


@pytest.mark.postgresql
def test_real_runs_are_scored_and_false_successes_are_one_notice_until_dismissed(engine, viewer):
    engine.apply(GREETER)
    loop = store.get("loop", "greeter")
    define(engine, {"input": {"text": "Sorry."}, "checks": {"contains": "sorry"}}, loop="greeter")
    evaluate(engine)
    for text in ["Hello.", "Sorry.", "So sorry."]:
        engine.run("greeter", {"text": text})
    assert noticed() == [(notices.Severity.S2, 2)]
    with pytest.raises(NotAllowed):
        scores.dismiss(viewer, loop)
    scores.dismiss(engine.owner, loop)
    assert (noticed(), scores.rates(loop)) == ([], {"Makes no excuses": figures.Rate(1, 3)})


@pytest.mark.postgresql
def test_a_resumed_run_is_scored_once(shop):
    shop.apply(REFUNDS + "checks: {contains: done}")
    shop.model.script = [says("Done.")]
    run = runs.stop(shop.owner, runs.start(shop.owner, "refunds", {"ticket": "x"}))
    assert ([score.passed for score in run.scores.all()], noticed()) == ([False], [])
    assert [score.passed for score in shop.resume(run).scores.all()] == [True]
