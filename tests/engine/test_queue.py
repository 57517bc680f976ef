"""Whose run goes next, and how many of one loop go at once, with the real queue."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from loops.engine import leases, pauses, queue, resuming, runs, store, worker
from loops.engine.models import Run
from loops.engine.queue import FairOrder
from loops.engine.rehearsals import Script
from loops.ops import health
from rulings.base.documents import Invalid
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgresql

ECHO = {"id": "say", "tool": {"name": "echo"}}
REFUND = {"id": "pay", "when": "input.ask", "tool": {"name": "refund", "args": {"order": "A1", "amount": 1}}}
QUESTION = {"id": "ask", "when": "input.ask", "tool": {"name": "ask_user", "args": {"question": "Which?"}}}


def calling(loop):
    return {"id": "call", "call": {"loop": loop, "input": {"ask": "{{ input.ask }}"}}}


def define(engine, name, step=ECHO, **fields):
    engine.apply(json.dumps({"kind": "loop", "name": name, "steps": [step], **fields}))


def queued(engine, loop, many=1):
    """Gives the ids. All but the first are copies of its row, which are far quicker to make."""
    first = runs.start(engine.owner, loop, {"ask": False})
    fields = Run.objects.filter(pk=first.pk).values().get() | {"id": None}
    return [first.pk, *(run.pk for run in Run.objects.bulk_create(Run(**fields) for _ in range(many - 1)))]


def next_turns(many):
    turns = FairOrder()
    return [worker.work_next_run(turns) for _ in range(many)]


def test_loops_take_turns_and_each_loops_oldest_run_goes_first(engine):
    define(engine, "bulk")
    define(engine, "other")
    bulk, other = queued(engine, "bulk", 4), queued(engine, "other", 2)
    assert worker.work_until_idle() == [bulk[0], other[0], bulk[1], other[1], bulk[2], bulk[3]]


def test_a_loop_gains_no_turns_by_calling_others_and_finishes_a_family_before_it_begins_the_next(engine):
    define(engine, "child")
    define(engine, "parent", calling("child"))
    parents, direct = queued(engine, "parent", 3), queued(engine, "child", 3)
    order = next_turns(6)
    called = Run.objects.get(parent=parents[0]).pk
    assert order == [parents[0], direct[0], called, direct[1], parents[0], direct[2]]


@pytest.mark.parametrize(
    ("step", "release"),
    [
        (REFUND, lambda by, pause: pauses.approve(by, pause, pause.digest)),
        (REFUND, lambda by, pause: pauses.deny(by, pause)),
        (QUESTION, lambda by, pause: pauses.answer(by, pause, "That one.")),
        (REFUND, lambda by, pause: runs.resume(by, runs.stop(by, pause.run))),
    ],
    ids=["approve", "deny", "answer", "resume"],
)
def test_a_run_that_a_person_released_goes_before_every_older_one(engine, step, release):
    define(engine, "other")
    define(engine, "bulk", step)
    backlog = queued(engine, "other", 20) + queued(engine, "bulk", 20)
    run = engine.run("bulk", {"ask": True})
    release(engine.owner, run.pauses.get())
    assert next_turns(2) == [run.pk, backlog[0]]
    assert not Run.objects.filter(released=True).exists()


def test_a_release_reaches_the_parent_that_the_run_wakes_and_the_child_that_a_resume_revives(engine):
    define(engine, "child", REFUND)
    define(engine, "parent", calling("child"))
    queued(engine, "parent", 20), queued(engine, "child", 20)
    parent = engine.run("parent", {"ask": True})
    child = parent.children.get()
    runs.resume(engine.owner, runs.stop(engine.owner, parent))
    assert next_turns(2) == [parent.pk, child.pk]
    pause = child.pauses.open().get()
    pauses.approve(engine.owner, pause, pause.digest)
    assert next_turns(2) == [child.pk, parent.pk]
    assert runs.get(parent.pk).state == "succeeded"


def test_runs_resumed_as_a_crowd_take_turns_and_an_approval_still_goes_first(engine):
    define(engine, "bulk", REFUND)
    define(engine, "other")
    engine.run("bulk", {"ask": False})
    crowd = queued(engine, "bulk", 15)
    runs.stop_everything(engine.owner)
    runs.resume_everything(engine.owner, leave_stopped=True)
    waiting = engine.run("bulk", {"ask": True})
    assert resuming.resume(engine.owner, dict.fromkeys(crowd, 0), {}).done == crowd
    [other], pause = queued(engine, "other"), waiting.pauses.get()
    pauses.approve(engine.owner, pause, pause.digest)
    assert next_turns(3) == [waiting.pk, other, crowd[0]]


def rows_read_by(do):
    """What the database did, in steps of SQLite's machine or rows that PostgreSQL read, which no load can change."""
    steps = []
    if connection.vendor == "sqlite":
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        do()
        connection.connection.set_progress_handler(None, 0)
        return len(steps)
    read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    with transaction.atomic(), connection.cursor() as cursor:
        before = cursor.execute(read).fetchone()[0]
        do()
        return cursor.execute(read).fetchone()[0] - before


