"""Proposals: the evidence beside the ruling that it questions, and the owner's answer."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from console.web.forms import refusals_on
from console.web.listing import paginate, tabs
from console.web.requests import Request, query_choice
from loops.engine import ruling_previews
from loops.sales.venues import managing
from loops.sales.venues.models import Venue
from rulings.base.errors import Refused
from rulings.law import book
from rulings.law.models import Citation
from rulings.proposals import answers, filing
from rulings.proposals.models import Proposal, ProposalState, today

EVIDENCE_SHOWN = 50
HITS_SHOWN = 5
WHEN_EMPTY = {
    "pending": "When a loop or a pattern in your decisions says that a ruling is wrong or missing, it shows here.",
    "deferred": "A proposal that you put off waits here until its day.",
    "accepted": "Each one is kept here, with the ruling that came of it.",
    "rejected": "Each one is kept here with your reason, and returns only with new evidence.",
    "lapsed": "A proposal lapses when the ruling that it questions ends.",
}


class RejectForm(forms.Form):
    why = forms.CharField(
        label="Reason",
        widget=forms.Textarea({"rows": 2}),
        help_text="It returns only with new evidence. A loop that proposes it again is told your reason.",
    )


class DeferForm(forms.Form):
    day = forms.DateField(label="Ask again on", widget=forms.DateInput({"type": "date"}))


@require_safe
def proposal_list(request: Request) -> HttpResponse:
    state = query_choice(request, "state", ProposalState.values, "pending")
    counts = [(each.value, each.label, Proposal.objects.in_state(each).count()) for each in ProposalState]
    context = {
        "state": state,
        "tabs": tabs(request, counts, state),
        "page": paginate(request, Proposal.objects.in_state(state)),
        "empty": WHEN_EMPTY[state],
    }
    return render(request, "law/proposals/list.html", context)


def proposal_page(request: Request, pk: int) -> HttpResponse:
    proposal = get_object_or_404(Proposal, pk=pk)
    answer, seen = request.POST.get("answer"), request.POST.get("digest", "")
    reject = RejectForm(request.POST if answer == "reject" else None)
    defer = DeferForm(request.POST if answer == "defer" else None, initial={"day": today() + timedelta(days=7)})
    if reject.is_valid():
        with refusals_on(reject):
            answers.reject(request.user, proposal, seen, reject.cleaned_data["why"])
            return _back_to_list(request, f"Rejected {proposal}.")
    if defer.is_valid():
        with refusals_on(defer):
            answers.defer(request.user, proposal, seen, day := defer.cleaned_data["day"])
            return _back_to_list(request, f"Deferred {proposal} to {day.day} {day:%b %Y}.")
    venue = _venue_to_retire(proposal)
    if answer == "retire" and venue:
        with transaction.atomic():
            answers.accept(request.user, proposal, seen, None)
            managing.retire(request.user, venue.name)
        return _back_to_list(request, f"Accepted {proposal}. {venue} is retired, and its signals and leads stay.")
    if answer == "accept":
        answers.accept(request.user, proposal, seen, None)
        return _back_to_list(request, f"Accepted {proposal}.")
    law = book.current()
    context = {
        "proposal": proposal,
        "questioned": law.get(proposal.ruling or 0),
        "citations": Citation.objects.filter(ruling=proposal.ruling or 0).count(),
        "recorded": law.get(proposal.recorded or 0),
        "earlier": Proposal.objects.filter(gist=proposal.gist, pk__lt=pk).first(),
        "exhibits": filing.exhibits(proposal.evidence[::-1][:EVIDENCE_SHOWN]),
        "venue": venue,
        "reject": reject,
        "defer": defer,
        "refusals": [*reject.non_field_errors(), *defer.non_field_errors()],
    }
    return render(request, "law/proposals/proposal.html", context | _preview_context(proposal))


def _venue_to_retire(proposal: Proposal) -> Venue | None:
    """Return the venue that the Analyst proposes to retire. No other proposal cites one and suggests no ruling."""
    if proposal.run or proposal.suggestion:
        return None
    names = [each.removeprefix("venue:") for each in proposal.evidence if each.startswith("venue:")]
    return Venue.objects.filter(name__in=names).first()


def _back_to_list(request: Request, sentence: str) -> HttpResponse:
    messages.success(request, sentence)
    return redirect("proposals")


def _preview_context(proposal: Proposal) -> dict[str, Any]:
    if proposal.draft is None or not proposal.is_open:
        return {}
    try:
        preview = ruling_previews.preview(proposal.draft)
    except Refused as refusal:
        return {"warnings": [str(refusal)]}
    return {"preview": preview, "hits": preview.hits[:HITS_SHOWN], "warnings": preview.warnings}
