"""The pages that list, show, print and export rulings."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Count
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from console.web.listing import paginate, tabs
from console.web.requests import Request, download, query_choice
from loops.engine.models import Entry
from rulings.base.errors import Refused
from rulings.law import book, exports
from rulings.law.book import Book, RulingStatus
from rulings.law.models import Citation, Ruling
from rulings.proposals.models import Proposal

TABS = {
    "in_force": ("In force", {RulingStatus.IN_FORCE}),
    "upcoming": ("Upcoming", {RulingStatus.UPCOMING}),
    "ended": ("Ended", {RulingStatus.SUPERSEDED, RulingStatus.REPEALED, RulingStatus.EXPIRED, RulingStatus.REPEAL}),
    "all": ("All", set(RulingStatus)),
}


@dataclass(frozen=True)
class Article:
    """A ruling as a page shows it: with its status at one moment, and how often it had been cited by then."""

    ruling: Ruling
    status: RulingStatus
    successor: Ruling | None
    """The ruling that has ended it, or is due to."""
    cited: dict[str, int]
    """The number of calls that it was cited for, by effect."""
    is_cancelled: bool
    """Whether it is ended before it begins, so that it never takes effect."""
    also_supersedes: list[Ruling]
    """The rulings that it ends without naming them."""
    to_follow: Ruling | None
    """The scheduled ruling that still takes its place, or that of the ruling which it repeals."""

    @property
    def has_ended(self) -> bool:
        return self.status in (RulingStatus.SUPERSEDED, RulingStatus.REPEALED, RulingStatus.EXPIRED)


def articles(law: Book, rulings: Iterable[Ruling], at: datetime) -> list[Article]:
    """Return the article for each ruling, in one query however many there are."""
    rulings = list(rulings)
    numbers = [ruling.number for ruling in rulings]
    citations = Citation.objects.filter(ruling__range=(min(numbers, default=0), max(numbers, default=0)), at__lte=at)
    cited: dict[int, dict[str, int]] = defaultdict(dict)
    for number, effect, calls in citations.values_list("ruling", "effect").order_by("-effect").annotate(Count("pk")):
        cited[number][effect] = calls
    law = law.known_at(at)
    to_follow = law.still_to_follow(at)
    return [
        Article(
            each,
            law.status(each, at),
            law.successor(each),
            cited[each.number],
            is_cancelled=not law.takes_effect(each),
            also_supersedes=law.also_ended_by(each),
            to_follow=to_follow.get(each.repeals or each.number),
        )
        for each in rulings
    ]


def matches(ruling: Ruling, search: str) -> bool:
    """Return whether the search is the ruling's number, or has only words of its text, rule, loops or author."""
    wanted = search.casefold()
    if not wanted or wanted.removeprefix("ruling").strip(" #") == str(ruling.number):
        return True
    rule = ruling.enforced_rule.sentence() if ruling.enforced_rule else "advisory" if ruling.is_advisory else "repeal"
    said = " ".join([ruling.text, rule, ruling.author, *ruling.loops]).casefold()
    return all(word in said for word in wanted.split())


class RulingFilters(forms.Form):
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


def _list_context(request: Request) -> dict[str, Any]:
    """Select what the address asks for. A filter that cannot be read is left out, and the page says so."""
    filters, law = RulingFilters(request.GET), book.read()
    problems = [error for errors in filters.errors.values() for error in errors]
    search, loop, at = filters.cleaned_data.get("q", ""), filters.cleaned_data.get("loop"), filters.moment
    found = [
        (ruling, status)
        for ruling, status in law.as_of(at)
        if matches(ruling, search) and (not loop or ruling.covers((loop,)))
    ]
    by_view = {key: [ruling for ruling, status in found if status in shown] for key, (_, shown) in TABS.items()}
    view = query_choice(request, "state", TABS, "in_force")
    return {
        **filters.cleaned_data,
        "law": law,
        "head": law.get(len(law.rulings)),
        "at": at,
        "problems": problems,
        "view": view,
        "view_label": TABS[view][0],
        "tabs": tabs(request, [(key, label, len(by_view[key])) for key, (label, _) in TABS.items()], view),
        "rulings": by_view[view],
        "elsewhere": len(found),
    }


@require_safe
def ruling_list(request: Request) -> HttpResponse:
    context = _list_context(request)
    page = paginate(request, context["rulings"])
    shown = articles(context["law"], page, context["at"])
    return render(request, "law/rulings/list.html", context | {"page": page, "articles": shown})


@require_safe
def print_view(request: Request) -> HttpResponse:
    context = _list_context(request)
    shown = articles(context["law"], context["rulings"], context["at"])
    return render(request, "law/rulings/print.html", context | {"articles": shown, "printed_at": timezone.now()})


@require_safe
def download_markdown(request: Request) -> HttpResponse:
    filters = RulingFilters({"as_of": request.GET.get("as_of")})
    if not filters.is_valid():
        raise Refused(str(filters.errors["as_of"][0]))
    at = filters.moment
    return download(exports.as_markdown(at), "text/markdown; charset=utf-8", f"case-law-{timezone.localdate(at)}.md")


@require_safe
def download_json(request: Request) -> HttpResponse:
    text = json.dumps(exports.as_json(), indent=2)
    return download(text, "application/json; charset=utf-8", f"case-law-{timezone.localdate()}.json")


@require_safe
def ruling_page(request: Request, number: int) -> HttpResponse:
    law = book.read()
    if (found := law.get(number)) is None:
        if law.fault and number >= law.fault.number:
            return render(request, "law/rulings/withheld.html", {"law": law, "number": number})
        raise Http404
    now = timezone.now()
    line = articles(law, book.line_of(law.rulings, found), now)
    article = next(each for each in line if each.ruling is found)
    page = paginate(request, Citation.objects.filter(ruling=number), 25)
    context = {
        "ruling": found,
        "article": article,
        "line": line,
        "replaceable": not (law.has_ended(found, now) or law.fault),
        "page": page,
        "citations": _with_entries(list(page)),
        "proposals": Proposal.objects.pending().filter(ruling=number),
    }
    return render(request, "law/rulings/ruling.html", context)


def _with_entries(citations: list[Citation]) -> list[tuple[Citation, Entry | None]]:
    """Pair each citation with its journal entry. A refused model call has none, and an old run may be gone."""
    entries = Entry.objects.filter(run__in={each.run for each in citations}, path__in={each.path for each in citations})
    by_place = {(entry.run_id, entry.path): entry for entry in entries.select_related("body").defer("body__result")}
    return [(citation, by_place.get((citation.run, citation.path))) for citation in citations]
