"""The reader's time zone, which their browser names in a cookie.

It applies to times of day alone. Django's current zone stays the console's, because that decides on which day a
ruling takes effect or a week ends, and those are the same for everyone.
"""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from csp.constants import NONE, SELF, UNSAFE_INLINE
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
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
    """For annotations: a request as the middleware hands it to a page that needs a sign-in."""

    user: User
    htmx: HtmxDetails


def came_from(request: HttpRequest) -> str:
    """The page of ours that sent this request, or else the front page."""
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, request.get_host()) else "/"


def query_choice(request: HttpRequest, parameter: str, choices: Container[str], default: str = "") -> str:
    """Return the value of a query parameter if it is among the choices, or else the default."""
    asked = request.GET.get(parameter, "")
    return asked if asked in choices else default


def download(content: str | bytes, content_type: str, name: str) -> HttpResponse:
    """Answer with a file for the browser to save under this name."""
    return HttpResponse(content, content_type, headers={"Content-Disposition": content_disposition_header(True, name)})


# MERGED zones: The reader's time zone, which their browser names in a cookie.
# It applies to times of day alone. Django's current zone stays the console's, because that decides on which day a
# ruling takes effect or a week ends, and those are the same for everyone.


_readers: ContextVar[ZoneInfo | None] = ContextVar("readers_zone", default=None)


def browser_zone(request: HttpRequest) -> ZoneInfo | None:
    name = zone_names().get(request.COOKIES.get("loopcourt_zone", "").lower())
    return ZoneInfo(name) if name else None


@contextmanager
def read_in(zone: ZoneInfo | None) -> Iterator[None]:
    before = _readers.set(zone)
    try:
        yield
    finally:
        _readers.reset(before)


def for_reader(moment: datetime) -> datetime:
    """In the console's zone, for a reader who has named none."""
    return timezone.localtime(moment, _readers.get())
