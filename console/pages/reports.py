"""Marking a loop's report right or wrong."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from console.requests import Request, came_from
from loops.repos import reports
from loops.repos.models import Report
from rulings.errors import Refused


@require_POST
def mark(request: Request, pk: int) -> HttpResponse:
    report = get_object_or_404(Report.objects.select_related("item"), pk=pk)
    if (verdict := request.POST.get("mark")) not in ("right", "wrong"):
        raise Refused("A report is marked right or wrong.", "Press one of the two buttons.")
    reports.mark(request.user, report, verdict == "right")
    return render(request, "repos/marks.html", {"report": report}) if request.htmx else redirect(came_from(request))


urlpatterns = [path("reports/<int:pk>/mark/", mark, name="report-mark")]
