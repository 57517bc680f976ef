"""The work ledger."""

from dataclasses import asdict

from django.http import Http404
from ninja import Field

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.shapes import ledger_report_json
from loops.goals import editing, files, graph, jobs, proving, report
from loops.goals.board import Board
from loops.goals.graph import Link
from rulings.errors import Refused, suggest
from rulings.people.models import Scope

work = routes("ledger", "Work ledger", Scope.LEDGER)
start = routes("ledger", "Work ledger", Scope.RUNS)
decide = routes("ledger", "Work ledger", Scope.DECIDE)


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


class Words(Body):
    words: str


class Table(Body):
    markdown: str


class Next(Body):
    loop: str = ""


@work.get("/ledger/entries")
def list_entries(request: TokenRequest, window: Paging, state: str = "") -> Page[Json]:
    found = [row for row in Board().rows.values() if state in ("", row.state)]
    return page(request, window, found, lambda row: row.as_json())


@work.post("/ledger/entries")
def add_a_goal_or_check(request: TokenRequest, body: NewEntry) -> Json:
    links = [Link(body.id, graph.BLOCKS, goal) for goal in body.blocks]
    links += [Link(body.id, graph.VERIFIES, body.verifies)] if body.verifies else []
    given = body.model_dump(exclude={"id", "blocks", "verifies"})
    node = editing.add(request.actor, body.id, links=links, kind="check" if body.verifies else "goal", **given)
    return show_an_entry(request, node.key)


@work.get("/ledger/entries/{key}")
def show_an_entry(request: TokenRequest, key: str) -> Json:
    if (row := Board().rows.get(key)) is None:
        raise Http404
    return row.as_json()


@decide.patch("/ledger/entries/{key}")
def edit_an_entry(request: TokenRequest, key: str, body: Changes) -> Json:
    editing.edit(request.actor, key, **body.model_dump(exclude_unset=True))
    return show_an_entry(request, key)


@decide.delete("/ledger/entries/{key}")
def remove_an_entry(request: TokenRequest, key: str) -> Json:
    editing.remove(request.actor, key)
    return {"removed": key}


@work.post("/ledger/link")
def add_an_edge(request: TokenRequest, body: Edge) -> Json:
    editing.link(request.actor, body.link())
    return show_an_entry(request, body.source)


@decide.post("/ledger/unlink")
def remove_an_edge(request: TokenRequest, body: Edge) -> Json:
    editing.unlink(request.actor, body.link())
    return show_an_entry(request, body.source)


@decide.post("/ledger/entries/{key}/attest")
def attest_a_check(request: TokenRequest, key: str, body: Words) -> Json:
    proving.attest(request.actor, key, body.words)
    row = Board()[key]
    return (row.goal or row).as_json()


@decide.post("/ledger/entries/{key}/withdraw")
def withdraw_evidence(request: TokenRequest, key: str) -> Json:
    proving.withdraw(request.actor, key)
    return show_an_entry(request, key)


@decide.post("/ledger/entries/{key}/retry")
def hand_a_goal_to_the_loops_again(request: TokenRequest, key: str) -> Json:
    jobs.retry(request.actor, key)
    return show_an_entry(request, key)


@start.post("/ledger/entries/{key}/check")
def run_a_check(request: TokenRequest, key: str) -> Json:
    return {"run": str(proving.start_check(request.actor, key).pk)}


@start.post("/ledger/next")
def take_the_next_goal(request: TokenRequest, body: Next) -> Json:
    return {"run": str(jobs.start(request.actor, body.loop).pk)}


@decide.get("/ledger/table")
def export_the_table(request: TokenRequest) -> Json:
    return {"markdown": files.export_table()}


@decide.post("/ledger/table")
def import_a_table(request: TokenRequest, body: Table) -> Json:
    return asdict(files.import_table(request.actor, body.markdown.encode()))


@work.get("/ledger/report")
def show_the_report(request: TokenRequest) -> Json:
    return ledger_report_json(report.current())
