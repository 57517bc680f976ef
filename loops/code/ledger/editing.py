"""Changing goals, checks, edges and evidence. A run may add to what has to be done; only a person may take from it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Self

from django.db import transaction
from django.db.models import Max
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError, model_validator

from loops.code.ledger import graph
from loops.code.ledger.board import Board, Row
from loops.code.ledger.graph import BLOCKS, REQUIRES, VERIFIES, Link
from loops.code.ledger.models import Edge, Evidence, Node
from loops.engine import values
from loops.engine.checks import Expect
from loops.engine.models import Run
from rulings.base.database import advisory_lock
from rulings.base.errors import BadValue, NotAllowed, Refused, suggest
from rulings.base.specs import in_one_line, refusing_invalid
from rulings.base.text import UNSTORABLE, storable
from rulings.people.access import log, require, require_person
from rulings.people.models import Role, User

MOST_NODES, MOST_EDGES, LONGEST_TEXT = 2000, 10_000, 20_000
GOAL, CHECK = Node.Kind.GOAL, Node.Kind.CHECK
ENDS = {BLOCKS: ([GOAL], [GOAL]), REQUIRES: ([GOAL], [GOAL, CHECK]), VERIFIES: ([CHECK], [GOAL])}

Actor = User | Run
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]


class NodeFields(BaseModel, extra="forbid"):
    key: str = Field(max_length=64)
    kind: Node.Kind = GOAL
    title: str = Field(max_length=500)
    notes: Text = ""
    loop: str = Field("", max_length=64)
    input: Text = ""
    expect: Text = ""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.key or not all(char.isalnum() or char in "-_.#" for char in self.key) or not self.key.strip("-"):
            raise BadValue(f"{self.key!r} cannot be an id.", fix="Use letters, digits and - _ . #, as in parity-proof.")
        if not self.title.strip():
            raise BadValue("It has no title.", fix="Say in a few words what it is.")
        if any(UNSTORABLE.search(text) for _, text in self):
            raise BadValue("It holds a NUL or half a surrogate pair.", fix="Remove that.")
        if self.input:
            try:
                values.parse(self.input)
            except ValueError as error:
                raise BadValue.wrapping(error, "Its input is not JSON.") from None
        if self.kind == GOAL and self.expect:
            raise BadValue("Only a check has an 'expect'.", fix="Put it on a check that verifies this goal.")
        if self.kind == CHECK and bool(self.loop) != bool(self.expect):
            raise ValueError("A check that code confirms needs a loop and an 'expect', such as output.exit_code == 0.")
        if self.expect:
            try:
                Expect(expect=self.expect)
            except ValidationError as error:
                raise ValueError(in_one_line(error)) from None
        return self


def begin_change(by: Actor, to: str, *, people_only: bool = False) -> Board:
    """Check the role, lock the ledger and return it. Every write begins here, inside its transaction.

    The lock is what keeps two writers from each adding half of a cycle.
    """
    if isinstance(by, User):
        (require_person if people_only else require)(by, Role.OPERATOR, to)
    elif people_only or not by.is_real:
        raise NotAllowed(f"This run may not {to}.", "Ask a person to.")
    advisory_lock("work ledger")
    return Board()


def note_change(by: Actor, did: str, node: Node) -> None:
    """Touch the node, and log a person's change. What a run did is in its journal."""
    Node.objects.filter(pk=node.pk).update(touched_at=timezone.now())
    if isinstance(by, User):
        log(by, did, node.subject)


