from datetime import timedelta

import pytest
from django.utils import timezone

from console.processes.lifetime import Chore
from loops.budgets.caps import Amount
from loops.engine import leases, queue, runs, worker
from loops.engine.calls import Quote
from loops.engine.exceptions import LeaseLost
from loops.engine.journal import Journal
from loops.engine.models import Entry
from tests.standins.models import says

pytestmark = pytest.mark.postgresql


@pytest.fixture
def run(engine, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    engine.apply("{kind: loop, name: hello, steps: [{id: say, generate: {prompt: Hi}}]}")
    engine.model.respond = lambda body: says("Hi.")
    return runs.start(engine.owner, "hello")


def expire(time_machine):
    time_machine.shift(leases.lease_length() + timedelta(seconds=1))
    worker.reclaim_expired()


def test_a_doubled_or_late_message_changes_nothing(engine, run):
    assert [worker.advance(run.pk), worker.advance(run.pk), worker.advance(run.pk + 1)] == [True, False, False]
    assert len(engine.model.requests) == 1


def test_a_lost_message_is_sent_again_for_as_long_as_anything_is_queued(engine, run, monkeypatch):
    sent = []
    monkeypatch.setattr(queue, "sender", lambda: sent.append("look"))
    tick = Chore("announce runs", worker.announce_due, only_if=worker.due_runs)
    tick()
    tick()
    engine.settle(run)
    tick()
    assert sent == ["look", "look"]


def test_a_worker_that_lost_its_lease_can_write_nothing(engine, run, time_machine):
    stale = leases.claim(run.pk)
    worker.reclaim_expired()
    assert leases.claim(run.pk) is None
    expire(time_machine)
    leases.claim(run.pk)
    with pytest.raises(LeaseLost):
        Journal(stale).note("say/.prompt", "prompt", lambda: "stale")
    worker.work(stale)
    assert (runs.get(run.pk).state, run.entries.count(), engine.model.requests) == ("running", 0, [])


def test_a_model_call_lost_with_its_worker_stays_charged_and_is_made_again(engine, run, time_machine):
    journal = Journal(leases.claim(run.pk))
    with leases.holding(journal.lease):
        entry = journal.draft("say/try-1", Entry.Kind.MODEL, "default")
        journal.start(entry, Quote(None, {}, [], "", 1000, 100, Amount(5_000_000, 1100), False), timezone.now())
    expire(time_machine)
    run = engine.settle(run)
    assert (run.state, run.cost, run.reserved_usd, run.model_calls) == ("succeeded", 5_140_000, 0, 2)


def test_three_reclaims_without_progress_fail_the_run(engine, run, time_machine):
    for lost in range(5):
        lease = leases.claim(run.pk)
        if lost == 2:
            Journal(lease).note("progress", "note", lambda: 1)
        expire(time_machine)
    run = runs.get(run.pk)
    assert (run.state, run.events.filter(kind="reclaimed").count()) == ("failed", 5)
    assert engine.resume(run).state == "succeeded"
