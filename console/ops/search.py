"""One search over runs, leads and rulings, and over the names of loops and of the console's own pages."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from console.law import rulings
from console.runs.filters import run_id_in, runs_mentioning
from console.web.navigation import Link, Shell
from console.web.requests import Request
from loops.engine import store
from loops.engine.models import Run
from loops.sales.brain import ranking
from loops.sales.brain.reading import Brain
from rulings.base.text import storable
from rulings.law import book

LONGEST = 200
SHOWN = 6


@dataclass(frozen=True)
class Matches:
    """The first few matches of one kind. Counting the rest would cost more than finding these."""

    rows: list[Any]
    more: bool

    @classmethod
    def first(cls, matches: Any) -> "Matches":
        rows = list(matches[: SHOWN + 1])
        return cls(rows[:SHOWN], len(rows) > SHOWN)

    def __bool__(self) -> bool:
        return bool(self.rows)


def _pages(request: Request, words: str) -> list[Link]:
    """Find the console's own pages. The name of a section of the sidebar finds all of its pages."""
    return [
        link
        for item in Shell(request).items
        for link in item.links
        if words.casefold() in f"{item.section.label} {link.page.label}".casefold()
    ]


def _runs(request: Request, words: str) -> Matches:
    """Find runs. The one that a number names comes before those that only mention it."""
    runs, number = Run.objects.select_related("loop").defer("output"), run_id_in(words) or 0
    mentions = runs.real().filter(runs_mentioning(words, request.user)).exclude(pk=number)
    return Matches.first([*runs.filter(pk=number), *mentions[: SHOWN + 1]])


def _leads(words: str) -> Matches:
    brain = Brain()
    keys = Matches.first(ranking.filter_leads(brain, search=words).values_list("key", flat=True))
    return Matches(brain.leads(keys.rows), keys.more)


def _rulings(words: str) -> Matches:
    law = book.read()
    found = Matches.first([ruling for ruling in reversed(law.rulings) if rulings.matches(ruling, words)])
    return Matches(rulings.articles(law, found.rows, timezone.now()), found.more)


@require_safe
def search(request: Request) -> HttpResponse:
    words = storable(request.GET.get("q", "")).strip()[:LONGEST]
    if not words:
        return render(request, "ops/search.html")
    found = {
        "pages": _pages(request, words),
        "loops": Matches.first(store.defined("loop").filter(name__icontains=words)),
        "leads": _leads(words),
        "rulings": _rulings(words),
        "runs": _runs(request, words),
    }
    return render(request, "ops/search.html", {"q": words, "any": any(found.values()), **found})
