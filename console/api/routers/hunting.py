"""Venues, imports and research."""

from io import BytesIO
from typing import Annotated

from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field, Query

from console.api.guard import TokenRequest
from console.api.paging import Paging, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.runs import schemas as run_schemas
from console.sales import schemas
from loops.hunting import health, importing, inbox, inbox_files, lead_files, sweeping, venues
from loops.hunting.importing import LeadImportReport
from loops.research import documents, engagement, engagement_files, jobs
from loops.research.models import Draft
from rulings import tables
from rulings.people.models import Role, Scope
from rulings.table_dates import ORDERS

sweeps_router = routes("hunting", "Venues", Scope.MARKET)
venues_router = routes("hunting", "Venues", Scope.DECIDE)
venue_secrets_router = routes("hunting", "Venues", Scope.ADMIN, Role.OWNER)
research_router = routes("hunting", "Research", Scope.MARKET)

Order = Annotated[str, Query(pattern=f"^(|{'|'.join(ORDERS)})$", description="How to read a date like 01/02/2025.")]
FILE = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}


class Names(Body):
    names: list[str] = Field(default_factory=list, description="All, if empty.")


class Snooze(Body):
    days: int = Field(7, description="0 wakes it.")


class Dossier(Body):
    person: str = Field(max_length=200)
    pages: list[str] = Field(default_factory=list)


def _venue(name: str) -> schemas.Venue:
    if (venue := health.of(name, timezone.now())) is None:
        raise Http404
    return schemas.Venue.of(venue)


@sweeps_router.get("/venues")
def list_venues(request: TokenRequest, window: Paging) -> Page[schemas.Venue]:
    return page(request, window, health.report(timezone.now()), schemas.Venue.of)


@sweeps_router.post("/sweeps")
def sweep_venues(request: TokenRequest, body: Names) -> run_schemas.Run:
    return run_schemas.Run.of(sweeping.start(request.actor, body.names or None))


@venues_router.post("/venues/{name}/retire")
def retire_a_venue(request: TokenRequest, name: str) -> schemas.Venue:
    venues.retire(request.actor, name)
    return _venue(name)


@venues_router.post("/venues/{name}/restore")
def restore_a_venue(request: TokenRequest, name: str) -> schemas.Venue:
    venues.restore(request.actor, name)
    return _venue(name)


@venues_router.post("/venues/{name}/snooze")
def snooze_a_venue(request: TokenRequest, name: str, body: Snooze) -> schemas.Venue:
    venues.snooze(request.actor, name, body.days)
    return _venue(name)


@venue_secrets_router.post("/venues/{name}/secret")
def make_a_webhook_secret(request: TokenRequest, name: str) -> schemas.WebhookSecret:
    return schemas.WebhookSecret(secret=inbox.new_secret(request.actor, name), url=inbox.address(name))


@sweeps_router.post("/venues/{name}/upload", openapi_extra=FILE)
def upload_posts(request: TokenRequest, name: str, dates: Order = "", sheet: str = "") -> tables.ImportReport:
    """The body is a CSV or xlsx file. The next sweep reads its posts."""
    return inbox_files.take(request.actor, name, tables.read(BytesIO(request.body), inbox_files.COLUMNS, sheet), dates)


@venues_router.post("/imports", openapi_extra=FILE)
def import_leads(request: TokenRequest, dates: Order = "", sheet: str = "") -> LeadImportReport:
    """The body is a CSV or xlsx file. It can hold verdicts, so it takes a person."""
    table = tables.read(BytesIO(request.body), lead_files.COLUMNS, sheet)
    return importing.take_table(request.actor, table, dates)


@research_router.get("/research/documents")
def list_documents(request: TokenRequest, window: Paging) -> Page[schemas.Document]:
    return page(request, window, documents.latest().select_related("assignment"), schemas.Document.of)


@research_router.get("/research/documents/{int:id}")
def show_a_document(request: TokenRequest, id: int) -> schemas.WholeDocument:
    return schemas.WholeDocument.of(get_object_or_404(Draft, pk=id))


@research_router.get("/research/engagers")
def list_engagers(request: TokenRequest, window: Paging) -> Page[schemas.Engager]:
    return page(request, window, engagement.people(), schemas.Engager.of)


@research_router.post("/research/engagement", openapi_extra=FILE)
def upload_engagement(request: TokenRequest, dates: Order = "", sheet: str = "") -> tables.ImportReport:
    """The body is a CSV or xlsx file of comments."""
    table = tables.read(BytesIO(request.body), engagement_files.COLUMNS, sheet)
    return engagement_files.take(request.actor, table, dates)


@research_router.post("/research/sweep")
def sweep_competitors(request: TokenRequest) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.sweep(request.actor))


@research_router.post("/research/profiles")
def profile_competitors(request: TokenRequest, body: Names) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.profile(request.actor, body.names))


@research_router.post("/research/comparisons")
def compare_competitors(request: TokenRequest, body: Names) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.compare(request.actor, body.names))


@research_router.post("/research/dossiers")
def write_a_dossier(request: TokenRequest, body: Dossier) -> run_schemas.Run:
    return run_schemas.Run.of(jobs.dossier(request.actor, body.person, body.pages))
