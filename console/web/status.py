"""The addresses that open pages and monitors poll, and the answer to a request that fails."""

import sys

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views import defaults
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from console.api.guard import token_of
from console.api.schemas import database_failure
from rulings import outages
from rulings.people.models import User


@require_safe
@never_cache
def counts(request: HttpRequest) -> HttpResponse:
    return render(request, "web/shell/counts.html")


@require_safe
@never_cache
def signed_in(request: HttpRequest) -> HttpResponse:
    """Tell loopcourt.js, before it sends a form, the CSRF token, which changes when a person signs in again."""
    return JsonResponse({"csrf_token": get_token(request)})


@login_not_required
@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        User.objects.exists()
    except Error:
        return JsonResponse({"ok": False}, status=503)
    return JsonResponse({"ok": True})


@login_not_required
@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    token = token_of(request)
    if token is None or not token.allows("read"):
        why = "Send `Authorization: Bearer TOKEN`, with a token that has the read scope.\n"
        return HttpResponse(why, "text/plain", 403 if token else 401, headers={"WWW-Authenticate": "Bearer"})
    from loops.ops.metrics import exposition  # Most consoles are never scraped.

    return HttpResponse(exposition(), "text/plain; version=0.0.4; charset=utf-8")


def server_error(request: HttpRequest) -> HttpResponse:
    """Answer a request that failed. The page is drawn without the request, whose sidebar would need the database."""
    if not (advice := outages.advice(sys.exception())):
        return defaults.server_error(request)
    if "text/html" in request.headers.get("Accept", ""):
        return HttpResponse(render_to_string("503.html", {"advice": advice}), status=503)
    return database_failure(advice)
