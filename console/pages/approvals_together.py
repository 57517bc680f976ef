"""The waiting calls of one tool on one page, each shown whole, to be ticked and decided together."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from console import tallies
from console.pages.budgets import spent_budgets
from console.requests import Request
from console.templatetags.payloads import has_invisible
from loops.engine import pauses
from loops.engine.models import Pause
from loops.engine.values import as_text, digest
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role
from rulings.text import storable

MOST_SHOWN = 50
LONGEST_IN_A_LIST = 2000  # Characters of arguments. More would be scrolled past, not read.
TWINS_WITHIN = timedelta(days=1)


@dataclass(frozen=True)
class Card:
    pause: Pause
    alone: str
    """Why it cannot be ticked."""
    twins: list[Pause]
    """The others with the same tool and arguments, open or lately approved."""


def _waiting() -> QuerySet[Pause]:
    return Pause.objects.open().filter(kind=Pause.Kind.APPROVAL)


def tools_with_several() -> list[tuple[str, int]]:
    tools = _waiting().values_list("tool").annotate(calls=Count("pk")).filter(calls__gt=1).order_by("-calls", "tool")
    return list(tools)


def twins_of(tool: str, shown: list[Pause]) -> dict[int, list[Pause]]:
    same = Pause.objects.real().filter(kind=Pause.Kind.APPROVAL, tool=tool)
    approved = same.filter(outcome=Pause.Outcome.APPROVED, decided_at__gte=timezone.now() - TWINS_WITHIN)
    by_args = defaultdict(list)
    for twin in [*approved.order_by("-decided_at"), *same.open()]:
        by_args[digest(twin.final_args)].append(twin)
    return {pause.pk: [twin for twin in by_args[digest(pause.args)] if twin != pause] for pause in shown}


def _cards(tool: str) -> list[Card]:
    calls = _waiting().filter(tool=tool).select_related("run__loop", "entry").defer("run__input", "run__output")
    shown = list(calls[:MOST_SHOWN])
    alone, twins = pauses.reviewed_alone(shown), twins_of(tool, shown)
    shown.sort(key=lambda pause: min(each.pk for each in [pause, *twins[pause.pk]]))  # Twins stand side by side.
    return [Card(pause, alone.get(pause.pk) or _hard_to_read(pause), twins[pause.pk]) for pause in shown]


def _hard_to_read(pause: Pause) -> str:
    if len(as_text(pause.args)) > LONGEST_IN_A_LIST:
        return "Its arguments are too long for a list."
    return "Its arguments hold characters that cannot be seen." if has_invisible(pause.args) else ""


def _decide(request: Request) -> None:
    decision, why = request.POST.get("decision"), request.POST.get("words", "").replace("\r\n", "\n")
    seen = tallies.seen_in(request, "shown" if decision == "deny-shown" else "ticked")
    if decision == "approve":
        tallies.tell(request, pauses.approve_many(request.user, seen), "Approved", "call")
    else:
        tallies.tell(request, pauses.deny_many(request.user, seen if decision else {}, why), "Denied", "call")


@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def together(request: Request) -> HttpResponse:
    tool, error = storable(request.GET.get("tool", "")), ""
    if request.method == "POST":
        require(request.user, Role.OPERATOR, "decide on a pause")
        try:
            _decide(request)
        except Refused as refusal:
            error = str(refusal)
        else:
            return redirect(request.get_full_path() if _waiting().filter(tool=tool).exists() else reverse("approvals"))
    cards = _cards(tool)
    context = {
        "tool": tool,
        "cards": cards,
        "tickable": any(not card.alone for card in cards),
        "total": _waiting().filter(tool=tool).count(),
        "spent": spent_budgets([card.pause.run for card in cards]),
        "error": error,
    }
    return render(request, "approvals/together.html", context)
