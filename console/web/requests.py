"""Helpers for views: the type of their request, reading what the browser sent, and answering with a file."""

from collections.abc import Container
from typing import Any
from zoneinfo import ZoneInfo

from csp.constants import NONE, SELF, UNSAFE_INLINE
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header, url_has_allowed_host_and_scheme
from django_htmx.middleware import HtmxDetails

from rulings.base.specs import zone_names
from rulings.people.models import User

# Mail is styled inline, which the console's policy forbids. So it is a document apart, where nothing runs or loads.
MAIL_POLICY: dict[str, Any] = {
    "default-src": [NONE],
    "style-src": [UNSAFE_INLINE],
    "form-action": [NONE],
    "base-uri": [NONE],
    "frame-ancestors": [SELF],
    "sandbox": ["allow-popups", "allow-popups-to-escape-sandbox"],
}


class Request(HttpRequest):
    """The type of a view's request once the middleware has found who is signed in. It is only for annotations."""

    user: User
    htmx: HtmxDetails


def came_from(request: HttpRequest) -> str:
    """Return the address of the page of ours that sent this request, or else that of the front page."""
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, request.get_host()) else "/"


def query_choice(request: HttpRequest, parameter: str, choices: Container[str], default: str = "") -> str:
    """Return the value of a query parameter if it is among the choices, or else the default."""
    asked = request.GET.get(parameter, "")
    return asked if asked in choices else default


def public_url(request: HttpRequest, path: str) -> str:
    """Return the address at which other people can open a path: under LOOPCOURT_URL, or else this request's host."""
    return settings.LOOPCOURT_URL + path if settings.LOOPCOURT_URL else request.build_absolute_uri(path)


def download(content: str | bytes, content_type: str, name: str) -> HttpResponse:
    """Answer with a file for the browser to save under this name."""
    return HttpResponse(content, content_type, headers={"Content-Disposition": content_disposition_header(True, name)})


def browser_zone(request: HttpRequest) -> ZoneInfo | None:
    """Return the time zone that the reader's browser names in a cookie, if it is a real one."""
    name = zone_names().get(request.COOKIES.get("loopcourt_zone", "").lower())
    return ZoneInfo(name) if name else None
