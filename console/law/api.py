"""Case law, to read, and proposals. Nothing here records a ruling."""

from datetime import date
from typing import Any

from django.db import transaction
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field
from pydantic import ValidationError

from console.api.guard import TokenRequest
from console.api.root import Body, Paging, page, routes
from console.api.schemas import Page
from console.law import schemas
from rulings.base.errors import Refused
from rulings.base.specs import in_one_line
from rulings.law import book, exports
from rulings.law.drafts import Draft
from rulings.people.access import log
from rulings.people.models import Role, Scope
from rulings.proposals import answers, filing
from rulings.proposals.models import Proposal, ProposalState

propose = routes("law", "Case law", Scope.PROPOSALS)
decide = routes("law", "Case law", Scope.DECIDE, Role.OWNER)


class NewProposal(Body):
    title: str
    argument: str
    evidence: list[str] = Field(description="References such as run:12.")
    ruling: int | None = Field(None, description="The ruling that it would change.")
    suggestion: dict[str, Any] | None = Field(None, description="A ruling, with the fields of its YAML.")


class Rejection(Body):
    digest: str
    why: str


class Deferral(Body):
    digest: str
    until: date


@propose.get("/rulings")
def list_rulings(request: TokenRequest, window: Paging, as_of: date | None = None) -> schemas.RulingPage:
    """If `fault` is not null, the chain fails verification and only the rulings before it are listed."""
    at = book.end_of(as_of) if as_of else timezone.now()
    law = book.read().known_at(at)
    listed = page(request, window, law.rulings, lambda ruling: schemas.Ruling.as_of(at, law, ruling))
    return schemas.RulingPage.from_row(listed, fault=law.fault and str(law.fault))


@propose.get("/rulings/export")
def export_the_case_law(request: TokenRequest) -> schemas.LawExport:
    return schemas.LawExport(**exports.as_json())


@propose.get("/rulings/{int:number}")
def show_a_ruling(request: TokenRequest, number: int) -> schemas.Ruling:
    law = book.read()
    if (ruling := law.get(number)) is None:
        raise Http404
    return schemas.Ruling.as_of(timezone.now(), law, ruling)


@propose.get("/proposals")
def list_proposals(request: TokenRequest, window: Paging, state: ProposalState | None = None) -> Page[schemas.Proposal]:
    found = Proposal.objects.in_state(state) if state else Proposal.objects.all()
    return page(request, window, found, schemas.Proposal.of)


@propose.post("/proposals")
def file_a_proposal(request: TokenRequest, body: NewProposal) -> schemas.Proposal:
    try:
        draft = None if body.suggestion is None else Draft.model_validate(body.suggestion)
    except ValidationError as error:
        raise Refused(f"The suggestion is not a ruling: {in_one_line(error)}", "Correct it.") from None
    proposed = filing.ProposalDraft(body.title, body.argument, body.evidence, draft, body.ruling)
    with transaction.atomic():
        proposal = filing.file(proposed, request.actor.username)
        log(request.actor, f"filed {proposal}", f"proposal:{proposal.pk}")
    return schemas.Proposal.of(proposal)


@propose.get("/proposals/{int:id}")
def show_a_proposal(request: TokenRequest, id: int) -> schemas.Proposal:
    return schemas.Proposal.of(get_object_or_404(Proposal, pk=id))


@decide.post("/proposals/{int:id}/reject")
def reject_a_proposal(request: TokenRequest, id: int, body: Rejection) -> schemas.Proposal:
    proposal = get_object_or_404(Proposal, pk=id)
    return schemas.Proposal.of(answers.reject(request.actor, proposal, body.digest, body.why))


@decide.post("/proposals/{int:id}/defer")
def defer_a_proposal(request: TokenRequest, id: int, body: Deferral) -> schemas.Proposal:
    proposal = get_object_or_404(Proposal, pk=id)
    return schemas.Proposal.of(answers.defer(request.actor, proposal, body.digest, body.until))
