"""Venues, imports and research."""

from io import BytesIO
from typing import Annotated

from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field, Query

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, fields, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.runs import schemas as run_schemas
from console.shapes import engager_json
from loops.hunting import health, importing, inbox, inbox_files, lead_files, sweeping, venues
from loops.research import documents, engagement, engagement_files, jobs
from loops.research.models import Draft
from rulings import tables
from rulings.people.models import Role, Scope
from rulings.table_dates import ORDERS

work = routes("hunting", "Venues", Scope.MARKET)
decide = routes("hunting", "Venues", Scope.DECIDE)
admin = routes("hunting", "Venues", Scope.ADMIN, Role.OWNER)
research = routes("hunting", "Research", Scope.MARKET)

Order = Annotated[str, Query(pattern=f"^(|{'|'.join(ORDERS)})$", description="How to read a date like 01/02/2025.")]
FILE = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}


class Names(Body):
    names: list[str] = Field(default_factory=list, description="All, if empty.")


class Snooze(Body):
    days: int = Field(7, description="0 wakes it.")


class Dossier(Body):
    person: str = Field(max_length=200)
    pages: list[str] = Field(default_factory=list)


def _venue(name: str) -> Json:
    for venue in health.report(timezone.now()):
        if venue.name == name:
            return venue.as_json()
    raise Http404


def _document_json(draft: Draft) -> Json:
    about = {"kind": draft.assignment.kind, "about": draft.assignment.about, "title": draft.assignment.title}
    return fields("at", "passed", "supported", "total", "reasons")(draft) | about


@work.get("/venues")
def list_venues(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(request, window, health.report(timezone.now()), lambda venue: venue.as_json())


@work.post("/sweeps")
def sweep_venues(request: TokenRequest, body: Names) -> run_schemas.Run:
    return run_schemas.Run.of(sweeping.start(request.actor, body.names or None))


@decide.post("/venues/{name}/retire")
def retire_a_venue(request: TokenRequest, name: str) -> Json:
    venues.retire(request.actor, name)
    return _venue(name)


@decide.post("/venues/{name}/restore")
def restore_a_venue(request: TokenRequest, name: str) -> Json:
    venues.restore(request.actor, name)
    return _venue(name)


@decide.post("/venues/{name}/snooze")
def snooze_a_venue(request: TokenRequest, name: str, body: Snooze) -> Json:
    venues.snooze(request.actor, name, body.days)
    return _venue(name)


@admin.post("/venues/{name}/secret")
def make_a_webhook_secret(request: TokenRequest, name: str) -> Json:
    return {"secret": inbox.new_secret(request.actor, name), "url": inbox.address(name)}


@work.post("/venues/{name}/upload", openapi_extra=FILE)
def upload_posts(request: TokenRequest, name: str, dates: Order = "", sheet: str = "") -> Json:
    """The body is a CSV or xlsx file. The next sweep reads its posts."""
    return inbox_files.take(request.actor, name, tables.read(BytesIO(request.body), inbox_files.COLUMNS, sheet), dates)


@decide.post("/imports", openapi_extra=FILE)
def import_leads(request: TokenRequest, dates: Order = "", sheet: str = "") -> Json:
    """The body is a CSV or xlsx file. It can hold verdicts, so it takes a person."""
    table = tables.read(BytesIO(request.body), lead_files.COLUMNS, sheet)
    columns = table.columns(lead_files.COLUMNS)
    plan = lead_files.plan(table, lead_files.Layout(columns, dates))
    return importing.take(request.actor, plan) | table.left_out(columns.values())


@research.get("/research/documents")
def list_documents(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(request, window, documents.latest().select_related("assignment"), _document_json)


@research.get("/research/documents/{int:id}")
def show_a_document(request: TokenRequest, id: int) -> Json:
    draft = get_object_or_404(Draft, pk=id)
    return _document_json(draft) | {"text": draft.text, "claims": draft.claims}


@research.get("/research/engagers")
def list_engagers(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(request, window, engagement.people(), engager_json)


@research.post("/research/engagement", openapi_extra=FILE)
def upload_engagement(request: TokenRequest, dates: Order = "", sheet: str = "") -> Json:
    """The body is a CSV or xlsx file of comments."""
    return engagement_files.take(
        request.actor, tables.read(BytesIO(request.body), engagement_files.COLUMNS, sheet), dates
    )


@research.post("/research/sweep")
def sweep_competitors(request: TokenRequest) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.sweep(request.actor))


@research.post("/research/profiles")
def profile_competitors(request: TokenRequest, body: Names) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.profile(request.actor, body.names))


@research.post("/research/comparisons")
def compare_competitors(request: TokenRequest, body: Names) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.compare(request.actor, body.names))


@research.post("/research/dossiers")
def write_a_dossier(request: TokenRequest, body: Dossier) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.dossier(request.actor, body.person, body.pages))
