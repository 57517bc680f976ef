"""The log of what people did."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from console.listing import paged
from console.workspace.schemas import ActivityFilter
from rulings.people.models import Activity
from rulings.text import storable


@require_safe
def activity(request: HttpRequest) -> HttpResponse:
    who = storable(request.GET.get("who", ""))
    entries = ActivityFilter({"who": who}).qs
    names = Activity.objects.order_by("who").values_list("who", flat=True).distinct()
    return render(request, "people/activity.html", {"page": paged(request, entries), "who": who, "names": names})


urlpatterns = [path("activity/", activity, name="activity")]
