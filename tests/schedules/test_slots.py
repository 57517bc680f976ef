import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
import time_machine
from django.apps import apps
from django.db import connection

from loops.engine import applying, runs, store, worker
from loops.engine.models import Run
from loops.schedules import slots
from loops.schedules.models import Schedule
from loops.schedules.slots import dismiss_skips, fire_due
from rulings import notices
from rulings.base.errors import NotAllowed
from rulings.workspace.models import Workspace
from tests.standins.models import says

pytestmark = pytest.mark.postgresql

ECHO = {"id": "say", "tool": {"name": "echo", "args": {"value": "{{ input }}"}}}
WRITE = {"id": "write", "generate": {"prompt": "Write."}}


def at(hour, minute=0):
    return datetime(2026, 6, 1, tzinfo=UTC) + timedelta(hours=hour, minutes=minute)


@pytest.fixture
def clock():
    with time_machine.travel(at(0, 30), tick=False) as clock:
        yield clock


@pytest.fixture
def tick(clock):
    def tick(hour, minute=0):
        clock.move_to(at(hour, minute))
        return len(fire_due(at(hour, minute)))

    return tick


@pytest.fixture
def define(engine, clock):
    def define(step=ECHO, cron="0 * * * *", **more):
        engine.apply(json.dumps({"kind": "loop", "name": "chime", "schedule": {"cron": cron, **more}, "steps": [step]}))
        return store.get("loop", "chime")

    return define


def skipped():
    return {skip.cause: skip.count for skip in store.get("loop", "chime").skips.all()}


def on_today():
    return [notice for notice in notices.current() if notice.topic == "slot"]


def budget(engine, tokens):
    engine.apply(f"{{kind: budget, name: daily, tokens: {tokens}}}")


def test_a_slot_starts_one_run_with_the_schedules_input(define, tick):
    define(input={"queue": "billing"})
    assert [tick(0, 59), tick(1), tick(1), tick(1, 1)] == [0, 1, 0, 0]
    worker.work_until_idle()
    assert list(Run.objects.values_list("started_by", "output")) == [("schedule", {"queue": "billing"})]


def test_with_nothing_due_a_tick_is_one_read_and_so_is_a_list_of_loops(define, django_assert_num_queries):
    define(cron="0 6 * * *", timezone="America/Los_Angeles")
    with django_assert_num_queries(1):
        assert fire_due(at(1)) == []
    with django_assert_num_queries(1):
        [(loop, when)] = slots.upcoming(5)
        assert when == slots.next_run(loop) == at(13)
        assert slots.describe_schedule(loop) == "At 06:00 every day (America/Los_Angeles)"


def test_racing_schedulers_fire_each_slot_once(define):
    define()
    together = threading.Barrier(3)

    def scheduler(now):
        together.wait()
        try:
            return fire_due(now)
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        for hour in range(1, 9):
            assert sum(map(len, pool.map(scheduler, [at(hour)] * 3))) == 1
            worker.work_until_idle()
    assert (Run.objects.count(), skipped()) == (8, {})


def test_slots_that_meet_a_live_run_are_one_notice_until_an_operator_dismisses_it(define, tick, operator, viewer):
    loop = define()
    assert [tick(1), tick(2), tick(3)] == [1, 0, 0]
    [notice] = on_today()
    assert notice.key == "slot:chime:overlap" and "skipped 2" in notice.sentence
    assert (notice.link, notice.since) == ("/loops/chime/", at(2))
    with pytest.raises(NotAllowed):
        dismiss_skips(viewer, loop)
    dismiss_skips(operator, loop)
    assert on_today() == []
    tick(4)
    assert [notice.count for notice in on_today()] == [1]


def test_after_downtime_one_run_catches_up(define, tick):
    define()
    assert tick(9, 30) == 1
    worker.work_until_idle()
    assert [tick(9, 31), tick(10)] == [0, 1]
    assert skipped() == {"downtime": 8}


def test_a_catch_up_waits_for_active_hours_and_slots_outside_them_are_no_notice(define, tick):
    loop = define(active_hours={"from": "08:30", "to": "11:00"})
    assert slots.next_run(loop) == at(9)
    assert (tick(8), skipped(), on_today()) == (0, {"hours": 8}, [])
    assert [tick(20), tick(32, 29), tick(32, 30)] == [0, 0, 1]
    assert skipped()["downtime"] == 2


@pytest.mark.parametrize("how", ["raised", "reset"])
def test_a_spent_budget_holds_the_schedule_and_one_run_starts_when_it_is(how, engine, model, define, tick):
    model.script = [says("Written.")]
    define(WRITE, cron="0 1-3 * * *")
    budget(engine, 5000)
    engine.run("chime")
    budget(engine, 1)
    assert [tick(1), tick(2), tick(3), tick(4)] == [0, 0, 0, 0]
    assert ([notice.key for notice in on_today()], skipped()) == (["slot:chime:budget"], {"budget": 3})
    if how == "raised":
        budget(engine, 5000)
    hour = 4 if how == "raised" else 24
    assert tick(hour) == 1
    runs.stop(engine.owner, Run.objects.first())
    assert tick(hour, 5) == 0


def test_slots_are_skipped_while_everything_is_stopped_and_not_made_up_for(define, tick, owner):
    define()
    runs.stop_everything(owner)
    assert tick(1) == 0
    runs.resume_everything(owner)
    assert ([tick(1, 1), tick(2)], skipped()) == ([0, 1], {"stopped": 1})


