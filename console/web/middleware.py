"""What every request passes through: health probes, sign-in, time zones, refusals and hiding callback tokens."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRefresh

from console.web.display import readers_zone
from console.web.requests import Request, browser_zone, came_from
from console.web.status import healthz
from loops.engine import callbacks
from rulings.base import database
from rulings.base.errors import NotAllowed, Refused
from rulings.workspace.models import zone


class ProbeMiddleware:
    """Answer /healthz before the host and HTTPS are checked, since a probe uses the container's address and HTTP.

    No request waits for a database that is down, or pages would take every thread and leave the probe none.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with database.without_waiting_for_server():
            return healthz(request) if request.path_info in ("/healthz", "/healthz/") else self.get_response(request)


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(self, request: Any, view_func: Any) -> Any:
        if request.htmx:  # A redirect would put the sign-in page inside a fragment. The script shows a notice.
            return HttpResponse(status=401)
        if request.method == "POST":  # Its address may not answer a GET, so come back to the page with the form.
            return redirect_to_login(came_from(request))
        return super().handle_no_permission(request, view_func)


class TimeZoneMiddleware:
    """Count days in the console's time zone, and show times of day in the reader's.

    Django's current zone stays the console's, because it decides on which day a ruling takes effect or a week ends,
    and those are the same for everyone.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        consoles = zone() if request.user.is_authenticated else None  # A stranger is not worth the query.
        before = readers_zone.set(browser_zone(request))
        try:
            with timezone.override(consoles):
                return self.get_response(request)
        finally:
            readers_zone.reset(before)


class RefusalMiddleware(MiddlewareMixin):
    """Show the reason when a view's service raises `Refused`, in the way that suits the request."""

    def process_exception(self, request: Request, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refused):
            return None
        if request.method == "POST" and request.htmx:
            messages.error(request, str(error))
            return HttpResponseClientRefresh()
        if isinstance(error, NotAllowed):
            return render(request, "403.html", {"exception": error}, status=403)
        if request.method == "POST":
            messages.error(request, str(error))
            return HttpResponseRedirect(came_from(request))
        return render(request, "400.html", {"refusal": error}, status=400)


class HideCallbackTokensMiddleware(MiddlewareMixin):
    """Keep runs' callback addresses from those who may only read.

    An address turns up wherever a loop has put it: in arguments, prompts, results, errors and a child's input. So it
    is blanked in the one place that every page, API answer and MCP result passes through.
    """

    def process_response(self, request: Any, response: HttpResponseBase) -> HttpResponseBase:
        if isinstance(response, HttpResponse) and b"callbacks" in response.content:
            reader = getattr(request, "actor", request.user)  # The API names an actor, for whom a token speaks.
            if not (reader.is_authenticated and callbacks.may_know(reader)):
                response.content = callbacks.without_tokens(response.content.decode("latin-1")).encode("latin-1")
                del response["Content-Length"]
        return response
