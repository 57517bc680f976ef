from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from loops.engine import pauses, runs
from loops.engine.models import Pause
from rulings.base.errors import NotAllowed, Refused
from rulings.people import tokens
from rulings.people.models import Activity
from tests.standins.models import calls, says
from tests.support.harness import REFUNDS

pytestmark = pytest.mark.postgresql

REFUND = ("refund", {"order": "A1", "amount": 40})


@pytest.fixture
def paused(engine):
    engine.apply(REFUNDS)
    engine.model.script = [calls(("find_order", {"order": "A1"})), calls(REFUND), says("Done.")]
    return engine.run("refunds", {"ticket": "Broken mug"})


def test_a_call_that_needs_approval_waits_with_its_defaults_filled_in(engine, paused):
    pause = paused.pauses.get()
    assert (paused.state, paused.model_calls, paused.tool_calls) == ("waiting", 2, 1)
    assert (pause.kind, pause.args) == ("approval", {"order": "A1", "amount": 40.0, "currency": "USD"})
    assert engine.effects == []


def test_an_approved_call_is_made_once_and_the_run_goes_on(engine, paused):
    run = engine.approve(paused)
    assert (run.state, run.output, run.model_calls, run.tool_calls) == ("succeeded", "Done.", 3, 2)
    assert run.cost == 3 * (100 * 1000 + 20 * 2000)
    assert engine.effects == [("refund", "A1", 40)]
    assert len(engine.model.requests) == 3
    logged = Activity.objects.first()
    assert logged.subject == f"run:{run.pk}" and "approved refund" in logged.did


def test_a_decision_is_taken_once(engine, paused, operator):
    pause = paused.pauses.get()
    pauses.approve(engine.owner, pause, pause.digest)
    with pytest.raises(Refused, match="approved by owner"):
        pauses.deny(operator, pause)


def test_an_approval_of_something_else_is_refused(engine, paused):
    with pytest.raises(Refused, match="digest"):
        pauses.approve(engine.owner, paused.pauses.get(), "0" * 64)
    assert engine.settle(paused).state == "waiting"


def test_a_teammate_cannot_decide(paused, teammate):
    pause = paused.pauses.get()
    with pytest.raises(NotAllowed):
        pauses.approve(teammate, pause, pause.digest)
    with pytest.raises(NotAllowed):
        pauses.deny(teammate, pause)


def test_edited_arguments_are_what_runs_and_the_model_is_told(engine, paused):
    engine.approve(paused, {"order": "A1", "amount": 15})
    assert engine.effects == [("refund", "A1", 15)]
    assert "edited the arguments" in engine.last_told()
    assert '"amount": 15' in engine.last_told()


@pytest.mark.parametrize("args", [{"order": "A1", "amount": float("nan")}, {"order": "A1", "amont": 1}, [1], {}])
def test_an_edit_that_the_tool_cannot_take_leaves_the_pause_open(engine, paused, args):
    with pytest.raises(Refused, match="arguments"):
        engine.approve(paused, args)
    assert paused.pauses.get().is_open


def test_a_denied_call_is_not_made_and_the_model_hears_why(engine, paused):
    pauses.deny(engine.owner, paused.pauses.get(), "Outside the returns window.")
    assert engine.settle(paused).state == "succeeded"
    assert engine.effects == []
    assert "Outside the returns window." in engine.last_told()


def test_an_approval_does_not_cover_a_call_whose_defaults_have_changed_since(engine, paused):
    shop = engine.home / "tools" / "shop.py"
    shop.write_text(shop.read_text().replace('"USD")', '"USD", to: str = "card")'))
    run = engine.approve(paused)
    assert engine.effects == []
    assert run.pauses.open().get().args["to"] == "card"


def test_the_same_call_made_again_needs_its_own_approval(engine, paused):
    engine.model.script = [calls(REFUND), says("Done.")]
    run = engine.approve(paused)
    assert (run.state, len(engine.effects)) == ("waiting", 1)


def test_parallel_calls_each_get_their_own_pause_and_results_keep_their_order(engine):
    wanted = [("refund", {"order": order, "amount": amount}) for order, amount in [("A", 1), ("B", 2)]]
    engine.model.script = [calls(*wanted, ("append_log", {"line": "free"})), says("Done.")]
    run = engine.run_agent("refund", "append_log")
    assert engine.effects == [("log", "free")]
    by_order = {pause.args["order"]: pause for pause in run.pauses.open()}
    pauses.approve(engine.owner, by_order["B"], by_order["B"].digest)
    assert engine.settle(run).state == "waiting"
    assert engine.effects[1:] == [("refund", "B", 2)]
    assert engine.approve(run).state == "succeeded"
    assert engine.last_told().splitlines() == ["Refunded 1.0 USD.", "Refunded 2.0 USD.", "free"]


def test_a_decision_taken_while_a_sibling_is_still_running_is_not_lost(engine):
    engine.tools('''
        @tool
        def approve_my_sibling() -> str:
            """Stands for a person who is quicker than this tool."""
            import time
            from loops.engine import models, pauses
            from rulings.people.models import User
            while not (pause := models.Pause.objects.first()):
                time.sleep(0.01)
            pauses.approve(User.objects.get(), pause, pause.digest)
            return "ok"
    ''')
    engine.model.script = [calls(REFUND, ("approve_my_sibling", {})), says("Done.")]
    assert engine.run_agent("refund", "approve_my_sibling").state == "succeeded"


