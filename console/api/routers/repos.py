"""Repositories, their items, and what loops made of those."""

from django.shortcuts import get_object_or_404

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, fields, page
from console.api.root import Body, routes
from console.api.schemas import Page
from loops.engine.definitions import store
from loops.repos import items, reports
from loops.repos.models import Candidate, Item, Report
from rulings.people.models import Scope

decide = routes("repos", "Repositories", Scope.DECIDE)

item_json = fields("repo", "key", "kind", "title", "link", "closed_at", "attempts", "escalated_at", "escalation")
report_json = fields(
    "item_id", "loop", "run_id", "priority", "reason", "next_action", "at", "right", "marked_by", "marked_at"
)
candidate_json = fields("item_id", "run_id", "branch", "summary", "changes", "state", "why", "checks", "frozen_at")


class Mark(Body):
    right: bool


@decide.get("/repos")
def list_repositories(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(
        request, window, store.defined("repo"), lambda repo: {"name": repo.name, "version": repo.current.number}
    )


@decide.get("/items")
def list_items(request: TokenRequest, window: Paging, repo: str = "") -> Page[Json]:
    found = Item.objects.defer("text", "facts").order_by("-pk")
    return page(request, window, found.filter(repo=repo) if repo else found, item_json)


@decide.post("/items/{int:id}/allow-more")
def allow_more_attempts(request: TokenRequest, id: int) -> Json:
    items.allow_more(request.actor, get_object_or_404(Item, pk=id))
    return item_json(Item.objects.get(pk=id))


@decide.get("/candidates")
def list_candidates(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(request, window, Candidate.objects.defer("patch").order_by("-pk"), candidate_json)


@decide.get("/reports")
def list_reports(request: TokenRequest, window: Paging, repo: str = "") -> Page[Json]:
    found = Report.objects.order_by("-pk")
    return page(request, window, found.filter(item__repo=repo) if repo else found, report_json)


@decide.post("/reports/{int:id}/mark")
def mark_a_report(request: TokenRequest, id: int, body: Mark) -> Json:
    return report_json(reports.mark(request.actor, get_object_or_404(Report, pk=id), body.right))
