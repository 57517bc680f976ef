"""The work ledger."""

from django.http import Http404
from ninja import Field

from console.api.guard import TokenRequest
from console.api.paging import Paging, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.code import schemas
from loops.goals import editing, files, graph, jobs, proving, report
from loops.goals.board import Board, LedgerEntry
from loops.goals.graph import Link
from rulings.errors import Refused, suggest
from rulings.people.models import Scope

ledger_router = routes("ledger", "Work ledger", Scope.LEDGER)
ledger_runs_router = routes("ledger", "Work ledger", Scope.RUNS)
ledger_decisions_router = routes("ledger", "Work ledger", Scope.DECIDE)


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
    proving.attest(request.actor, key, body.words)
    row = Board()[key]
    return LedgerEntry.of(row.goal or row)


@ledger_decisions_router.post("/ledger/entries/{key}/withdraw")
def withdraw_evidence(request: TokenRequest, key: str) -> LedgerEntry:
    proving.withdraw(request.actor, key)
    return show_an_entry(request, key)


@ledger_decisions_router.post("/ledger/entries/{key}/retry")
def hand_a_goal_to_the_loops_again(request: TokenRequest, key: str) -> LedgerEntry:
    jobs.retry(request.actor, key)
    return show_an_entry(request, key)


@ledger_runs_router.post("/ledger/entries/{key}/check")
def run_a_check(request: TokenRequest, key: str) -> schemas.QueuedRun:
    return schemas.QueuedRun(run=proving.start_check(request.actor, key).pk)


@ledger_runs_router.post("/ledger/next")
def take_the_next_goal(request: TokenRequest, body: Next) -> schemas.QueuedRun:
    return schemas.QueuedRun(run=jobs.start(request.actor, body.loop).pk)


@ledger_decisions_router.get("/ledger/table")
def export_the_table(request: TokenRequest) -> schemas.MarkdownTable:
    return schemas.MarkdownTable(markdown=files.export_table())


@ledger_decisions_router.post("/ledger/table")
def import_a_table(request: TokenRequest, body: Table) -> files.Imported:
    return files.import_table(request.actor, body.markdown.encode())


@ledger_router.get("/ledger/report")
def show_the_report(request: TokenRequest) -> schemas.LedgerReport:
    return schemas.LedgerReport.of(report.current())
