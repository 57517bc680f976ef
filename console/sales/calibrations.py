"""The calibration pages: what the verdicts would move, what has moved, and how near each weight is to moving."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console.sales.filters import current_calibrations
from console.web.listing import paginate, tabs
from console.web.requests import Request, came_from, query_choice
from loops.sales.calibration import decisions, explaining, parameters, tools
from loops.sales.calibration.control import DEAD_BAND, GATE, Figures, kind_of, parameter_in_words
from loops.sales.calibration.cycle import VerdictSnapshot
from loops.sales.calibration.models import Calibration, Parameter, Week
from loops.sales.calibration.parameters import Policy
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.base.text import storable

LEAD_IN = 8  # The percent of a chart's width that shows the weight before its first change.
PENDING_SHOWN, QUOTED, GATES_SHOWN, CHARTS_SHOWN, HISTORY_SHOWN = 10, 3, 8, 6, 8
KINDS = {"": "All", "venue": "Venues", "family": "Families", "phrase": "Phrases", "fit": "Fit"}

HISTORY = Calibration.objects.defer("evidence", "peer_evidence").order_by("-id")


@require_safe
def calibration_list(request: Request) -> HttpResponse:
    waiting = current_calibrations(Calibration.State.PENDING).defer("peer_evidence", "reverses__peer_evidence")
    page = paginate(request, waiting, PENDING_SHOWN)
    pending, learned = list(page), parameters.weights()
    last_moved = Parameter.objects.order_by("-changed_at", "name").values_list("name", flat=True)[:CHARTS_SHOWN]
    context = {
        "page": page,
        "pending": list(zip(pending, explaining.sample_verdicts(pending, QUOTED), _previews(pending), strict=True)),
        "policy": Policy(timezone.now()),
        "week": Week.objects.exclude(calibrated_at=None).only("calibrated_at").first(),
        "charts": [(name, learned[name], chart) for name, chart in _charts(list(last_moved)).items()],
        "moved": len(learned),
        "history": HISTORY.exclude(state=Calibration.State.PENDING)[:HISTORY_SHOWN],
    }
    return render(request, "sales/calibrations/list.html", context)


@require_safe
def gate_progress(request: Request) -> HttpResponse:
    """Show how near weights are to moving. It loads after its page, since it joins 26 weeks of verdicts to leads."""
    snapshot = VerdictSnapshot(timezone.now())
    if "name" in request.GET:
        context = {"rows": explaining.gate_progress(snapshot, [_parameter(request)]), "gate": GATE}
        return render(request, "sales/calibrations/progress_of_one.html", context)
    changes = {change.parameter: change for change in HISTORY.on_probation()}
    names = parameters.names()
    nearest = explaining.most_judged_first(snapshot, (name for name in names if name not in changes))[:GATES_SHOWN]
    context = {
        "probation": list(zip(changes.values(), explaining.gate_progress(snapshot, changes), strict=True)),
        "rows": explaining.gate_progress(snapshot, nearest),
        "total": len(names),
        "gate": GATE,
    }
    return render(request, "sales/calibrations/progress.html", context)


@require_safe
def weights(request: Request) -> HttpResponse:
    search = storable(request.GET.get("q", "")).strip()
    kind = query_choice(request, "kind", KINDS)
    found = [name for name in parameters.names() if search.casefold() in name.casefold()]
    counts = Counter(map(kind_of, found), **{"": len(found)})
    snapshot = VerdictSnapshot(timezone.now())
    of_kind = [name for name in found if kind in ("", kind_of(name))]
    page = paginate(request, explaining.most_judged_first(snapshot, of_kind))
    context = {
        "tabs": tabs(request, [(key, label, counts[key]) for key, label in KINDS.items()], kind, "kind"),
        "page": page,
        "rows": explaining.gate_progress(snapshot, page),
        "search": search,
        "kind": kind,
        "gate": GATE,
    }
    return render(request, "sales/calibrations/weights.html", context)


@require_safe
def weight(request: Request) -> HttpResponse:
    name = _parameter(request)
    context = {"chart": _charts([name]).get(name), "page": paginate(request, HISTORY.filter(parameter=name))}
    return render(request, "sales/calibrations/weight.html", context | _law_on(name))


@require_safe
def history(request: Request) -> HttpResponse:
    return render(request, "sales/calibrations/history.html", {"page": paginate(request, HISTORY)})


@require_safe
def calibration_page(request: Request, pk: int) -> HttpResponse:
    calibration = get_object_or_404(current_calibrations(), pk=pk)
    sides = {"own": calibration.evidence, "peers": calibration.peer_evidence}
    side = "peers" if request.GET.get("of") == "peers" else "own"
    page = paginate(request, sides[side][::-1], 25)
    choices = [("own", "Its verdicts", len(sides["own"])), ("peers", "Its peers' verdicts", len(sides["peers"]))]
    context = {
        "calibration": calibration,
        "preview": _previews([calibration])[0] if calibration.state == Calibration.State.PENDING else None,
        "revertible": Calibration.objects.in_effect().filter(pk=pk).exists(),
        "reversal": HISTORY.filter(reverses=calibration, state__in=["pending", "applied"]).first(),
        "tabs": tabs(request, choices, side, "of"),
        "page": page,
        "cited": explaining.cited_verdicts(page).values(),
    }
    return render(request, "sales/calibrations/calibration.html", context | _law_on(calibration.parameter))


@require_POST
def calibrate(request: Request) -> HttpResponse:
    result = tools.calibrate_now(request.user)
    done = "applied" if result.snapshot.policy.automatic else "to review"
    found = f"{count(len(result.changes), 'new change')} {done}" if result.changes else "no new change"
    kept = f", {len(result.kept)} kept" if result.kept else ""
    messages.success(request, f"Calibrated on {count(len(result.snapshot.verdicts), 'verdict')}: {found}{kept}.")
    return redirect("calibrations")


@require_POST
def apply(request: Request, pk: int) -> HttpResponse:
    applied = decisions.apply(request.user, get_object_or_404(Calibration, pk=pk), request.POST.get("digest", ""))
    probation = "" if applied.reverses_id else " It is on probation: new verdicts will decide whether it stays."
    messages.success(request, f"Moved {applied.movement}.{probation}")
    return redirect(came_from(request))


@require_POST
def dismiss(request: Request, pk: int) -> HttpResponse:
    seen_digest, why = request.POST.get("digest", ""), request.POST.get("why", "")
    dismissed = decisions.dismiss(request.user, get_object_or_404(Calibration, pk=pk), seen_digest, why)
    left = parameter_in_words(dismissed.parameter)
    messages.success(request, f"Left {left} as it is. You are asked again only after {GATE} further verdicts.")
    return redirect(came_from(request))


@require_POST
def revert(request: Request, pk: int) -> HttpResponse:
    reversal = decisions.revert(request.user, get_object_or_404(Calibration, pk=pk))
    messages.success(request, f"Put back {reversal.movement}.")
    return redirect(came_from(request))


def _parameter(request: Request) -> str:
    name = storable(request.GET.get("name", ""))
    if name in parameters.names() or Calibration.objects.filter(parameter=name).exists():
        return name
    raise Refused("There is no weight of that name.", "Choose one on the Calibrations page.")


def _law_on(name: str) -> dict[str, Any]:
    policy = Policy(timezone.now())
    return {
        "parameter": parameters.weight_states(policy, [name])[0],
        "frozen_by": policy.frozen_by(name),
        "bounded_by": [ruling for ruling, rule in policy.bounding if rule.covers(name)],
    }


def _previews(pending: list[Calibration]) -> list[explaining.RankingPreview]:
    if not pending:
        return []
    top_leads = explaining.TopLeads()
    return [top_leads.preview(each.parameter, each.new) for each in pending]


class PlotMark(NamedTuple):
    points: float
    """The miss that it marks, in percentage points."""
    x: float


@dataclass(frozen=True)
class IntervalPlot:
    """A miss and its interval, with `x` in percent. Zero is in the middle, and each edge `reach` points from it."""

    reach: int
    low: PlotMark
    miss: PlotMark
    high: PlotMark
    band: PlotMark
    """The dead-band's upper edge."""

    @property
    def band_x(self) -> float:
        return 100 - self.band.x

    @property
    def band_width(self) -> float:
        return self.band.x - self.band_x


