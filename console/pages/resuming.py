"""Resuming a group of halts: what it may cost, one run first, and then the rest."""

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRefresh

from console import tallies
from console.pages.budgets import owners, spent_budgets
from console.pages.halts import Offer, halted_runs, posted_limits
from console.requests import Request
from loops.engine import halts, resuming, runs
from loops.engine.budget_status import budget_statuses
from loops.engine.models import Run
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role
from rulings.text import storable

CHOOSING = ("loop", "reason", "state", "budget", "first")


def _group(chosen: dict[str, str]) -> QuerySet[Run]:
    for standing in budget_statuses(timezone.now()):
        if standing.budget.name == chosen.get("budget"):
            return resuming.held_by(standing)
    group = halted_runs().filter(loop__name=chosen.get("loop", ""), reason=chosen.get("reason", ""))
    return group.filter(acknowledged_at__isnull=chosen.get("state") != "acknowledged")


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def many(request: Request) -> HttpResponse:
    chosen = {name: storable(request.GET[name]) for name in CHOOSING if name in request.GET}
    first = runs.get(chosen["first"]) if "first" in chosen else None
    advice = halts.ADVICE.get("budget" if "budget" in chosen else chosen.get("reason", ""), halts.advice(""))
    if request.method == "POST":
        return _resume(request, advice.limit, first)
    halted = resuming.oldest(_group(chosen))
    suggested = halts.suggested_limits_for_all(halted)
    value = request.GET.get("value", str(suggested.get(advice.limit or "", "")))
    context = {
        "halted": halted,
        "loops": sorted({run.loop.name for run in halted}),
        "advice": advice,
        "value": value,
        "first": first,
        "through": first and resuming.got_through(first),
        "spent": spent_budgets(halted),
        "owners": owners(),
    }
    limits = {**suggested, advice.limit: value} if advice.limit else {}
    try:
        plan = resuming.plan(halted, limits, first)
    except Refused as refusal:
        return render(request, "halts/many.html", context | {"error": str(refusal)})
    if advice.limit and halted:
        context["offer"] = Offer(suggested | {advice.limit: getattr(runs.limits_with(halted[0], limits), advice.limit)})
    return render(request, "halts/many.html", context | {"plan": plan, "signature": tallies.signature(plan.go)})


def _resume(request: Request, limit: str | None, first: Run | None) -> HttpResponse:
    require(request.user, Role.OPERATOR, "resume a run")
    value, query = request.POST.get("value", ""), request.GET.copy()
    query["value"] = value
    if "again" in request.POST or value != request.POST.get("priced", ""):
        messages.info(request, "Nothing is resumed yet. This is what the new limit may cost.")
        return redirect(f"{request.path}?{query.urlencode()}")
    tally = resuming.resume(request.user, tallies.halts_seen(request), posted_limits(request, limit), first)
    if "trial" in request.POST and tally.done:
        query["first"] = str(tally.done[0])
        return redirect(f"{request.path}?{query.urlencode()}")
    tallies.tell(request, tally, "Resumed", "run")
    if tally.done:
        messages.info(request, "Any that gives up again comes back here.")
    return redirect("halts")


@require_safe
def first(request: Request, pk: int) -> HttpResponse:
    run = runs.get(pk)
    return HttpResponse(status=204) if run.is_live and not resuming.got_through(run) else HttpResponseClientRefresh()


urlpatterns = [
    path("halts/resume-many/", many, name="halts-resume-many"),
    path("halts/resume-many/<int:pk>/", first, name="halts-first"),
]
