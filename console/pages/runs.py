"""The list of runs."""

from typing import Any

from django.db.models import Count, Max, Min, Q
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from console.listing import paged, tabs
from console.requests import Request
from console.runs.filters import RunFilter
from loops.engine.models import Definition, Pause, Purpose, Reason, Run, State
from loops.engine.models.runs import GAVE_UP
from rulings.text import storable

LONGEST_FILTER = 200
NEEDS_YOU = Q(pk__in=Pause.objects.open().values("run")) | Q(pk__in=Run.objects.unacknowledged().values("pk"))

PURPOSES = {"": "Real runs", Purpose.REHEARSAL.value: "Rehearsals", Purpose.IMPORT.value: "Imports"}
VIEWS = {
    "all": ("All", Q()),
    "needs-you": ("Needs you", NEEDS_YOU),
    "running": ("Running", Q(state__in=[State.QUEUED, State.RUNNING])),
    **{state.value: (state.label, Q(state=state)) for state in (State.WAITING, *GAVE_UP, State.SUCCEEDED)},
}


def _listing(request: Request) -> dict[str, Any]:
    filters = {name: storable(request.GET.get(name, "")).strip()[:LONGEST_FILTER] for name in ("q", "loop", "reason")}
    filters["purpose"] = asked if (asked := request.GET.get("purpose", "")) in PURPOSES else ""
    view = request.GET.get("state", "")
    view = view if view in VIEWS else "all"
    matching = RunFilter(filters | {"purpose": filters["purpose"] or Purpose.REAL}, request=request).qs
    if filters["q"]:  # A search reads every run. Knowing where its matches lie spares doing that twice.
        tallies = {key: Count("pk", filter=which or None) for key, (_, which) in VIEWS.items()}
        counts = matching.aggregate(**tallies, first=Min("pk", default=0), last=Max("pk", default=0))
        matching = matching.filter(pk__range=(counts["first"], counts["last"]))
    else:  # Apart, each is a stretch of an index.
        counts = {key: matching.filter(which or Q(state__in=State.values)).count() for key, (_, which) in VIEWS.items()}
    shown = matching.filter(VIEWS[view][1]).select_related("loop").defer("output")
    return {
        **filters,
        "filtered": any(filters.values()),
        "view": view,
        "any_runs": counts["all"] > 0,
        "tabs": tabs(request, [(key, str(label), counts[key]) for key, (label, _) in VIEWS.items()], view),
        "page": paged(request, shown, count=counts[view]),
    }


@require_safe
def runs(request: Request) -> HttpResponse:
    loops = Definition.objects.filter(kind="loop").values_list("name", flat=True)
    choices = {"loops": loops, "reasons": Reason.choices, "purposes": PURPOSES.items()}
    return render(request, "runs/list.html", _listing(request) | choices)


@require_safe
def live(request: Request) -> HttpResponse:
    return render(request, "runs/list_live.html", _listing(request))


urlpatterns = [path("runs/", runs, name="runs"), path("runs/live/", live, name="runs-live")]
