"""The pages that set how long journals are kept, and that erase a person."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from console.web.forms import refusals_on
from console.web.requests import Request
from loops.ops import erasing, retention
from rulings.people.access import require
from rulings.people.models import Role, User
from rulings.retention.models import Tombstone


class RetentionForm(forms.Form):
    days = forms.IntegerField(
        label="Days to keep a journal after its run ends",
        required=False,
        min_value=retention.FEWEST_DAYS,
        max_value=retention.MOST_DAYS,
        help_text="Leave it empty to keep journals for ever.",
    )


class ErasureForm(forms.Form):
    names = forms.CharField(
        label="Their names, handles and mail addresses",
        required=False,
        widget=forms.Textarea({"rows": 4}),
        help_text="One on each line. Anybody else of the same name is blanked too.",
    )
    account = forms.ModelChoiceField(
        User.objects.order_by("username"), label="Their account here", required=False, empty_label="They have none"
    )


def data_settings(request: Request) -> HttpResponse:
    require(request.user, Role.OWNER, "see how data is kept")
    form = RetentionForm(request.POST if request.method == "POST" else None, initial={"days": retention.days_kept()})
    if form.is_valid():
        retention.keep_for(request.user, days := form.cleaned_data["days"])
        messages.success(request, f"Journals are kept for {f'{days} days' if days else 'ever'}.")
        return redirect("keeping")
    return render(request, "ops/retention/index.html", {"form": form, "tombstones": Tombstone.objects.all()[:50]})


@sensitive_post_parameters("names")
def erase(request: Request) -> HttpResponse:
    """Preview an erasure, or carry it out. The preview is a POST too, so that names stay out of URLs and logs."""
    require(request.user, Role.OWNER, "erase a person")
    form, plan = ErasureForm(request.POST or None), None
    if form.is_valid():
        who = request.user, form.cleaned_data["names"].splitlines(), form.cleaned_data["account"]
        with refusals_on(form):
            if "confirmed" in request.POST:
                tombstone, _ = erasing.erase(*who)
                messages.success(request, f"Erased. They are now {tombstone}. Earlier backups still hold them.")
                return redirect("keeping")
            plan = erasing.preview(*who)
    return render(request, "ops/retention/erase.html", {"form": form, "plan": plan})
