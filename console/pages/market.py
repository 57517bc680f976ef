"""The market: who we sell to, and the signs that they will buy. Also the check of the brain's records."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from console.forms import refusals_on
from console.market_forms import MarketForm
from console.requests import Request
from loops.brain import compliance
from loops.brain.market import MarketSpec
from loops.engine.definitions import applying, store
from loops.engine.models import Version
from loops.packs import markets
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role

BLANK = MarketSpec(name="ours")


@require_safe
def market(request: Request) -> HttpResponse:
    if version := _saved():
        return render(request, "market/market.html", {"market": store.read(MarketSpec, version), "version": version})
    return render(request, "market/starters.html", {"starters": markets.all()})


@require_POST
def start(request: Request) -> HttpResponse:
    if _saved():
        raise Refused("There is a market already.", "Edit that one.")
    markets.install(request.user, request.POST.get("slug", ""))
    messages.success(request, "This is now your market. Edit it until it describes your own customers.")
    return redirect("market")


def edit(request: Request) -> HttpResponse:
    require(request.user, Role.OWNER, "change the market")
    version = _saved()
    now, number = (store.read(MarketSpec, version), version.number) if version else (BLANK, 0)
    form = MarketForm(request.POST or None, now, number)
    if form.is_valid():
        with refusals_on(form), transaction.atomic():
            if latest := applying.saved_since("market", now.name, form.cleaned_data["seen"]):
                number = latest.number
                raise Refused(f"{latest.author} saved the market meanwhile.", "Save again to replace their version.")
            applying.put(request.user, "market", now.name, form.changes)
            messages.success(request, "Saved the market.")
            return redirect("market-edit" if "more" in request.POST else "market")
        form.allow_saving_over(number)
    return render(request, "market/edit.html", {"form": form})


@require_safe
def check(request: Request) -> HttpResponse:
    require(request.user, Role.OWNER, "check the brain")
    return render(request, "market/check.html", {"findings": compliance.check() if "run" in request.GET else None})


def _saved() -> Version | None:
    definition = store.defined("market").first()
    return definition.current if definition else None


urlpatterns = [
    path("market/", market, name="market"),
    path("market/start/", start, name="market-start"),
    path("market/edit/", edit, name="market-edit"),
    path("market/check/", check, name="brain-check"),
]