def test_a_disabled_loop_is_quiet_and_owes_nothing_when_enabled(define, tick, clock, owner):
    loop = define()
    applying.set_enabled(owner, loop, False)
    assert (tick(1), skipped(), on_today(), slots.upcoming(5)) == (0, {"disabled": 1}, [], [])
    clock.move_to(at(5, 30))
    applying.set_enabled(owner, loop, True)
    assert [tick(5, 31), tick(6)] == [0, 1]


def test_a_new_cron_counts_from_now_but_another_edit_keeps_a_due_slot(define, tick, clock):
    define(cron="0 6 * * *")
    clock.move_to(at(5))
    define(cron="0 4,7 * * *")
    assert tick(6) == 0
    clock.move_to(at(7, 1))
    define(cron="0 4,7 * * *", input={"edited": True})
    assert tick(7, 1) == 1


def test_a_schedule_with_no_zone_follows_the_consoles(define, tick):
    define(cron="0 6 * * *")
    Workspace.objects.create(id=1, time_zone="America/New_York")
    assert [tick(1), tick(6), tick(10)] == [0, 0, 1]


def test_a_removed_loop_fires_no_more(define, tick, owner):
    define()
    applying.remove(owner, "loop", "chime")
    assert (tick(1), slots.upcoming(5)) == (0, [])


def skipped_for(cause, count, naming, awaits_run=False):
    """Say whether this many slots were skipped for the cause, with a detail that holds these words."""
    skip = store.get("loop", "chime").skips.get(cause=cause)
    return (skip.count, skip.awaits_run) == (count, awaits_run) and naming in skip.detail


def skip_details():
    return {skip.cause: (skip.count, skip.detail) for skip in store.get("loop", "chime").skips.all()}


def test_slots_that_a_scheduler_missed_during_a_stop_are_skipped_with_no_promise_of_a_run(define, tick, owner):
    define()
    runs.stop_everything(owner)
    assert tick(3, 30) == 0
    runs.resume_everything(owner)
    assert (tick(3, 31), skip_details()) == (0, {"stopped": (3, "owner stopped everything.")})


def test_slots_missed_before_a_stop_are_made_up_for_once_it_ends(define, tick, clock, owner):
    define()
    clock.move_to(at(2, 30))
    runs.stop_everything(owner)
    assert tick(3, 30) == 0
    assert skipped_for("downtime", 2, "everything is resumed", awaits_run=True)
    runs.resume_everything(owner)
    assert tick(3, 31) == 1
    assert set(skip_details()) == {"downtime", "stopped"}
    assert skipped_for("downtime", 2, f"Run {Run.objects.get().pk} started") and skipped_for("stopped", 1, "owner")


def test_slots_missed_while_a_run_had_not_ended_are_skipped_with_no_promise_of_a_run(define, tick):
    define()
    assert [tick(1), tick(4, 30)] == [1, 0]
    [run] = worker.work_until_idle()
    assert (tick(4, 31), skip_details()) == (0, {"overlap": (3, f"Run {run} was still queued.")})


@pytest.mark.parametrize(
    "why",
    [
        "the schedule was changed",
        "the schedule was removed",
        "the loop was disabled",
        "the console was restored from a backup",
        "there was nothing left to do",
    ],
)
def test_a_promised_run_that_is_dropped_is_promised_no_more(why, engine, define, tick, monkeypatch):
    loop = define(active_hours={"from": "01:00", "to": "03:00"})
    tick(5)
    assert skipped_for("downtime", 2, "active hours", awaits_run=True)
    if "changed" in why:
        define(cron="0 9 * * *")
    elif "removed" in why:
        engine.apply(json.dumps({"kind": "loop", "name": "chime", "steps": [ECHO]}))
    elif "disabled" in why:
        applying.set_enabled(engine.owner, loop, False)
    elif "restored" in why:
        slots.restart_from(at(5))
    else:
        monkeypatch.setitem(slots.HAS_WORK, "chime", lambda now: False)
    tick(5, 1)
    assert skipped_for("downtime", 2, why)


def test_a_held_run_says_what_it_waits_for_as_that_changes(engine, model, define, tick):
    model.script = [says("Written.")]
    define(WRITE, cron="0 1 * * *")
    budget(engine, 5000)
    engine.run("chime")
    budget(engine, 1)
    tick(1)
    assert skipped_for("budget", 1, "budget daily", awaits_run=True)
    by_hand = runs.start(engine.owner, "chime")
    budget(engine, 50_000)
    assert tick(1, 1) == 0 and skipped_for("budget", 1, f"{by_hand} has ended", awaits_run=True)
    runs.stop(engine.owner, by_hand)
    assert tick(1, 2) == 1 and skipped_for("budget", 1, f"Run {Run.objects.first().pk} started")
    assert set(skip_details()) == {"budget"}


@pytest.mark.parametrize("held_slot", [None, at(1)])
def test_an_upgrade_keeps_a_stored_promise_only_while_a_run_is_held(define, held_slot):
    loop, promise = define(), "One run makes up for them."
    loop.skips.create(cause="downtime", count=2, first_at=at(1), last_at=at(2), detail=promise)
    Schedule.objects.update(held_slot=held_slot)
    migration = import_module("loops.schedules.migrations.0002_skip_awaits_run")
    migration.keep_only_true_promises(apps, connection.schema_editor())
    assert loop.skips.values_list("awaits_run", "detail").get() == ((True, promise) if held_slot else (False, ""))
