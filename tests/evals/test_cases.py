import pytest
from django.utils import timezone

from loops.engine import applying, pauses, store
from loops.engine.models import Body, Callback, Run
from loops.evals import cases
from rulings.base.errors import NotAllowed, Refused
from tests.evals.rehearsing import evaluate
from tests.standins.models import calls, says
from tests.support.harness import REFUNDS

REFUND = calls(("refund", {"order": "A1", "amount": 40}))
ASK = calls(("ask_user", {"question": "Which?"}))
ECHO = {"id": "a", "tool": {"name": "echo", "args": {"value": "{{ input }}"}}}


def test_a_saved_run_replays_with_what_its_people_said_in_its_children_too(engine):
    engine.apply(REFUNDS)
    replies = [ASK, REFUND, REFUND, says("Done.")]
    engine.model.script = list(replies)
    run = engine.run_steps(
        {"id": "paid", "wait": {"webhook": "paid"}}, {"id": "a", "call": {"loop": "refunds", "input": {"ticket": "x"}}}
    )
    with pytest.raises(Refused, match="has not ended"):
        cases.from_run(run)
    Callback.objects.create(run=run, name="paid", body={"n": 1})
    Run.objects.update(wake_at=timezone.now())
    child = engine.settle(run).children.get()
    pauses.answer(engine.owner, child.pauses.open().get(), "A1")
    pauses.deny(engine.owner, engine.settle(child).pauses.open().get(), "Too much.")
    engine.approve(engine.settle(child), {"order": "A1", "amount": 30})

    cases.save(engine.owner, engine.settle(run), "e", "haggles")
    [result] = evaluate(engine, *replies)
    assert (result.outcome, result.pauses, len(engine.effects)) == ("passed", 3, 1)
    [lazy] = evaluate(engine, says("Done."))
    assert (lazy.outcome, "No call of refund" in lazy.reasons[0]) == ("failed", True)


def test_a_run_that_went_wrong_makes_a_case_that_it_fails(engine):
    engine.tools('''
        @tool(effect="read")
        def stock(item: str) -> int:
            """Count an item."""
            raise ValueError("No such item.")
    ''')
    run = engine.run_steps({"id": "a", "on_error": "continue", "tool": {"name": "stock", "args": {"item": "?"}}})
    assert "No such item." in cases.from_run(run)["fixtures"][0]["error"]
    cases.save(engine.owner, run, "e", "handled")
    assert cases.from_run(run)["checks"] == [{"at_most": {"refusals": 0}}]
    assert evaluate(engine)[0].outcome == "failed"
    excuse = engine.run_steps({"id": "a", "transform": "Sorry."}, checks={"lacks": "sorry"})
    assert cases.from_run(excuse)["checks"] == [{"lacks": "sorry"}]
    assert cases.from_run(engine.run_steps({"id": "a", "transform": "{{ input.x }}"}))["checks"] == [
        {"ends": "succeeded"}
    ]


@pytest.mark.postgresql
def test_saving_keeps_the_comments_and_every_value_as_it_is(engine):
    texts = [
        "{{ 1 / 0 }}",
        "{% if",
        "2027-03-31",
        "no",
        "1e3",
        "a\n---\n b\r\n",
        "\x1b\x85\u2028😀",
        " #",
        "",
        "=",
        "1_0",
    ]
    given = {"texts": texts, "<<": {"a": 1e22}, "1": None, "long": "word  " * 100}
    run = engine.run_steps(ECHO, given=given)
    engine.apply("""
        # Why this exists.
        kind: eval
        name: e
        loop: test
        cases:
          - name: first  # From a complaint.
            input: 2027-03-31T09:00:00.5Z
            fixtures: [{tool: echo, result: 1}]
            checks: {equals: 1}
    """)
    cases.save(engine.owner, run, "e", "second: {{ x }}", held_out=True)
    saved = store.get("eval", "e").current
    assert "# Why this exists." in saved.source and "# From a complaint." in saved.source
    assert [case["input"] for case in saved.data["cases"]] == ["2027-03-31T09:00:00.5Z", given]
    assert [(result.outcome, result.held_out) for result in evaluate(engine)] == [("passed", False), ("passed", True)]


def test_a_case_that_cannot_be_saved_changes_nothing(engine, operator):
    run, other = engine.run_steps(ECHO), engine.run_steps(ECHO, name="other")
    cases.save(engine.owner, run, "e", "one")
    with pytest.raises(NotAllowed):
        cases.save(operator, run, "e", "two")
    for args, why in [((run, "e", "one"), "Another case"), ((other, "e", "two"), "of the loop test")]:
        with pytest.raises(Refused, match=why):
            cases.save(engine.owner, *args)
    with pytest.raises(Refused, match="no check"):
        cases.save(engine.owner, run, "e", "two", checks=[])
    applying.remove(engine.owner, "loop", "other")
    with pytest.raises(Refused, match=r"'other'.* not defined"):
        cases.save(engine.owner, other, "new", "one")
    assert store.get("eval", "e").current.number == 1


def test_an_imported_run_makes_a_case_with_its_later_turns_as_answers(engine):
    engine.apply(REFUNDS.replace("ticket }}", "prompt }}"))
    loop = store.get("loop", "refunds")
    ended = {"state": "succeeded", "ended_at": timezone.now(), "output": "Done."}
    run = loop.runs.create(version=loop.current, purpose="import", input={"prompt": "Hi"}, limit_values={}, **ended)
    run.entries.create(path="m", kind="model", name="theirs", state="done")
    Body.objects.create(entry=run.entries.get(), result={"text": "Done."})
    for name, args, result in [("ask_user", {"question": "Which?"}, "A1"), ("find_order", {"order": "A1"}, "Found.")]:
        entry = run.entries.create(path=name, kind="tool", name=name, state="done")
        Body.objects.create(entry=entry, arguments=args, result=result)
    Body.objects.create(entry=run.entries.create(path="u", kind="note", name="user", state="done"), result="Thanks.")
    assert cases.from_run(run)["answers"] == ["A1", "Thanks."]
    cases.save(engine.owner, run, "e", "theirs")
    assert evaluate(engine, ASK, calls(("find_order", {"order": "A1"})), says("Fine."))[0].outcome == "passed"
