"""The `sweep` loop: starting it, and the tools that it calls."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from loops.engine import runs, worker
from loops.engine.definitions import store
from loops.engine.models import Run, State
from loops.engine.walk import draining
from loops.hunting import finding, health, listings, venues, visits
from loops.hunting.models import Venue
from loops.packs import installing
from loops.tools import Call, ToolError, tool
from rulings import progress
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

LOOP = "sweep"
FOLLOW_UPS = ["read-signals", "enrich-leads", "enrich-leads-by-model"]
LOOK_EVERY = 0.2  # Seconds.


def active() -> QuerySet[Venue]:
    return Venue.objects.filter(retired_at=None, name__in=store.defined("venue").values("name"))


def anything_due(now: datetime) -> bool:
    return active().filter(due_at__lte=now).exists()


def start(by: User, names: Sequence[str] | None = None) -> Run:
    """Queue a sweep of these venues, or of all that are not retired, whether or not they are due."""
    return runs.start(by, LOOP, _prepare(by, names))


def sweep_here(by: User, names: Sequence[str] | None = None) -> Run:
    """Sweep in this thread, with the reading and enriching that follow. Another worker's share is waited for.

    Gives the first of those runs that did not succeed, or else the sweep's own.
    """
    run = runs.run_here(by, LOOP, _prepare(by, names))
    follow_ups = Run.objects.real().filter(loop__name__in=FOLLOW_UPS)
    moving = follow_ups.filter(state__in=[State.QUEUED, State.RUNNING])
    while not draining.is_set() and (follow_up := moving.order_by("pk").first()):
        worker.work_family(follow_up.pk)
        if moving.filter(pk=follow_up.pk).exists():
            time.sleep(LOOK_EVERY)
            worker.reclaim_expired()
    unfinished = follow_ups.filter(pk__gt=run.pk).exclude(state=State.SUCCEEDED).order_by("pk").first()
    return unfinished if unfinished and run.state == State.SUCCEEDED else run


def _prepare(by: User, names: Sequence[str] | None) -> dict[str, Any]:
    require(by, Role.OPERATOR, "sweep venues")
    sweepable = list(active().values_list("name", flat=True))
    for name in names or []:
        if venues.get(name).name not in sweepable:
            raise Refused(f"The venue '{name}' is retired.", f"Restore it with `loopcourt venues restore {name}`.")
    if not sweepable:
        raise Refused("There is no venue to sweep.", "Add one on the Venues page, or with 'kind: venue'.")
    installing.ensure(LOOP)
    return {"venues": list(names or sweepable)}


@tool(effect="read")
def venues_to_sweep(names: list[str]) -> list[str]:
    """The named venues that are not retired, or with no names, those that are due."""
    wanted = set(names)
    return [each.name for each in active() if (each.name in wanted if wanted else each.due_at <= timezone.now())]


@tool(effect="idempotent", timeout=listings.MOST_SECONDS + 360)
def sweep_venue(name: str, call: Call) -> dict[str, Any]:
    """Fetch a venue, store its new items and find their signals."""
    progress.tell(f"venue {name}")
    sweep = visits.visit(venues.get(name), call)
    if sweep.error:
        raise ToolError(f"{name}: {sweep.error}")
    return {"venue": name, **{field: getattr(sweep, field) for field in ["items", "new", "signals", "may_have_missed"]}}


@tool(effect="idempotent")
def finish_sweep() -> list[str]:
    """Bring the venues' health up to date, and queue any reading and enriching. Gives the ids of those runs."""
    health.store_verdicts()
    return [str(run.pk) for run in finding.follow_up()]