def interval_plot(figures: Figures, weight: float) -> IntervalPlot:
    low, high = figures.interval(weight)
    reach = 10 * (math.floor(10 * max(-low, high, DEAD_BAND)) + 1)
    points = (100 * share for share in (low, figures.miss(weight), high, DEAD_BAND))
    return IntervalPlot(reach, *(PlotMark(each, 50 + 50 * each / reach) for each in points))


class WeightChange(NamedTuple):
    at: datetime
    old: float
    new: float


class ChartStep(NamedTuple):
    change: WeightChange
    x: float
    until_x: float
    old_y: float
    y: float


@dataclass(frozen=True)
class WeightChart:
    """A weight over time, with positions in percent from the top left."""

    top: int
    one_y: float
    steps: list[ChartStep]


def weight_chart(changes: Sequence[WeightChange], now: datetime) -> WeightChart:
    """Lay out one change or more, given oldest first."""
    top = max(2, *(math.ceil(max(change.old, change.new)) for change in changes))
    start = changes[0].at
    span = max((max(now, changes[-1].at) - start).total_seconds(), 1)
    xs = [LEAD_IN + (100 - LEAD_IN) * (change.at - start).total_seconds() / span for change in changes]
    steps = [
        ChartStep(change, x, until, 100 - 100 * change.old / top, 100 - 100 * change.new / top)
        for change, x, until in zip(changes, xs, [*xs[1:], 100], strict=True)
    ]
    return WeightChart(top, 100 - 100 / top, steps)


def _charts(names: list[str]) -> dict[str, WeightChart]:
    applied = Calibration.objects.filter(parameter__in=names).exclude(applied_at=None).order_by("applied_at", "id")
    changes = defaultdict(list)
    for name, at, old, new in applied.values_list("parameter", "applied_at", "old", "new"):
        if at:
            changes[name].append(WeightChange(at, old, new))
    return {name: weight_chart(changes[name], timezone.now()) for name in names if name in changes}
