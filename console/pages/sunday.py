"""The Sunday note of every week, and the review that starts from the latest."""

from datetime import date, timedelta
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console import sunday_review
from console.listing import paged
from console.requests import Request
from loops.calibration import narrating, plain_text, reporting, staleness
from loops.calibration.models import Calibration, Week
from loops.calibration.report import Report
from rulings.proposals.models import Proposal


@require_safe
def latest(request: Request) -> HttpResponse:
    sunday_review.leave(request)
    staleness.catch_up()
    report = reporting.read(Week.objects.filter(report__isnull=False).first())
    return _show(request, report.sunday if report else None, report, review=sunday_review.Review(request))


@require_POST
def next_thing(request: Request) -> HttpResponse:
    thing = sunday_review.Review(request).open(request.POST.get("open", ""))
    return redirect(thing.link if thing else "sunday")


@require_safe
def weeks(request: Request) -> HttpResponse:
    page = paged(request, reporting.sundays(timezone.now()), 26)
    held = Week.objects.in_bulk(page.object_list)
    rows = [(sunday, reporting.read(held.get(sunday))) for sunday in page]
    return render(request, "sunday/list.html", {"page": page, "rows": rows})


@require_safe
def note(request: Request, day: str) -> HttpResponse:
    try:
        asked = date.fromisoformat(day)
        sunday = asked + timedelta(days=6 - asked.weekday())
    except (ValueError, OverflowError):
        raise Http404 from None
    if day != sunday.isoformat():
        return redirect("sunday-note", sunday.isoformat())
    report = reporting.read(Week.objects.filter(sunday=sunday).first())
    if report and request.GET.get("as") == "text":
        return HttpResponse(plain_text.render(report), content_type="text/plain; charset=utf-8")
    if report and not Week.objects.filter(sunday__gt=sunday, report__isnull=False).exists():
        return latest(request)
    return _show(request, sunday, report)


def _show(
    request: Request, sunday: date | None, report: Report | None, review: sunday_review.Review | None = None
) -> HttpResponse:
    """A note never changes, so what has become of its changes and proposals is shown beside it."""
    context: dict[str, Any] = {"sunday": sunday, "report": report, "review": review}
    if report:
        changes = Calibration.objects.only("state").in_bulk([each.calibration for each in report.changes])
        proposals = Proposal.objects.in_bulk([each.proposal for each in report.proposals])
        context |= {
            "telling": narrating.telling(report),
            "changes": [(each, changes.get(each.calibration)) for each in report.changes],
            "proposals": [(each, proposals.get(each.proposal)) for each in report.proposals],
        }
    return render(request, "sunday/note.html", context)


urlpatterns = [
    path("sunday/", latest, name="sunday"),
    path("sunday/next/", next_thing, name="sunday-next"),
    path("sunday/weeks/", weeks, name="sunday-weeks"),
    path("sunday/<str:day>/", note, name="sunday-note"),
]
