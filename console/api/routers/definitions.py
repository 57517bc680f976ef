"""Definitions of every kind, and what loops and budgets add to them."""

from dataclasses import asdict

from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.runs import schemas
from loops.engine.definitions import applying, store, versions
from loops.engine.models import Definition
from loops.engine.reports import budget_json
from loops.engine.standings import standings
from rulings.people.models import Role, Scope

admin = routes("definitions", "Definitions", Scope.ADMIN, Role.OWNER)
decide = routes("definitions", "Definitions", Scope.DECIDE)


class Source(Body):
    yaml: str


class Adoption(Body):
    current: int = Field(description="The version that you saw in use.")


def _get(kind: str, name: str) -> Definition:
    return get_object_or_404(store.defined(kind), name=name)


def _json(definition: Definition) -> Json:
    assert definition.current
    return {"kind": definition.kind, "name": definition.name, "version": definition.current.number}


@admin.get("/definitions")
def list_definitions(request: TokenRequest, window: Paging, kind: str = "") -> Page[Json]:
    found = store.defined(kind) if kind else Definition.objects.exclude(current=None).select_related("current")
    return page(request, window, found.order_by("kind", "name"), _json)


@admin.post("/definitions")
def apply_definitions(request: TokenRequest, body: Source) -> list[Json]:
    """Store all or none. This is how loops, budgets, models, venues, repositories, evals and the market change."""
    return [asdict(one) for one in applying.apply_text(request.actor, body.yaml)]


@admin.get("/definitions/{kind}/{name}")
def show_a_definition(request: TokenRequest, kind: str, name: str) -> Json:
    definition = _get(kind, name)
    return _json(definition) | {"yaml": definition.current and definition.current.source}


@admin.delete("/definitions/{kind}/{name}")
def remove_a_definition(request: TokenRequest, kind: str, name: str) -> Json:
    applying.remove(request.actor, kind, _get(kind, name).name)
    return {"removed": name}


@admin.get("/loops")
def list_loops(request: TokenRequest, window: Paging) -> Page[schemas.Loop]:
    return page(request, window, store.defined("loop").select_related("schedule"), schemas.Loop.of)


@admin.post("/loops/{name}/versions")
def write_a_candidate_version(request: TokenRequest, name: str, body: Source) -> Json:
    return {"name": name, "version": versions.propose(request.actor, _get("loop", name), body.yaml).number}


@admin.post("/loops/{name}/versions/{int:number}/adopt")
def adopt_a_version(request: TokenRequest, name: str, number: int, body: Adoption) -> schemas.Loop:
    versions.adopt(request.actor, versions.get(_get("loop", name), number), body.current)
    return schemas.Loop.of(_get("loop", name))


@decide.post("/loops/{name}/enable")
def enable_a_loop(request: TokenRequest, name: str) -> schemas.Loop:
    applying.set_enabled(request.actor, _get("loop", name), True)
    return schemas.Loop.of(_get("loop", name))


@decide.post("/loops/{name}/disable")
def disable_a_loop(request: TokenRequest, name: str) -> schemas.Loop:
    applying.set_enabled(request.actor, _get("loop", name), False)
    return schemas.Loop.of(_get("loop", name))


@admin.get("/budgets")
def list_budgets(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(request, window, standings(timezone.now()), budget_json)
