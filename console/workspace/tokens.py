"""Making and revoking tokens, and the reference of the API that they open."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from console.web.forms import refusals_on
from console.web.listing import paginate
from console.web.requests import Request
from rulings.people import tokens
from rulings.people.models import Scope

HOLDERS = [
    ("machine", "A machine: it can never approve, answer or give a verdict"),
    ("person", "Only me: what it decides is recorded as my decision"),
]


class TokenForm(forms.Form):
    name = forms.CharField(max_length=tokens.LONGEST_NAME, help_text="What will use it. The activity log shows this.")
    holder = forms.ChoiceField(label="Used by", choices=HOLDERS, initial="machine", widget=forms.RadioSelect)
    scopes = forms.MultipleChoiceField(initial=[Scope.READ], widget=forms.CheckboxSelectMultiple)
    days = forms.IntegerField(label="Days until it expires", required=False, initial=90, help_text="Empty for never.")

    def __init__(self, request: Request) -> None:
        super().__init__(request.POST or None)
        field: Any = self.fields["scopes"]
        field.choices = [(scope.value, f"{scope.value}: {scope.label}") for scope in tokens.scopes_for(request.user)]


@never_cache
def list_tokens(request: Request) -> HttpResponse:
    """List tokens, and make one. It is shown in the answer to the POST, since a redirect would mean storing it."""
    form = TokenForm(request)
    if form.is_valid():
        with refusals_on(form):
            is_machine = form.cleaned_data.pop("holder") == "machine"
            token, text = tokens.make(request.user, is_machine=is_machine, **form.cleaned_data)
            me = request.build_absolute_uri("/api/v1/me")
            return render(request, "workspace/tokens/made.html", {"token": token, "text": text, "me": me})
    page = paginate(request, tokens.visible_to(request.user))
    return render(request, "workspace/tokens/list.html", {"form": form, "page": page})


@require_POST
def revoke(request: Request, pk: int) -> HttpResponse:
    tokens.revoke(request.user, token := get_object_or_404(tokens.visible_to(request.user), pk=pk))
    messages.success(request, f"'{token}' no longer works.")
    return redirect("tokens")


@require_safe
def reference(request: Request) -> HttpResponse:
    """Draw the OpenAPI document. Swagger UI would need inline styles, which the content security policy forbids."""
    from console.api.reference import page_context  # It loads django-ninja, which other pages do without.

    return render(request, "workspace/tokens/reference.html", page_context())


@require_safe
def openapi(request: Request) -> HttpResponse:
    from console.api.root import schema

    return JsonResponse(schema())
