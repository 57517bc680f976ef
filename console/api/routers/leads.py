"""Leads, what people say of them, and their battle cards. A lead's key may hold a slash, so it is a field."""

from datetime import date

from django.shortcuts import get_object_or_404
from ninja import Field

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, fields, page, page_of
from console.api.root import Body, routes
from console.api.schemas import Page
from console.runs import schemas as run_schemas
from console.shapes import note_json
from loops.brain import corrections, listing, ranking
from loops.brain.reading import Brain
from loops.prospecting import cards
from loops.prospecting.models import Card
from loops.reader import answers, notes
from rulings.feedback.models import Note
from rulings.people.models import Role, Scope

decide = routes("leads", "Leads", Scope.DECIDE, Role.TEAMMATE)
work = routes("leads", "Leads", Scope.MARKET)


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


class Words(About):
    text: str


class Meaning(Body):
    status: str


@decide.get("/leads")
def list_leads(request: TokenRequest, window: Paging, q: str = "", venue: str = "", verdict: str = "") -> Page[Json]:
    """Best first."""
    ranking.refresh()
    brain = Brain()
    keys = listing.ranked(brain, search=q, venue=venue, verdict=verdict).values_list("key", flat=True)
    return page_of(request, window, keys, lambda some: [lead.as_json() for lead in brain.leads(list(some))])


@decide.get("/lead")
def show_a_lead(request: TokenRequest, lead: str) -> Json:
    return Brain().lead(lead).as_json()


@decide.post("/leads/correct")
def correct_a_fact(request: TokenRequest, body: Correction) -> Json:
    correction = corrections.correct(request.actor, body.lead, body.field, body.value)
    return Brain().lead(correction.about.partition(":")[2]).as_json()


@decide.post("/leads/merge")
def merge_two_leads(request: TokenRequest, body: Merge) -> Json:
    return Brain().lead(corrections.merge_leads(request.actor, body.lead, body.into).value).as_json()


@decide.post("/leads/split")
def split_a_lead(request: TokenRequest, body: Split) -> Json:
    return Brain().lead(corrections.split(request.actor, body.lead, body.signals, body.name)).as_json()


@decide.get("/notes")
def list_notes(request: TokenRequest, window: Paging, lead: str = "") -> Page[Json]:
    found = Note.objects.filter(about__in=Brain().lead(lead).subjects) if lead else Note.objects.all()
    return page(request, window, found.prefetch_related("readings", "verdicts"), note_json)


@decide.post("/notes")
def write_a_note(request: TokenRequest, body: Words) -> Json:
    """The reader proposes what it means a moment later."""
    return note_json(notes.add(request.actor, body.lead, body.text))


@decide.post("/notes/{int:id}/confirm")
def give_a_verdict(request: TokenRequest, id: int, body: Meaning) -> Json:
    answers.confirm(request.actor, note := get_object_or_404(Note, pk=id), body.status)
    return note_json(note)


@work.get("/cards")
def list_cards(request: TokenRequest, window: Paging, week: date | None = None) -> Page[Json]:
    words = ("temperature", "why_now", "ask_for", "hook", "offer", "quotes")
    shape = fields("lead", "name", "week", "place", "state", *words, "reasons")
    return page(request, window, Card.objects.filter(week=week) if week else Card.objects.all(), shape)


@work.post("/cards")
def write_cards(request: TokenRequest) -> run_schemas.Run:
    return run_schemas.Run.of(cards.start(request.actor))
