from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from loops.budgets.caps import Amount, Cap, Room
from rulings.base.time import period_bounds

ZONES = ["UTC", "Europe/Amsterdam", "America/Santiago", "America/Havana", "Asia/Kathmandu", "Australia/Lord_Howe"]
MOMENTS = st.datetimes(datetime(2020, 1, 1), datetime(2035, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001


@given(st.integers(0, 1000), st.lists(st.tuples(st.integers(0, 300), st.floats(0, 1), st.booleans()), max_size=50))
def test_calls_that_keep_within_their_reservations_never_pass_the_cap(limit, events):
    spent, in_flight = 0, []
    for worst, share, one_ends in events:
        room = Cap("usd", limit, spent, sum(in_flight)).room_for(Amount(usd=worst))
        assert room != Room.RESERVED or in_flight, "A run would wait for money that nobody holds."
        if room == Room.ENOUGH:
            in_flight.append(worst)
        if one_ends and in_flight:
            spent += int(in_flight.pop(0) * share)
        assert spent + sum(in_flight) <= limit


def test_the_last_nano_dollar_can_be_spent():
    rooms = [Cap("usd", 100, 60, 30).room_for(Amount(usd=need)) for need in (10, 11, 40, 41)]
    assert rooms == [Room.ENOUGH, Room.RESERVED, Room.RESERVED, Room.NONE]


@given(MOMENTS, st.sampled_from(["day", "week", "month"]), st.sampled_from(ZONES))
def test_periods_tile_time_and_begin_on_a_quarter_hour(at, period, name):
    start, end = period_bounds(period, at, ZoneInfo(name))
    assert start <= at < end
    assert period_bounds(period, end, ZoneInfo(name))[0] == end
    assert start.minute % 15 == 0


def test_a_day_is_23_hours_when_the_clocks_go_forward():
    start, end = period_bounds("day", datetime(2026, 3, 29, 12, tzinfo=UTC), ZoneInfo("Europe/Amsterdam"))
    assert (start, end - start) == (datetime(2026, 3, 28, 23, tzinfo=UTC), timedelta(hours=23))
