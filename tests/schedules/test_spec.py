import json
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.engine.applying import apply_text
from loops.engine.models import Definition
from loops.schedules.spec import ScheduleSpec
from rulings.base.documents import Invalid

CLOCK_CHANGES = st.sampled_from(
    [
        ("America/Los_Angeles", date(2026, 3, 8)),
        ("America/Los_Angeles", date(2026, 11, 1)),
        ("Europe/Amsterdam", date(2026, 3, 29)),
        ("Europe/Amsterdam", date(2026, 10, 25)),
        ("America/Santiago", date(2026, 9, 6)),  # At midnight.
        ("Australia/Lord_Howe", date(2026, 4, 5)),  # By half an hour.
    ]
)


def slots_around(cron, zone, day, step):
    """As schedulers meet them: worked out afresh every `step` minutes, from the day before to the day after."""
    spec, found = ScheduleSpec(cron=cron), []
    at, end = (datetime.combine(day + timedelta(days), time(), zone).astimezone(UTC) for days in (-1, 2))
    at -= timedelta(seconds=1)
    while (slot := next(spec.slots(at, zone))) < end:
        at = min(slot, at + timedelta(minutes=step))
        found += [slot] if at == slot else []
    return found


@given(CLOCK_CHANGES, st.integers(0, 3), st.integers(0, 59), st.integers(20, 90))
def test_a_daily_time_fires_once_on_each_day_around_a_clock_change(change, hour, minute, step):
    zone, day = ZoneInfo(change[0]), change[1]
    slots = slots_around(f"{minute} {hour} * * *", zone, day, step)
    assert [slot.astimezone(zone).date() for slot in slots] == [day + timedelta(days) for days in (-1, 0, 1)]


@given(CLOCK_CHANGES, st.sampled_from([15, 30]), st.integers(20, 90))
def test_an_interval_keeps_its_pace_through_a_clock_change(change, every, step):
    slots = slots_around(f"*/{every} * * * *", ZoneInfo(change[0]), change[1], step)
    assert {later - earlier for earlier, later in pairwise(slots)} == {timedelta(minutes=every)}


@pytest.mark.parametrize(
    "schedule, told",
    [
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 0 31 2 *"}, "Bad day-of-month"),
        ({"cron": "0 0 */31 * MON#2"}, "never comes"),
        ({"cron": "0 3 * * *", "active_hours": {"from": "09:00", "to": "17:00"}}, "never fires from 09:00"),
        ({"cron": "0 3 * * *", "timezone": "Europe/Amsterdm"}, "Europe/Amsterdam"),
        ({"cron": "0 3 * * *"}, "'queue' is a required property"),
    ],
)
def test_a_schedule_that_could_never_start_a_run_is_refused_at_apply(owner, schedule, told):
    steps = [{"id": "look", "tool": {"name": "recall", "args": {"key": "k"}}}]
    loop = {"kind": "loop", "name": "triage", "input": {"required": ["queue"]}, "schedule": schedule, "steps": steps}
    with pytest.raises(Invalid, match=told):
        apply_text(owner, json.dumps(loop))
    assert not Definition.objects.filter(kind="loop").exists()
