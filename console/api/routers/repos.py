"""Repositories, their items, and what loops made of those."""

from django.shortcuts import get_object_or_404

from console.api.guard import TokenRequest
from console.api.paging import Paging, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.code import schemas
from loops.engine.definitions import store
from loops.repos import items, reports
from loops.repos.models import Candidate, Item, Report
from rulings.people.models import Scope

repos_router = routes("repos", "Repositories", Scope.DECIDE)


class Mark(Body):
    right: bool


@repos_router.get("/repos")
def list_repositories(request: TokenRequest, window: Paging) -> Page[schemas.Repository]:
    return page(request, window, store.defined("repo"), schemas.Repository.of)


@repos_router.get("/items")
def list_items(request: TokenRequest, window: Paging, repo: str = "") -> Page[schemas.Item]:
    found = Item.objects.defer("text", "facts").order_by("-pk")
    return page(request, window, found.filter(repo=repo) if repo else found, schemas.Item.of)


@repos_router.post("/items/{int:id}/allow-more")
def allow_more_attempts(request: TokenRequest, id: int) -> schemas.Item:
    items.allow_more(request.actor, get_object_or_404(Item, pk=id))
    return schemas.Item.of(Item.objects.get(pk=id))


@repos_router.get("/candidates")
def list_candidates(request: TokenRequest, window: Paging) -> Page[schemas.Candidate]:
    return page(request, window, Candidate.objects.defer("patch").order_by("-pk"), schemas.Candidate.of)


@repos_router.get("/reports")
def list_reports(request: TokenRequest, window: Paging, repo: str = "") -> Page[schemas.ItemReport]:
    found = Report.objects.order_by("-pk")
    return page(request, window, found.filter(item__repo=repo) if repo else found, schemas.ItemReport.of)


@repos_router.post("/reports/{int:id}/mark")
def mark_a_report(request: TokenRequest, id: int, body: Mark) -> schemas.ItemReport:
    return schemas.ItemReport.of(reports.mark(request.actor, get_object_or_404(Report, pk=id), body.right))
