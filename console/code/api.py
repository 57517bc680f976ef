"""The API of repositories, their items and candidates, and the work ledger."""

from django.http import Http404
from django.shortcuts import get_object_or_404
from ninja import Field

from console.api.guard import TokenRequest
from console.api.root import Body, Paging, page, routes
from console.api.schemas import Page
from console.code import schemas
from loops.code.ledger import editing, graph, markdown, report, steps
from loops.code.ledger.board import Board, LedgerEntry
from loops.code.ledger.graph import Link
from loops.code.repos import items
from loops.code.repos.models import Candidate, Item, Report
from loops.engine import store
from rulings.base.errors import Refused, suggest
from rulings.people.models import Scope

repos_router = routes("repos", "Repositories", Scope.DECIDE)
ledger_router = routes("ledger", "Work ledger", Scope.LEDGER)
ledger_runs_router = routes("ledger", "Work ledger", Scope.RUNS)
ledger_decisions_router = routes("ledger", "Work ledger", Scope.DECIDE)


class Mark(Body):
    right: bool


class Changes(Body):
    title: str = ""
    notes: str = ""
    loop: str = ""
    input: str = Field("", description="For that loop, as JSON text.")
    expect: str = ""


class NewEntry(Changes):
    id: str
    title: str
    done_when: str = ""
    blocks: list[str] = Field(default_factory=list, max_length=100)
    verifies: str = Field("", description="Makes it a check of this goal.")


class Edge(Body):
    source: str
    edge: str
    target: str

    def link(self) -> Link:
        if self.edge not in graph.KINDS:
            raise Refused(f"There is no edge '{self.edge}'.", suggest(self.edge, graph.KINDS))
        return Link(self.source, self.edge, self.target)


class Attestation(Body):
    words: str


class Table(Body):
    markdown: str


class Next(Body):
    loop: str = ""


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
    return schemas.ItemReport.of(items.mark_report(request.actor, get_object_or_404(Report, pk=id), body.right))


@ledger_router.get("/ledger/entries")
def list_entries(request: TokenRequest, window: Paging, state: str = "") -> Page[LedgerEntry]:
    return page(request, window, Board().in_state(state), LedgerEntry.of)


@ledger_router.post("/ledger/entries")
def add_a_goal_or_check(request: TokenRequest, body: NewEntry) -> LedgerEntry:
    node = editing.add(request.actor, body.id, **body.model_dump(exclude={"id"}))
    return show_an_entry(request, node.key)


@ledger_router.get("/ledger/entries/{key}")
def show_an_entry(request: TokenRequest, key: str) -> LedgerEntry:
    if (row := Board().rows.get(key)) is None:
        raise Http404
    return LedgerEntry.of(row)


@ledger_decisions_router.patch("/ledger/entries/{key}")
def edit_an_entry(request: TokenRequest, key: str, body: Changes) -> LedgerEntry:
    editing.edit(request.actor, key, **body.model_dump(exclude_unset=True))
    return show_an_entry(request, key)


@ledger_decisions_router.delete("/ledger/entries/{key}")
def remove_an_entry(request: TokenRequest, key: str) -> schemas.RemovedEntry:
    editing.remove(request.actor, key)
    return schemas.RemovedEntry(removed=key)


@ledger_router.post("/ledger/link")
def add_an_edge(request: TokenRequest, body: Edge) -> LedgerEntry:
    editing.link(request.actor, body.link())
    return show_an_entry(request, body.source)


@ledger_decisions_router.post("/ledger/unlink")
def remove_an_edge(request: TokenRequest, body: Edge) -> LedgerEntry:
    editing.unlink(request.actor, body.link())
    return show_an_entry(request, body.source)


@ledger_decisions_router.post("/ledger/entries/{key}/attest")
def attest_a_check(request: TokenRequest, key: str, body: Attestation) -> LedgerEntry:
    editing.attest(request.actor, key, body.words)
    row = Board()[key]
    return LedgerEntry.of(row.goal or row)


@ledger_decisions_router.post("/ledger/entries/{key}/withdraw")
def withdraw_evidence(request: TokenRequest, key: str) -> LedgerEntry:
    editing.withdraw(request.actor, key)
    return show_an_entry(request, key)


@ledger_decisions_router.post("/ledger/entries/{key}/retry")
def hand_a_goal_to_the_loops_again(request: TokenRequest, key: str) -> LedgerEntry:
    editing.retry(request.actor, key)
    return show_an_entry(request, key)


@ledger_runs_router.post("/ledger/entries/{key}/check")
def run_a_check(request: TokenRequest, key: str) -> schemas.QueuedRun:
    return schemas.QueuedRun(run=steps.start_check(request.actor, key).pk)


@ledger_runs_router.post("/ledger/next")
def take_the_next_goal(request: TokenRequest, body: Next) -> schemas.QueuedRun:
    return schemas.QueuedRun(run=steps.start_next_goal(request.actor, body.loop).pk)


@ledger_decisions_router.get("/ledger/table")
def export_the_table(request: TokenRequest) -> schemas.MarkdownTable:
    return schemas.MarkdownTable(markdown=markdown.export_table())


@ledger_decisions_router.post("/ledger/table")
def import_a_table(request: TokenRequest, body: Table) -> markdown.Imported:
    return markdown.import_table(request.actor, body.markdown.encode())


@ledger_router.get("/ledger/report")
def show_the_report(request: TokenRequest) -> schemas.LedgerReport:
    return schemas.LedgerReport.of(report.summarize())
