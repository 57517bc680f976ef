"""Leads, what people say of them, and their battle cards. A lead's key may hold a slash, so it is a field."""

from datetime import date

from django.shortcuts import get_object_or_404
from ninja import Field

from console.api.guard import TokenRequest
from console.api.paging import Paging, page, page_of
from console.api.root import Body, routes
from console.api.schemas import Page
from console.runs import schemas as run_schemas
from console.sales import schemas
from console.sales.filters import notes_on
from loops.brain import corrections, listing, ranking
from loops.brain.reading import Brain, LeadSummary
from loops.prospecting import cards
from loops.prospecting.models import Card
from loops.reader import answers, notes
from rulings.feedback.models import Note
from rulings.people.models import Role, Scope

leads_router = routes("leads", "Leads", Scope.DECIDE, Role.TEAMMATE)
cards_router = routes("leads", "Leads", Scope.MARKET)


class About(Body):
    lead: str = Field(description="Its key or its name.")


class Correction(About):
    field: str
    value: str | None


class Merge(About):
    into: str


class Split(About):
    signals: list[str]
    name: str


class NewNote(About):
    text: str


class Meaning(Body):
    status: str


@leads_router.get("/leads")
def list_leads(
    request: TokenRequest, window: Paging, q: str = "", venue: str = "", verdict: str = ""
) -> Page[LeadSummary]:
    """Best first."""
    ranking.refresh()
    brain = Brain()
    keys = listing.ranked(brain, search=q, venue=venue, verdict=verdict).values_list("key", flat=True)
    return page_of(request, window, keys, lambda some: map(LeadSummary.of, brain.leads(list(some))))


@leads_router.get("/lead")
def show_a_lead(request: TokenRequest, lead: str) -> LeadSummary:
    return LeadSummary.of(Brain().lead(lead))


@leads_router.post("/leads/correct")
def correct_a_fact(request: TokenRequest, body: Correction) -> LeadSummary:
    correction = corrections.correct(request.actor, body.lead, body.field, body.value)
    return LeadSummary.of(Brain().lead(correction.about.partition(":")[2]))


@leads_router.post("/leads/merge")
def merge_two_leads(request: TokenRequest, body: Merge) -> LeadSummary:
    return LeadSummary.of(Brain().lead(corrections.merge_leads(request.actor, body.lead, body.into).value))


@leads_router.post("/leads/split")
def split_a_lead(request: TokenRequest, body: Split) -> LeadSummary:
    return LeadSummary.of(Brain().lead(corrections.split(request.actor, body.lead, body.signals, body.name)))


@leads_router.get("/notes")
def list_notes(request: TokenRequest, window: Paging, lead: str = "") -> Page[schemas.Note]:
    return page(request, window, notes_on(lead or None), schemas.Note.of)


@leads_router.post("/notes")
def write_a_note(request: TokenRequest, body: NewNote) -> schemas.Note:
    """The reader proposes what it means a moment later."""
    return schemas.Note.of(notes.add(request.actor, body.lead, body.text))


@leads_router.post("/notes/{int:id}/confirm")
def give_a_verdict(request: TokenRequest, id: int, body: Meaning) -> schemas.Note:
    answers.confirm(request.actor, note := get_object_or_404(Note, pk=id), body.status)
    return schemas.Note.of(note)


@cards_router.get("/cards")
def list_cards(request: TokenRequest, window: Paging, week: date | None = None) -> Page[schemas.Card]:
    return page(request, window, Card.objects.filter(week=week) if week else Card.objects.all(), schemas.Card.of)


@cards_router.post("/cards")
def write_cards(request: TokenRequest) -> run_schemas.Run:
    return run_schemas.Run.of(cards.start(request.actor))