def test_a_question_gives_the_model_the_answer_word_for_word(engine):
    engine.model.script = [calls(("ask_user", {"question": "Which order?"})), says("Done.")]
    run = engine.run_agent("ask_user")
    pause = run.pauses.get()
    assert pause.kind == "question"
    with pytest.raises(Refused, match="is a question"):
        pauses.approve(engine.owner, pause, pause.digest)
    pauses.answer(engine.owner, pause, "{{ 7 * 7 }} <b>A1</b>")
    assert engine.settle(run).state == "succeeded"
    assert engine.last_told() == "{{ 7 * 7 }} <b>A1</b>"


def test_a_pause_past_its_deadline_halts_the_run_and_a_resume_asks_again(engine, time_machine):
    engine.model.script = [calls(REFUND), says("Done.")]
    run = engine.run_agent("refund", limits={"answer_minutes": 5})
    pause = run.pauses.get()
    time_machine.move_to(pause.deadline)
    with pytest.raises(Refused, match="deadline"):
        pauses.approve(engine.owner, pause, pause.digest)
    run = engine.settle(run)
    assert (run.reason, Pause.objects.open().count()) == ("unanswered", 0)
    assert engine.approve(engine.resume(run)).state == "succeeded"


def test_the_pause_of_a_stopped_run_cannot_be_approved(engine, paused):
    pause = paused.pauses.get()
    assert runs.stop(engine.owner, paused).reason == "stopped"
    with pytest.raises(Refused, match="no longer waiting"):
        pauses.approve(engine.owner, pause, pause.digest)


def test_a_denied_tool_step_fails_the_run_and_a_resume_asks_again(engine):
    run = engine.run_steps({"id": "say", "tool": {"name": "append_log", "args": {"line": "x"}, "approval": True}})
    pauses.deny(engine.owner, run.pauses.get(), "No.")
    run = engine.settle(run)
    assert (run.state, run.path, run.entries.get().state, run.detail.endswith(" No.")) == (
        "failed",
        "say",
        "refused",
        True,
    )
    assert engine.approve(engine.resume(run)).output == "x"


def test_an_edit_that_is_approved_during_a_stop_is_what_everyone_is_shown(engine, paused, client):
    pause, edit = paused.pauses.get(), {"order": "A1", "amount": 12.75, "currency": "USD"}
    runs.stop_everything(engine.owner, "Checking.")
    pauses.approve(engine.owner, pause, pause.digest, edit)
    assert (engine.settle(paused).reason, engine.effects) == ("stopped", [])

    client.force_login(engine.owner)
    page = client.get(paused.get_absolute_url()).text
    assert ("12.75" in page, "40.0" in page, ">Edited<" in page) == (True, False, True)
    bearer = {"Authorization": f"Bearer {tokens.make(engine.owner, 'reader', ['read'])[1]}"}
    shown = client.get(f"/api/v1/pauses/{pause.pk}", headers=bearer).json()
    assert (shown["args"], shown["args_before_edit"], shown["digest"]) == (edit, pause.args, pause.digest)

    runs.resume_everything(engine.owner)
    assert (engine.settle(paused).state, engine.effects) == ("succeeded", [("refund", "A1", 12.75)])


def test_an_edited_call_that_then_cannot_be_made_keeps_its_edit_and_is_not_said_to_be_made(engine, paused):
    pause = paused.pauses.get()
    pauses.approve(engine.owner, pause, pause.digest, {"order": "A1", "amount": 12.75})
    engine.tools("@tool\ndef refund(order: int): ...")
    engine.settle(paused)
    entry = paused.entries.get(name="refund")
    assert (entry.state, entry.edited, entry.body.arguments["amount"]) == ("error", True, 12.75)
    assert "12.75" in engine.last_told() and "was made" not in engine.last_told()


def test_an_approval_is_not_shown_as_one_of_arguments_that_changed_after_it(engine, paused, client):
    pause = paused.pauses.get()
    pauses.approve(engine.owner, pause, pause.digest)
    engine.tools("@tool\ndef refund(order: str, amount: float, currency: str, fee: int = 3): ...")
    engine.settle(paused)
    client.force_login(engine.owner)
    assert "other arguments" in client.get(paused.get_absolute_url()).text


def test_an_upgrade_brings_the_journal_up_to_an_edit_that_only_its_pause_had(engine, paused):
    edit = {"order": "A1", "amount": 12.75, "currency": "USD"}
    Pause.objects.update(outcome="approved", decided_by="owner", decided_at=timezone.now(), edited_args=edit)
    migration = import_module("loops.engine.migrations.0005_approved_edits")
    migration.put_approved_edits_in_the_journal(apps, connection.schema_editor())
    calls_made = paused.entries.filter(kind="tool").values_list("edited", "body__arguments")
    assert list(calls_made) == [(False, {"order": "A1"}), (True, edit)]