def test_picking_the_next_run_costs_no_more_in_a_long_queue(engine):
    define(engine, "held", concurrency=1)
    define(engine, "bulk")

    def pick():
        assert [bool(leases.claim_from(line)) for line in queue.waiting_lines()] == [True, False]

    leases.claim(queued(engine, "held", 5)[0]), queued(engine, "bulk", 5)
    short = rows_read_by(pick)
    queued(engine, "held", 500), queued(engine, "bulk", 500)
    assert rows_read_by(pick) <= short + 50


def test_a_loop_at_its_limit_holds_its_runs_and_no_others_until_the_limit_is_raised(engine):
    define(engine, "single", concurrency=1)
    define(engine, "other")
    (working, held), other = queued(engine, "single", 2), queued(engine, "other")
    rehearsal = runs.rehearse(store.get("loop", "single").current, {}, Script(), started_by="an eval")
    assert leases.claim(working) and not leases.claim(held)
    assert worker.work_until_idle() == [*other, rehearsal.pk]
    define(engine, "single", concurrency=2)
    assert worker.work_until_idle() == [held]


def test_the_limit_holds_however_many_workers_race(engine):
    define(engine, "pair", concurrency=2)
    ids, together = queued(engine, "pair", 8), threading.Barrier(8)

    def race(pk):
        [line] = queue.waiting_lines()
        together.wait()
        try:
            return leases.claim(pk) if pk % 2 else leases.claim_from(line)
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        for _ in range(10):
            assert sum(map(bool, pool.map(race, ids))) == Run.objects.filter(state="running").count() == 2
            Run.objects.update(state="queued")


def test_a_limit_of_one_cannot_deadlock_a_loop_that_calls_children(engine):
    define(engine, "child", concurrency=1)
    fan_out = {"id": "each", "for_each": {"items": "[1, 2]", "steps": [calling("child")]}}
    define(engine, "parent", fan_out, concurrency=1)
    queued(engine, "parent", 2)
    assert engine.run("parent", {"ask": False}).state == "succeeded"
    worker.work_until_idle()
    assert list(Run.objects.values_list("state", flat=True)) == ["succeeded"] * 9


def test_running_a_loop_here_waits_for_a_place_and_takes_it_before_the_backlog(engine):
    define(engine, "single", concurrency=1)
    lease = leases.claim(queued(engine, "single", 5)[0])

    def run_here():
        try:
            return engine.run("single")
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        here = pool.submit(run_here)
        try:
            assert wait_until(Run.objects.filter(released=True).first).state == "queued"
        finally:
            worker.work(lease)
        assert here.result().state == "succeeded"
    assert Run.objects.filter(state="queued").count() == 4


def test_running_a_loop_here_takes_a_place_that_comes_free_just_after_it_was_turned_away(engine, monkeypatch):
    define(engine, "single", concurrency=1)
    working, held = queued(engine, "single", 2)
    others, advance = [leases.claim(working)], worker.advance

    def advance_as_the_other_ends(run_id):
        was_taken = advance(run_id)
        if others:
            worker.work(others.pop())
        return was_taken

    monkeypatch.setattr(worker, "advance", advance_as_the_other_ends)
    worker.work_family(held)
    assert runs.get(held).state == "succeeded"


def test_a_held_run_says_so_on_its_page_and_health_does_not_ask_for_more_workers(engine, client):
    define(engine, "single", concurrency=1)
    working, held = queued(engine, "single", 2)
    Run.objects.update(wake_at=timezone.now() - timedelta(minutes=6))
    client.force_login(engine.owner)

    def told():
        [check] = [check for check in health.examine() if check.name == "queue"]
        advised = {word for word in ("--threads", "concurrency", "single") if word in check.fix}
        return "1 run at once" in client.get(f"/runs/{held}/").text, check.state, advised

    assert told() == (False, "warning", {"--threads"})
    leases.claim(working)
    assert told() == (True, "warning", {"single", "concurrency"})


@pytest.mark.parametrize("fields", ["concurrency: 0", "concurrency: '2'", "concurrency: 2, cooperative: {}"])
def test_a_limit_that_could_not_be_kept_is_refused(engine, fields):
    steps = "" if "cooperative" in fields else f", steps: [{json.dumps(ECHO)}]"
    with pytest.raises(Invalid, match="concurrency"):
        engine.apply(f"{{kind: loop, name: odd, {fields}{steps}}}")


def test_a_broker_that_fails_is_not_tried_again_for_each_run(engine, monkeypatch):
    tries = []

    def hanging():
        tries.append(1)
        raise TimeoutError

    monkeypatch.setattr(queue, "sender", hanging)
    define(engine, "bulk")
    for _ in range(3):
        queued(engine, "bulk")
    assert (len(tries), len(worker.work_until_idle())) == (1, 3)
