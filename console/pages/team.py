"""The go-to-market team: installing it, and how each agent stands."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters

from console.forms import refusals_on
from console.pages.settings import WriteOnly
from console.requests import Request
from loops.engine.budget_status import budget_statuses
from loops.packs import installing
from loops.staff import roster, team
from rulings import formats
from rulings.workspace.models import zone


class KeyForm(forms.Form):
    provider = forms.ChoiceField(
        label="Whose key",
        choices=[("", "Choose"), *((name, model.replace(":", ": ")) for name, model in team.MODELS.items())],
        required=False,
    )
    key = WriteOnly(label="API key", required=False)


@sensitive_post_parameters("key")
def overview(request: Request) -> HttpResponse:
    form = KeyForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_on(form):
            added = team.install(request.user, **form.cleaned_data)
            news = f"Added {formats.count(len(added), 'loop')}." if added else "No loop was missing."
            messages.success(request, f"The team is installed. {news}")
            return redirect("team")
    context = {
        "form": form,
        "agents": roster.current(),
        "installed": team.is_installed(),
        "missing": team.missing(),
        "has_a_model": installing.has_a_model(),
        "budget": next((each for each in budget_statuses(timezone.now()) if each.budget.name == team.BUDGET), None),
        "usd_a_week": team.USD_A_WEEK,
        "zone": zone(),
    }
    return render(request, "team/team.html", context)


urlpatterns = [path("team/", overview, name="team")]
