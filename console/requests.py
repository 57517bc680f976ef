from collections.abc import Container

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header, url_has_allowed_host_and_scheme
from django_htmx.middleware import HtmxDetails

from rulings.people.models import User


class Request(HttpRequest):
    """For annotations: a request as the middleware hands it to a page that needs a sign-in."""

    user: User
    htmx: HtmxDetails


def came_from(request: HttpRequest) -> str:
    """The page of ours that sent this request, or else the front page."""
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, request.get_host()) else "/"


def chosen(request: HttpRequest, parameter: str, choices: Container[str], default: str = "") -> str:
    """Return the value of a query parameter if it is among the choices, or else the default."""
    asked = request.GET.get(parameter, "")
    return asked if asked in choices else default


def download(content: str | bytes, content_type: str, name: str) -> HttpResponse:
    """Answer with a file for the browser to save under this name."""
    return HttpResponse(content, content_type, headers={"Content-Disposition": content_disposition_header(True, name)})
