from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulings.base.time import DAYS, ActiveHours

AMSTERDAM = ZoneInfo("Europe/Amsterdam")
MINUTE = timedelta(minutes=1)


def hours(opens, closes, **more):
    return ActiveHours.model_validate({"from": opens, "to": closes, **more})


def test_overnight_hours_belong_to_the_day_on_which_they_begin():
    sunday_night = hours("22:00", "6:00", days=["sun"])
    moments = [(7, 5, 0), (7, 21, 59), (7, 22, 0), (8, 5, 59), (8, 6, 0), (8, 22, 0)]  # 7 June 2026 is a Sunday.
    inside = [sunday_night.contains(datetime(2026, 6, *at, tzinfo=AMSTERDAM), AMSTERDAM) for at in moments]
    assert inside == [False, False, True, True, False, False]
    assert str(sunday_night) == "from 22:00 to 06:00 on Sun"


def test_whole_weekdays_end_at_midnight_on_friday():
    weekdays, saturday = hours("00:00", "24:00", days=DAYS[:5]), datetime(2026, 6, 6, tzinfo=AMSTERDAM)
    assert weekdays.contains(saturday - MINUTE, AMSTERDAM)
    assert weekdays.next_opening(saturday, AMSTERDAM) == saturday + timedelta(days=2)


@pytest.mark.parametrize("opens, closes", [("09:00", "09:00"), (9, "17:00"), ("9am", "5pm"), ("24:00", "06:00")])
def test_hours_that_could_be_misread_are_refused(opens, closes):
    with pytest.raises(ValueError, match=r"[Ww]rite"):
        hours(opens, closes)


@given(
    day=st.sampled_from([datetime(2026, 3, 28, 22, tzinfo=UTC), datetime(2026, 10, 24, 22, tzinfo=UTC)]),
    start=st.integers(0, 300),
    ends=st.lists(st.integers(0, 240), min_size=2, max_size=2, unique=True),
)
def test_the_next_opening_is_the_first_minute_inside_even_when_the_clocks_change(day, start, ends):
    active = hours(*(f"{minute // 60}:{minute % 60:02}" for minute in ends))
    at = first = day + start * MINUTE
    while not active.contains(first, AMSTERDAM):
        first += MINUTE
    assert active.next_opening(at, AMSTERDAM) == first
