"""Starting a run for each slot that comes due, or recording why not.

Schedulers take turns with each other and with whoever changes a definition. A slot's run and the record that the slot
is settled commit together, so it fires once however many of them race or die.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import F, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from loops.engine import runs
from loops.engine.budget_status import budget_holding
from loops.engine.models import Definition, Run, StopSwitch
from loops.schedules import skips
from loops.schedules.models import Cause, Schedule
from loops.schedules.spec import ScheduleSpec, schedule_of
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.extensions import Registry
from rulings.workspace.models import Workspace, zone

LOOK_AGAIN = timedelta(seconds=10)  # While a slot is held.
MOST_COUNTED = 20_000  # Slots missed in one stretch of downtime: two weeks of every minute.

HAS_WORK: Registry[Callable[[datetime], bool]] = Registry("test for work")
"""By loop, a function that tells if it has work now. A slot with no work passes with no run and no record."""


def due_schedules(now: datetime) -> QuerySet[Schedule]:
    consoles_zone = Coalesce(Subquery(Workspace.objects.values("time_zone")[:1]), Value("UTC"))
    zone_changed = ~Q(console_zone="") & ~Q(console_zone=consoles_zone)
    return Schedule.objects.filter(Q(look_at__lte=now) | zone_changed)


def fire_due(now: datetime) -> list[Run]:
    """Gives the runs that it queued. With nothing due, this is one read."""
    due = due_schedules(now)
    started = []
    for pk in list(due.order_by("look_at").values_list("pk", flat=True)):
        with transaction.atomic():
            take_turns("definitions")
            schedule = due.select_related("loop__current").filter(pk=pk).first()
            if schedule and (run := _settle(schedule, now)):
                started.append(run)
    return started


def follow_definition(definition: Definition, **signal: Any) -> None:
    """A new timing, or a loop that is enabled again, counts from now. Any other edit leaves what is due alone."""
    take_turns("definitions")
    if definition.kind == "budget":
        Schedule.objects.exclude(held_slot=None).update(look_at=F("held_slot"))
    if definition.kind != "loop":
        return
    loop = Definition.objects.select_related("current").get(pk=definition.pk)  # The sender's may be from before a wait.
    if (spec := schedule_of(loop)) is None:
        Schedule.objects.filter(loop=loop).delete()
        skips.withdraw_promise(loop, "the schedule was removed")
        return
    schedule = Schedule.objects.filter(loop=loop).first() or Schedule(loop=loop)
    timing = spec.model_dump(mode="json", exclude={"input"})
    if timing != schedule.timing or loop.disabled_at or schedule.next_run is None:
        schedule.timing = timing
        _drop_held(schedule, "the loop was disabled" if loop.disabled_at else "the schedule was changed")
        _plan(schedule, spec, timezone.now())


def pass_over_due(now: datetime) -> None:
    """Every schedule counts from now, and nothing makes up for its earlier slots."""
    for schedule in Schedule.objects.select_related("loop__current"):
        spec = schedule_of(schedule.loop)
        assert spec
        _drop_held(schedule, "the console was restored from a backup")
        _plan(schedule, spec, max(now, schedule.settled_until))


def _settle(schedule: Schedule, now: datetime) -> Run | None:
    loop, spec = schedule.loop, schedule_of(schedule.loop)
    assert spec
    now = max(now, schedule.settled_until)  # Another scheduler's clock may be ahead of this one's.
    # What came due before the console's zone changed did so in the old one.
    local = ZoneInfo(spec.timezone or schedule.console_zone)
    passed = list(islice(takewhile(lambda slot: slot <= now, spec.slots(schedule.settled_until, local)), MOST_COUNTED))
    run = None
    if loop.disabled_at:
        skips.record(loop, passed, Cause.DISABLED)
    else:
        skips.record(loop, [slot for slot in passed if not spec.is_active(slot, local)], Cause.HOURS)
        wanted = [slot for slot in passed if spec.is_active(slot, local)]
        if loop.name in HAS_WORK and not HAS_WORK[loop.name](now):
            _drop_held(schedule, "there was nothing left to do")
        elif wanted or schedule.held_slot:
            run = _start_or_hold(schedule, spec, wanted, now)
    _plan(schedule, spec, now)
    return run


def _start_or_hold(schedule: Schedule, spec: ScheduleSpec, due: list[datetime], now: datetime) -> Run | None:
    """Several slots are due only after downtime. The last takes the place of the others, and of one that was held."""
    loop, switch, previous = schedule.loop, StopSwitch.objects.first(), schedule.loop.runs.real().live().first()
    # What a scheduler would have skipped had it been running is skipped all the same, and nothing makes up for it.
    if switch:
        skips.record(loop, [slot for slot in due if slot >= switch.at], Cause.STOPPED, str(switch))
        due = [slot for slot in due if slot < switch.at]
    if previous:
        skips.record(loop, due, Cause.OVERLAP, f"Run {previous.pk} was still {previous.state}.")
        due = []
    if not (slot := due[-1] if due else schedule.held_slot):
        return None
    skips.record(loop, due[:-1], Cause.DOWNTIME, awaits_run=True)

    if switch:
        cause, until = Cause.DOWNTIME, "everything is resumed"
    elif previous:
        cause, until = Cause.OVERLAP, f"{previous} has ended"
    elif not spec.is_active(now, zone(spec.timezone)):
        cause, until = Cause.DOWNTIME, "its active hours begin"
    elif standing := budget_holding(loop, now):
        cause, until = Cause.BUDGET, f"the budget {standing.budget.name} resets or is raised"
    else:
        return _start(schedule, spec, slot)
    schedule.held_slot = slot
    skips.record(loop, due[-1:], cause, awaits_run=True)
    skips.promise_run(loop, until)
    return None


def _start(schedule: Schedule, spec: ScheduleSpec, slot: datetime) -> Run | None:
    try:
        run = runs.create(schedule.loop, spec.input, started_by="schedule", key=f"slot:{slot.isoformat()}")
    except Refused as refusal:
        skips.record(schedule.loop, [slot], Cause.REFUSED, str(refusal))
        _drop_held(schedule, "it could not be started")
        return None
    schedule.held_slot = None
    skips.note_run(run)
    return run


def _drop_held(schedule: Schedule, why: str) -> None:
    schedule.held_slot = None
    skips.withdraw_promise(schedule.loop, why)


def _plan(schedule: Schedule, spec: ScheduleSpec, now: datetime) -> None:
    local = zone(spec.timezone)
    schedule.console_zone = "" if spec.timezone else local.key
    schedule.settled_until = now
    schedule.next_run = None if schedule.loop.disabled_at else spec.next_active_slot(now, local)
    times = [next(spec.slots(now, local), None), schedule.held_slot and now + LOOK_AGAIN]
    schedule.look_at = min(filter(None, times), default=None)
    schedule.save()
