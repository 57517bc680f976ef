"""What pages and commands say of schedules."""

from datetime import datetime

from loops.engine.models import Definition
from loops.schedules.models import Schedule, Skip
from loops.schedules.spec import schedule_of


def in_words(loop: Definition) -> str:
    """Empty for a loop with no schedule. The zone is named only if the schedule has its own."""
    return str(schedule_of(loop) or "")


def next_run(loop: Definition) -> datetime | None:
    """For a list of loops, add `select_related("schedule")` and this makes no query."""
    try:
        return loop.schedule.next_run
    except Schedule.DoesNotExist:
        return None


def upcoming(limit: int = 5) -> list[tuple[Definition, datetime]]:
    """The next run of each loop, soonest first."""
    soonest = Schedule.objects.exclude(next_run=None).select_related("loop__current").order_by("next_run", "loop__name")
    return [(schedule.loop, schedule.next_run) for schedule in soonest[:limit] if schedule.next_run]


def recent_skips(loop: Definition, limit: int = 10) -> list[Skip]:
    """Latest first, the intended and the dismissed included."""
    return list(loop.skips.all()[:limit])
