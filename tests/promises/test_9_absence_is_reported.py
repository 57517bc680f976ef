"""Absence is reported: a silent venue, a skipped slot, an unanswered pause, "not enough data"."""

import json
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from console.processes.lifetime import pulse
from loops.ops import findings
from loops.schedules.slots import fire_due
from tests.cli.test_commands import cli  # noqa: F401
from tests.sales.brain.knowledge import MARKET
from tests.sales.calibration.judging import IDLE, judge
from tests.sales.venues.test_sweeping import (
    XML,
    site,  # noqa: F401
)
from tests.standins.venues import rss
from tests.support.operating import client_of, echo_step, paused_run, words

pytestmark = pytest.mark.postgresql


def test_what_did_not_happen_in_a_fortnight_is_on_the_front_page(engine, site, cli):  # noqa: F811
    engine.apply(MARKET)
    engine.apply(
        json.dumps({"kind": "venue", "name": "news", "source": "feed", "url": site.serve("/", rss("Hi"), XML)})
    )
    engine.apply(
        json.dumps({"kind": "loop", "name": "daily", "schedule": {"cron": "0 6 * * *"}, "steps": [echo_step(1)]})
    )
    cli("venues", "sweep")
    paused_run(engine)
    fire_due(timezone.now())
    pulse("scheduler")
    with time_machine.travel(timezone.now() + timedelta(days=15)):
        cli("venues", "sweep")
        fire_due(timezone.now())
        findings.refresh()
        client = client_of(engine.owner)
        today, health = words(client.get("/")), words(client.get("/health/"))
    for absence in ["The venue news is silent", "daily skipped", "1 pause left for over a day", "No scheduler is"]:
        assert absence in today
    assert "Missed: " in health


def test_too_few_verdicts_are_said_to_be_too_few(engine, cli):  # noqa: F811
    judge(engine.owner, "young", IDLE, 2)
    said = cli("calibrate")
    (young,) = [each for each in said["waiting"] if each["parameter"] == "venue:young"]
    assert (said["changes"], young["verdicts"], young["needed"] > 0) == ([], 2, True)