def checked_fields(board: Board, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return all of a node's fields with these changes applied, or refuse them."""
    row = board.rows.get(fields["key"])
    old = {name: getattr(row.node, name) for name in NodeFields.model_fields} if row else {}
    with refusing_invalid():
        new = NodeFields.model_validate({**old, **fields}).model_dump()
    if row and new["kind"] != old["kind"]:
        raise Refused(f"{row.node} is a {old['kind']}, and cannot become a {new['kind']}.", "Use another id.")
    if row and row.state == "done" and {**new, "notes": ""} != {**old, "notes": ""}:
        raise Refused(f"{row.node} is done, and its evidence is for what it says now.", "Withdraw that evidence first.")
    return new


def require_sound(board: Board, kinds: Mapping[str, str], links: Collection[Link]) -> None:
    """Refuse a ledger with these nodes and links, unless `board` may become it."""
    if len(kinds) > MOST_NODES or len(links) > MOST_EDGES:
        raise Refused(f"The ledger holds {MOST_NODES:,} entries and {MOST_EDGES:,} edges.", "Remove finished work.")
    for link in sorted(set(links) - set(board.links)):
        if link.kind not in ENDS:
            raise Refused(f"There is no edge {link.kind!r}.", f"Choose from: {', '.join(ENDS)}.")
        for key, allowed in zip((link.source, link.target), ENDS[link.kind], strict=True):
            if key not in kinds:
                raise Refused(f"'{link}' names {key!r}, which is not in the ledger.", suggest(key, kinds))
            if kinds[key] not in allowed:
                how = "A goal blocks a goal, a goal requires a goal or a check, and a check verifies a goal."
                raise Refused(f"'{link}' cannot be, since {key} is a {kinds[key]}.", how)
        for key in (link.source, link.target) if link.kind == VERIFIES else link.order[1:]:
            if key in board.graph.done:
                raise Refused(f"'{link}' comes too late, since {key} is done.", "Withdraw its evidence first.")
    for check, goals in Counter(link.source for link in links if link.kind == VERIFIES).items():
        if goals > 1:
            raise Refused(f"{check} would verify {goals} goals.", "Give each goal a check of its own.")
    if cycle := graph.cycle(links):
        raise Refused(
            f"That makes a cycle, in which nothing could start: {', '.join(map(str, cycle))}.", "Leave one out."
        )


@transaction.atomic
def add(
    by: Actor,
    key: str,
    title: str,
    *,
    blocks: Iterable[str] = (),
    verifies: str = "",
    done_when: str = "",
    **fields: str,
) -> Node:
    """Add a goal, or a check of the goal that it `verifies`. `done_when` adds a check for a person to attest."""
    board = begin_change(by, "add to the ledger")
    if key in board.rows:
        raise Refused(f"The ledger already has {key!r}: {board[key].node.title}", "Choose another id.")
    if fields.get("loop") and (isinstance(by, Run) or by.is_machine):
        raise NotAllowed("Only a person chooses the loop that works on a goal or confirms a check.")
    draft = checked_fields(board, {"key": key, "title": title, "kind": CHECK if verifies else GOAL, **fields})
    links = [Link(key, BLOCKS, goal) for goal in dict.fromkeys(blocks)]
    links += [Link(key, VERIFIES, verifies)] if verifies else []
    kinds = {name: row.node.kind for name, row in board.rows.items()} | {key: draft["kind"]}
    require_sound(board, kinds, [*board.links, *links])
    position = (Node.objects.aggregate(last=Max("position"))["last"] or 0) + 1
    node = Node.objects.create(**draft, position=position, added_by=str(by))
    store_links(links)
    note_change(by, f"added the {node.kind} {key} to the ledger", node)
    if done_when:
        add(by, f"{key[:58]}.check", done_when, verifies=key)
    return node


def store_links(links: Collection[Link]) -> None:
    ids = dict(Node.objects.values_list("key", "pk"))
    Edge.objects.bulk_create(Edge(source_id=ids[source], kind=kind, target_id=ids[to]) for source, kind, to in links)


def delete_link(link: Link) -> None:
    Edge.objects.filter(source__key=link.source, kind=link.kind, target__key=link.target).delete()


@transaction.atomic
def edit(by: Actor, key: str, **fields: str) -> None:
    board = begin_change(by, "edit the ledger", people_only=True)
    node = board[key].node
    Node.objects.filter(pk=node.pk).update(**checked_fields(board, {**fields, "key": key}))
    note_change(by, f"edited the {node.kind} {key}", node)


@transaction.atomic
def note(by: Actor, key: str, text: str) -> None:
    board = begin_change(by, "write in the ledger")
    node = board[key].node
    if (line := f"{by}: {text.strip()}") not in node.notes:  # A repeated call adds nothing.
        fields = checked_fields(board, {"key": key, "notes": f"{node.notes}\n{line}".strip()})
        Node.objects.filter(pk=node.pk).update(**fields)
        note_change(by, f"wrote a note on {key}", node)


@transaction.atomic
def link(by: Actor, new: Link) -> None:
    board = begin_change(by, f"say what {new.kind} a goal", people_only=new.kind == VERIFIES)
    if new not in board.links:
        require_sound(board, {key: row.node.kind for key, row in board.rows.items()}, [*board.links, new])
        store_links([new])
        note_change(by, f"recorded that {new}", board[new.source].node)


@transaction.atomic
def unlink(by: Actor, old: Link) -> None:
    board = begin_change(by, "remove an edge", people_only=True)
    if old not in board.links:
        raise Refused(f"The ledger does not say that {old}.", f"The page of {old.source} lists its edges.")
    delete_link(old)
    require_nothing_closed(board)
    note_change(by, f"removed the edge '{old}'", board[old.source].node)


@transaction.atomic
def remove(by: Actor, key: str) -> None:
    board = begin_change(by, "remove from the ledger", people_only=True)
    row = board[key]
    if job := (row.goal or row).job:
        raise Refused(f"Run {job.root_id} is working on {job.goal}.", "Stop it first.")
    if row.evidence:
        raise Refused(f"{key} has passed, and other entries may rest on that.", "Withdraw its evidence first.")
    note_change(by, f"removed the {row.node.kind} {key} from the ledger", row.node)
    spent = [check.node.pk for check in row.checks if not board.graph.holds_up[check.node.key]]
    Node.objects.filter(pk__in=[row.node.pk, *spent]).delete()
    require_nothing_closed(board)


def require_nothing_closed(before: Board) -> None:
    if closed := sorted(Board().graph.done - before.graph.done):
        raise Refused(
            f"That would close {closed[0]} with no new evidence.",
            "Attest what is still open, or first withdraw the evidence that it already has.",
        )


@transaction.atomic
def retry(by: Actor, key: str) -> None:
    goal = begin_change(by, "hand a goal to the loops again", people_only=True)[key].node
    if not goal.handed_back:
        raise Refused(f"{key} is not waiting for a person, so there is nothing to hand back.")
    Node.objects.filter(pk=goal.pk).update(tries=0, handed_back="")
    note_change(by, f"handed {key} to the loops again", goal)


def open_check(board: Board, key: str, *, by_code: bool) -> Row:
    """Return a check's row, or refuse if it cannot now be passed in this way: by code, or by a person."""
    row = board[key]
    if row.node.is_goal:
        checks = ", ".join(check.node.key for check in row.open_checks) or "none is open"
        raise Refused(f"{key} is a goal, which closes when its checks pass.", f"Name one of those ({checks}).")
    if row.evidence:
        raise Refused(f"{key} has already passed. {row.evidence}")
    if row.blockers:
        raise Refused(f"It is too early for {key}. {row.why}", "Finish that first.")
    if by_code and not row.node.loop:
        raise Refused(f"{key} has no loop to confirm it, so a person must attest it.")
    if row.node.loop and not by_code:
        raise Refused(f"The loop {row.node.loop} confirms {key}, and a person's word does not.", "Run the check.")
    return row


@transaction.atomic
def attest(by: Actor, key: str, words: str) -> Evidence:
    row = open_check(begin_change(by, "attest a check", people_only=True), key, by_code=False)
    if not 0 < len(words.strip()) <= LONGEST_TEXT:
        raise Refused(f"Say what you saw, in up to {LONGEST_TEXT:,} characters.", "That is the evidence.")
    note_change(by, f"attested {key}", row.node)
    return file_evidence(row, passed=True, attested_by=str(by), words=storable(words.strip()))


@transaction.atomic
def withdraw(by: Actor, key: str) -> None:
    """Withdraw a check's evidence. Its goal opens again, and so do those that rested on it."""
    row = begin_change(by, "withdraw evidence", people_only=True)[key]
    if not row.evidence:
        raise Refused(f"{key} is not a check that has passed, so there is nothing to withdraw.")
    Evidence.objects.filter(pk=row.evidence.pk).update(withdrawn_by=str(by))
    note_change(by, f"withdrew the evidence for {key}", row.node)


def file_evidence(check: Row, **fields: object) -> Evidence:
    evidence = Evidence.objects.create(node=check.node, **fields)
    if evidence.passed and check.goal and check.goal.open_checks == [check]:
        Node.objects.filter(pk=check.goal.node.pk).update(tries=0, handed_back="")
    return evidence
