"""The whole ledger as it stands, read in four queries."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, Self, get_args

from pydantic import BaseModel, Field

from loops.code.ledger.graph import Graph, Link
from loops.code.ledger.models import Edge, Evidence, Job, Node
from rulings.base.errors import Refused, suggest

State = Literal["ready", "working", "waiting", "blocked", "done"]
STATES = get_args(State)


class Board:
    def __init__(self) -> None:
        # Nodes come last: a reader holds no lock, and must not meet an edge to one that it has not seen.
        links = [Link(*edge) for edge in Edge.objects.values_list("source__key", "kind", "target__key")]
        valid = Evidence.objects.filter(passed=True, withdrawn_by="").select_related("node")
        self.evidence = {each.node.key: each for each in valid}
        self.jobs = {job.goal_id: job for job in Job.objects.holding()}
        self.rows = {node.key: Row(self, node) for node in Node.objects.all()}
        self.links = [link for link in links if link.source in self.rows and link.target in self.rows]

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.links, self.evidence)

    def __getitem__(self, key: str) -> "Row":
        if key not in self.rows:
            raise Refused(f"The ledger has no entry {key[:80]!r}.", suggest(key[:80], self.rows))
        return self.rows[key]

    @property
    def goals(self) -> list["Row"]:
        return [row for row in self.rows.values() if row.node.is_goal]

    def in_state(self, state: str | None) -> list["Row"]:
        """Return the goals and checks in this state, or all of them if it is blank."""
        return [row for row in self.rows.values() if not state or row.state == state]

    def ways_back(self) -> list["Row"]:
        """Return the detours that have ended, latest first, while the goal that each held up is still open."""
        ended = (row for row in self.goals if row.state == "done" and row.way_back)
        latest = sorted(ended, key=lambda row: row.last_moved)
        return list({row.way_back[0].node.key: row for row in latest}.values())[::-1]


@dataclass(frozen=True, eq=False)
class Row:
    """A goal or a check, with all that the rest of the board says of it."""

    board: Board
    node: Node

    def _rows(self, keys: list[str]) -> list["Row"]:
        return [self.board.rows[key] for key in keys]

    @property
    def state(self) -> State:
        if self.node.key in self.board.graph.done:
            return "done"
        if self.job:
            return "working"
        if not self.board.graph.is_ready(self.node.key):
            return "blocked"
        return "waiting" if self.node.handed_back else "ready"

    @property
    def job(self) -> Job | None:
        return self.board.jobs.get(self.node.pk)

    @property
    def evidence(self) -> Evidence | None:
        return self.board.evidence.get(self.node.key)

    @property
    def blockers(self) -> list["Row"]:
        return self._rows(self.board.graph.blockers(self.node.key))

    @property
    def checks(self) -> list["Row"]:
        return self._rows(self.board.graph.checks[self.node.key])

    @property
    def open_checks(self) -> list["Row"]:
        return [check for check in self.checks if not check.evidence]

    @property
    def goal(self) -> "Row | None":
        """The goal that this check verifies."""
        return self.board.rows.get(self.board.graph.goal_of.get(self.node.key, ""))

    @cached_property
    def way_back(self) -> list["Row"]:
        return self._rows(self.board.graph.way_back(self.node.key))

    @property
    def links(self) -> list[Link]:
        return [link for link in self.board.links if self.node.key in (link.source, link.target)]

    @property
    def last_moved(self) -> datetime:
        """When it or what it waits for last changed, so that a goal that has just come free is not idle."""
        needs = self._rows(self.board.graph.needs[self.node.key])
        near = [self, *self.checks, *needs, *(check for need in needs for check in need.checks)]
        return max([self.node.touched_at, *(row.evidence.at for row in near if row.evidence)])

    @property
    def why(self) -> str:
        match self.state:
            case "done":
                return " ".join(str(row.evidence) for row in [self, *self.checks] if row.evidence)
            case "working" if self.job:
                return f"Run {self.job.run_id or self.job.root_id} is working on it."
            case "blocked":
                return f"Blocked by {', '.join(row.node.title for row in self.blockers)}."
            case "waiting":
                return self.node.handed_back
        if not self.node.is_goal:
            return f"The loop {self.node.loop} confirms it." if self.node.loop else "A person attests it."
        if not self.checks:
            return "No check verifies it yet, so nothing can close it."
        return f"Done when: {'; '.join(row.node.title for row in self.open_checks)}"


class LedgerEntry(BaseModel, defer_build=True):
    """A goal or a check as agents, the API and commands give it."""

    key: str
    kind: str = Field(description="`goal` or `check`.")
    title: str
    notes: str
    loop: str = Field(description="Works on the goal, or gathers the check's evidence. Empty if a person does.")
    extra: dict[str, str] = Field(description="The cells of an imported table's other columns, by heading.")
    state: State
    why: str = Field(description="Why it is in that state.")
    blocked_by: list[str]
    checks: list[str]
    way_back: list[str] = Field(description="The goals to return to once it is done, nearest first.")

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(
            **{name: getattr(row.node, name) for name in ["key", "kind", "title", "notes", "loop", "extra"]},
            state=row.state,
            why=row.why,
            blocked_by=[each.node.key for each in row.blockers],
            checks=[each.node.key for each in row.checks],
            way_back=[each.node.key for each in row.way_back],
        )
