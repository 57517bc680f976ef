"""Each ready-made loop that goes on past a failure, against a provider that refuses its calls."""

from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from loops.backlog.jobs import JOBS, LONGEST_WAIT, wait_after
from loops.backlog.models import Leftover
from loops.engine.models import Run
from loops.sales.calibration import tools
from loops.sales.calibration.models import Narration
from loops.sales.cards import weekly
from loops.sales.cards.models import Card
from loops.sales.research import starting
from loops.sales.research.models import Draft
from rulings import notices
from tests.sales.brain.knowledge import MARKET, add_lead
from tests.sales.research.researching import site, upload, writes  # noqa: F401
from tests.standins.models import fails, says


@pytest.fixture
def refusing(engine):
    engine.model.respond = lambda body: fails(400)
    return engine


def states_of(loop):
    return list(Run.objects.filter(loop__name=loop).order_by("pk").values_list("state", flat=True))


def test_cards_go_plain_and_their_writer_fails(refusing):
    refusing.apply(MARKET)
    add_lead("Acme")
    assert refusing.settle(weekly.start(refusing.owner)).output == {"passed": 0, "plain": 1, "dead": 0}
    assert states_of(weekly.WRITER) == ["failed"]
    assert "HTTP 400" in Card.objects.get().reasons[0]


def test_a_dossier_that_was_refused_fails_and_the_next_sweep_asks_again(refusing, site):  # noqa: F811
    upload(refusing.owner, "Kim,Northwind,Too slow.,0,1,\n")
    refusing.settle(starting.start_sweep(refusing.owner))
    refusing.model.respond = writes(("It is as they say.", "Northwind"))
    for _ in range(2):
        refusing.settle(starting.start_sweep(refusing.owner))
    assert states_of(starting.DOSSIER) == ["failed", "succeeded"]
    assert sorted(Draft.objects.values_list("by_model", flat=True)) == [False, True]


def test_profiles_fail_if_none_was_written_and_are_reported_if_only_some(refusing, site):  # noqa: F811
    run = refusing.settle(starting.start_profiles(refusing.owner))
    assert (run.state, Leftover.objects.count()) == ("failed", 2)
    refusing.model.respond = writes(("It is as they say.", "Northwind"))
    assert refusing.resume(run).state == "succeeded"
    (notice,) = [notice for notice in notices.current() if notice.topic == "backlog"]
    assert notice.key == "backlog:profile" and notice.sentence.startswith("1 competitor")
    assert "Contoso is not known" in notice.detail


def test_a_narration_that_was_refused_fails_and_a_resume_writes_it(refusing):
    tools.calibrate_now(refusing.owner)
    run = refusing.settle(Run.objects.get())
    assert run.state == "failed"
    refusing.model.respond = lambda body: says("Little happened.")
    assert (refusing.resume(run).state, Narration.objects.get().text) == ("succeeded", "Little happened.")


@pytest.mark.postgresql
def test_new_work_goes_first_and_what_rests_is_left_out(engine):
    run, now = engine.run_steps({"id": "nothing", "transform": 1}), timezone.now()
    for subject, tried, due in [("later", 1, 0), ("sooner", 2, 0), ("resting", 3, 1), ("gone", 4, 0)]:
        times = {"tried_at": now - timedelta(hours=tried), "due_at": now + timedelta(hours=due)}
        Leftover.objects.create(job="triage", subject=subject, run=run, **times)
    assert JOBS["triage"].in_turn(["resting", "later", "b", "sooner", "a"], str) == ["b", "a", "sooner", "later"]


@given(st.integers(0, 10**6))
def test_the_rest_grows_with_each_failure_and_always_ends(failures):
    rest, longer = wait_after(failures), wait_after(failures + 1)
    assert rest < longer <= LONGEST_WAIT or rest == longer == LONGEST_WAIT
