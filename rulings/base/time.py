"""Calendar periods and active hours, by the wall clock of a time zone."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, model_validator

from rulings.base.specs import Spec

Period = Literal["day", "week", "month"]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)
MINUTES_A_DAY = 24 * 60


def period_bounds(period: Period, at: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Return the start of the period that holds `at`, and the start of the next. Weeks start on Monday."""
    today = at.astimezone(zone).date()
    match period:
        case "day":
            first = today
            following = first + timedelta(days=1)
        case "week":
            first = today - timedelta(days=today.weekday())
            following = first + timedelta(days=7)
        case "month":
            first = today.replace(day=1)
            following = (first + timedelta(days=31)).replace(day=1)
    start, end = (datetime.combine(day, time.min, zone).astimezone(UTC) for day in (first, following))
    return start, end


def _clock_time(value: Any) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00", value)):
        raise ValueError(f'{value!r:.40} is not a time of day. Write it like "09:00" or "17:30".')
    return value.zfill(5)


def _minute_of_day(clock_time: str) -> int:
    return (int(clock_time[:2]) * 60 + int(clock_time[3:])) % MINUTES_A_DAY


ClockTime = Annotated[str, BeforeValidator(_clock_time)]


class ActiveHours(Spec):
    """From one time of day until another. If `to` is the earlier, the hours run overnight."""

    opens: ClockTime = Field(alias="from")
    """A time of day, such as 09:00."""
    closes: ClockTime = Field(alias="to")
    """The first minute that is outside the hours."""
    days: list[Day] = Field(default=list(DAYS), min_length=1)
    """The days on which the hours begin."""

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if _minute_of_day(self.opens) == _minute_of_day(self.closes) and self.opens >= self.closes:
            raise ValueError('These hours end as they begin. For whole days, write from: "00:00" and to: "24:00".')
        if self.opens == "24:00":
            raise ValueError('Hours cannot begin at 24:00. Write "00:00".')
        return self

    def contains(self, at: datetime, zone: ZoneInfo) -> bool:
        local, opens = at.astimezone(zone), _minute_of_day(self.opens)
        days_back, open_for = divmod(local.hour * 60 + local.minute - opens, MINUTES_A_DAY)
        length = (_minute_of_day(self.closes) - opens) % MINUTES_A_DAY or MINUTES_A_DAY
        return open_for < length and DAYS[local.weekday() + days_back] in self.days

    def next_opening(self, at: datetime, zone: ZoneInfo) -> datetime:
        """Return the first moment inside the hours, from `at` on, in UTC."""
        at = at.astimezone(UTC)
        while not self.contains(at, zone):
            # A clock change can jump into the hours, and clocks change on a quarter hour, so look at each of those.
            local = at.astimezone(zone)
            to_opening = (_minute_of_day(self.opens) - local.hour * 60 - local.minute) % MINUTES_A_DAY
            step = min(to_opening or MINUTES_A_DAY, 15 - at.minute % 15)
            at = at.replace(second=0, microsecond=0) + timedelta(minutes=step)
        return at

    def __str__(self) -> str:
        days = [day.title() for day in DAYS if day in self.days]
        named = "weekdays" if set(self.days) == set(DAYS[:5]) else ", ".join(days)
        return f"from {self.opens} to {self.closes}" + ("" if len(days) == len(DAYS) else f" on {named}")
