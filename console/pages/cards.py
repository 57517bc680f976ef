"""Battle cards: this week's, those that died at the gate, and earlier weeks'."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console.listing import paged, tabs
from console.requests import Request, chosen
from loops.engine.models import Run
from loops.prospecting import cards
from loops.prospecting.models import MOST_A_WEEK, Card
from rulings.people.models import Role

LABELS = {"week": "This week", "dead": "Dead", "past": "Past weeks"}


@require_safe
def index(request: Request) -> HttpResponse:
    now = timezone.now()
    this_week, ready = Q(week=cards.week_of(now)), Q(state=Card.State.READY)
    under = {"week": this_week & ready, "dead": ~ready, "past": ~this_week & ready}
    state = chosen(request, "state", under, "week")
    counted = {**under, "taken": this_week}
    counts = Card.objects.aggregate(**{f"n_{key}": Count("pk", filter=where) for key, where in counted.items()})
    page = paged(request, Card.objects.filter(under[state]), 3 * MOST_A_WEEK)
    mailed = cards.have_been_mailed(now)
    context = {
        "state": state,
        "tabs": tabs(request, [(key, label, counts[f"n_{key}"]) for key, label in LABELS.items()], state),
        "page": page,
        "cards": cards.as_they_stand(page, now) if state == "week" else [(card, "") for card in page],
        "died": counts["n_taken"] - counts["n_week"],
        "writing": Run.objects.real().live().filter(loop__name=cards.LOOP).first(),
        "mailed": mailed,
        "may_write": request.user.has_role(Role.OPERATOR) and counts["n_taken"] < MOST_A_WEEK and not mailed,
    }
    return render(request, "cards/list.html", context)


@require_POST
def write(request: Request) -> HttpResponse:
    run = cards.start(request.user)
    messages.success(request, f"Started {run}. Only a lead with a recent signal that no card has had gets one.")
    return redirect("cards")


urlpatterns = [
    path("cards/", index, name="cards"),
    path("cards/write/", write, name="cards-write"),
]
