"""Every mail, with what the server said and what became of it. The outbox is one tab."""

from typing import Any

from csp.constants import NONE, SELF, UNSAFE_INLINE
from csp.decorators import csp
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from console.listing import paged, tabs
from console.requests import Request, chosen
from loops.delivery import addresses, ledger, sending, servers
from loops.delivery.models import Delivery
from loops.delivery.states import Fate, Handoff, State
from rulings.people.access import require
from rulings.people.models import Role
from rulings.text import storable

SHAPES = {
    State.OUTBOX: "queued",
    State.SENDING: "running",
    State.DEFERRED: "waiting",
    State.AWAITED: "queued",
    State.UNTRACKED: "succeeded",
    State.DELIVERED: "succeeded",
    State.UNKNOWN: "waiting",
    State.UNCONFIRMED: "waiting",
}
# Mail is styled inline, which the console's policy forbids. So it is a document apart, where nothing runs or loads.
MAIL_POLICY: dict[str, Any] = {
    "default-src": [NONE],
    "style-src": [UNSAFE_INLINE],
    "form-action": [NONE],
    "base-uri": [NONE],
    "frame-ancestors": [SELF],
    "sandbox": ["allow-popups", "allow-popups-to-escape-sandbox"],
}


def _shown(mail: Delivery) -> dict[str, Any]:
    facts = {"handoff": ledger.handoff_in_words(mail), "fate": ledger.fate_in_words(mail)}
    return {"mail": mail, "shape": SHAPES.get(mail.state, "failed"), **facts}


@require_safe
def deliveries(request: Request) -> HttpResponse:
    mails = Delivery.objects.brief()
    if words := storable(request.GET.get("q", "")).strip()[:200]:
        mails = mails.filter(address__icontains=words) | mails.filter(subject__icontains=words)
    choices: dict[str, tuple[str, QuerySet[Delivery]]] = {
        "all": ("All", mails),
        "trouble": ("Trouble", mails.troubled(timezone.now())),
        "delivered": ("Delivered", mails.filter(fate=Fate.DELIVERED)),
        "outbox": ("Outbox", mails.filter(handoff=Handoff.OUTBOX)),
    }
    current = chosen(request, "state", choices, "all")
    page = paged(request, choices[current][1])
    context = {
        "tabs": tabs(request, [(key, label, rows.count()) for key, (label, rows) in choices.items()], current),
        "page": page,
        "rows": [_shown(mail) for mail in page],
        "state": current,
        "words": words,
        "is_set_up": servers.is_set_up(),
        "local": addresses.links_are_local() and addresses.absolute("/"),
    }
    return render(request, "deliveries/list.html", context)


@require_safe
@never_cache
def delivery(request: Request, pk: int) -> HttpResponse:
    mail = get_object_or_404(Delivery.objects.select_related("user"), pk=pk)
    readable = mail.user == request.user or request.user.is_owner
    text, _ = mail.as_read_by(request.user)
    context = _shown(mail) | {"readable": readable, "text": text, "is_set_up": servers.is_set_up()}
    return render(request, "deliveries/delivery.html", context)


@require_safe
@never_cache
@csp(MAIL_POLICY)  # type: ignore[arg-type]  # django-csp types a view as taking only the request.
def as_sent(request: Request, pk: int) -> HttpResponse:
    mail = get_object_or_404(Delivery, pk=pk)
    if mail.user != request.user:
        require(request.user, Role.OWNER, "read another person's mail")
    text, html = mail.as_read_by(request.user)
    return HttpResponse(html) if html else HttpResponse(text, "text/plain; charset=utf-8")


@require_POST
def send_again(request: Request, pk: int) -> HttpResponse:
    mail = sending.send_again(request.user, get_object_or_404(Delivery, pk=pk))
    (messages.success if mail.handoff == Handoff.ACCEPTED else messages.error)(request, ledger.handoff_in_words(mail))
    return redirect(mail)


urlpatterns = [
    path("deliveries/", deliveries, name="deliveries"),
    path("deliveries/<int:pk>/", delivery, name="delivery"),
    path("deliveries/<int:pk>/as-sent/", as_sent, name="delivery-as-sent"),
    path("deliveries/<int:pk>/send/", send_again, name="delivery-send"),
]
