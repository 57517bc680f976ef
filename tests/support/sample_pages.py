"""The console's addresses, and a few pages that use the shell as a feature's pages would."""

from django.http import HttpResponse
from django.template import engines
from django.urls import path
from django.utils import timezone

from console import urls
from rulings.base.errors import NotAllowed, Refused
from rulings.notices import Notice, Severity

PAGE = """{% extends "web/base.html" %}{% block title %}Sample{% endblock %}{% block content %}
{{ live|safe }}
<form method="post" action="/sample/refuse/" data-confirm="Sure?">{% csrf_token %}<button>Plain</button></form>
<button hx-post="/sample/refuse/">By htmx</button> {{ now|ago }}
{% endblock %}"""

LIVE = """<div id="live" data-live hx-get="/sample/live/" hx-trigger="every 100ms, refresh" hx-swap="outerHTML">
<p>{}</p><input aria-label="Note"></div>"""

live_text = ["first"]


def notice(key, count=1):
    return Notice(key, Severity.S1, f"About {key}.", "/", timezone.now(), count=count)


def sample(request):
    context = {"now": timezone.now(), "live": LIVE.format("")}
    return HttpResponse(engines["django"].from_string(PAGE).render(context, request))


def fail(request, error):
    raise error


urlpatterns = [
    path("sample/", sample),
    path("sample/live/", lambda request: HttpResponse(LIVE.format(live_text[0]))),
    path("sample/refuse/", fail, {"error": Refused("Run <b>7</b> has ended.")}),
    path("sample/forbid/", fail, {"error": NotAllowed("It takes the owner role.")}),
    path("sample/crash/", fail, {"error": ZeroDivisionError("internal detail")}),
    *urls.urlpatterns,
]
