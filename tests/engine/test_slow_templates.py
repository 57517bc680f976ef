"""A run whose steps make no call, and only work out templates, still obeys its time limit and a stop."""

from datetime import timedelta

import pytest
from django.utils import timezone

from loops.engine import leases, runs
from loops.engine.models import Entry, Run
from rulings.base import expressions

STEPS = [{"id": name, "transform": name} for name in ("first", "second", "third")]


@pytest.fixture
def during_the_first(monkeypatch):
    """Do something while the first template is worked out, and let the heartbeat see it."""

    def arrange(happening):
        def render(template, names, original=expressions.render):
            if template == "first":
                happening()
                leases._renew_or_interrupt(list(leases._held))
            return original(template, names)

        monkeypatch.setattr(expressions, "render", render)

    return arrange


def test_it_halts_at_its_time_limit_and_can_be_resumed(engine, during_the_first, time_machine):
    time_machine.move_to(timezone.now())
    during_the_first(lambda: time_machine.shift(timedelta(minutes=2)))
    run = engine.run_steps(*STEPS, limits={"minutes": 1})
    assert (run.state, run.reason, Entry.objects.filter(run=run).count()) == ("halted", "time_cap", 1)
    assert engine.resume(run, minutes=10).output == "third"


def test_it_halts_when_a_person_stops_it(engine, during_the_first):
    during_the_first(lambda: runs.stop(engine.owner, Run.objects.get()))
    run = engine.run_steps(*STEPS)
    assert (run.state, run.reason, Entry.objects.filter(run=run).count()) == ("halted", "stopped", 1)


def test_a_template_past_its_own_limits_fails_its_step(engine):
    run = engine.run_steps(
        {"id": "grow", "transform": "{{ input.s | replace('a', input.s) }}"}, given={"s": "a" * 30_000}
    )
    assert run.state == "failed" and "20,000,000 characters" in run.detail
