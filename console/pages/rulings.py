"""Case law: the book, one ruling, and the book to take away."""

import json
from datetime import date, datetime
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from console import statutes
from console.listing import paged, tabs
from console.requests import Request, chosen, download
from loops.engine.models import Entry
from rulings.errors import Refused
from rulings.law import book, exports, succession
from rulings.law.book import Status
from rulings.law.models import Citation
from rulings.proposals.models import Proposal

VIEWS = {
    "in_force": ("In force", {Status.IN_FORCE}),
    "upcoming": ("Upcoming", {Status.UPCOMING}),
    "ended": ("Ended", {Status.SUPERSEDED, Status.REPEALED, Status.EXPIRED, Status.REPEAL}),
    "all": ("All", set(Status)),
}


class Filters(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    loop = forms.CharField(required=False, max_length=64)
    as_of = forms.DateField(
        required=False,
        input_formats=["%Y-%m-%d"],
        validators=[MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(8999, 12, 31))],
        error_messages=dict.fromkeys(
            ["invalid", "min_value", "max_value"], "That date cannot be used. Write one from 1970 on, like 2027-03-31."
        ),
    )

    @property
    def moment(self) -> datetime:
        day = self.cleaned_data.get("as_of")
        return book.end_of(day) if day else timezone.now()


def _selection(request: Request) -> dict[str, Any]:
    """What the address asks for. A filter that cannot be read is left out, and the page says so."""
    filters, law = Filters(request.GET), book.read()
    problems = [error for errors in filters.errors.values() for error in errors]
    search, loop, at = filters.cleaned_data.get("q", ""), filters.cleaned_data.get("loop"), filters.moment
    found = [
        (ruling, status)
        for ruling, status in law.as_of(at)
        if statutes.matches(ruling, search) and (not loop or ruling.covers((loop,)))
    ]
    by_view = {key: [ruling for ruling, status in found if status in shown] for key, (_, shown) in VIEWS.items()}
    view = chosen(request, "state", VIEWS, "in_force")
    return {
        **filters.cleaned_data,
        "law": law,
        "head": law.get(len(law.rulings)),
        "at": at,
        "problems": problems,
        "view": view,
        "view_label": VIEWS[view][0],
        "tabs": tabs(request, [(key, label, len(by_view[key])) for key, (label, _) in VIEWS.items()], view),
        "rulings": by_view[view],
        "elsewhere": len(found),
    }


@require_safe
def rulings(request: Request) -> HttpResponse:
    context = _selection(request)
    page = paged(request, context["rulings"])
    shown = statutes.articles(context["law"], page, context["at"])
    return render(request, "rulings/list.html", context | {"page": page, "articles": shown})


@require_safe
def for_print(request: Request) -> HttpResponse:
    context = _selection(request)
    shown = statutes.articles(context["law"], context["rulings"], context["at"])
    return render(request, "rulings/print.html", context | {"articles": shown, "printed_at": timezone.now()})


@require_safe
def as_markdown(request: Request) -> HttpResponse:
    filters = Filters({"as_of": request.GET.get("as_of")})
    if not filters.is_valid():
        raise Refused(str(filters.errors["as_of"][0]))
    at = filters.moment
    return download(exports.as_markdown(at), "text/markdown; charset=utf-8", f"case-law-{timezone.localdate(at)}.md")


@require_safe
def as_json(request: Request) -> HttpResponse:
    text = json.dumps(exports.as_json(), indent=2)
    return download(text, "application/json; charset=utf-8", f"case-law-{timezone.localdate()}.json")


@require_safe
def ruling(request: Request, number: int) -> HttpResponse:
    law = book.read()
    if (found := law.get(number)) is None:
        if law.fault and number >= law.fault.number:
            return render(request, "rulings/withheld.html", {"law": law, "number": number})
        raise Http404
    line = statutes.articles(law, succession.line_of(law.rulings, found), timezone.now())
    article = next(each for each in line if each.ruling is found)
    page = paged(request, Citation.objects.filter(ruling=number), 25)
    context = {
        "ruling": found,
        "article": article,
        "line": line,
        "replaceable": article.status in (Status.IN_FORCE, Status.UPCOMING) and not law.fault,
        "page": page,
        "citations": _with_entries(list(page)),
        "proposals": Proposal.objects.pending().filter(ruling=number),
    }
    return render(request, "rulings/ruling.html", context)


def _with_entries(citations: list[Citation]) -> list[tuple[Citation, Entry | None]]:
    """A model call that was refused has no entry, and an old run may be gone."""
    entries = Entry.objects.filter(run__in={each.run for each in citations}, path__in={each.path for each in citations})
    by_place = {(entry.run_id, entry.path): entry for entry in entries.select_related("body").defer("body__result")}
    return [(citation, by_place.get((citation.run, citation.path))) for citation in citations]


urlpatterns = [
    path("rulings/", rulings, name="rulings"),
    path("rulings/print/", for_print, name="rulings-print"),
    path("rulings/export.md", as_markdown, name="rulings-markdown"),
    path("rulings/export.json", as_json, name="rulings-json"),
    path("rulings/<int:number>/", ruling, name="ruling"),
]
