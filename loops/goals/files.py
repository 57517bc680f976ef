"""The ledger as a Markdown table, in and out."""

import re
from collections import Counter, defaultdict

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel

from loops.goals import editing, markdown
from loops.goals.board import Board
from loops.goals.graph import BLOCKS, KINDS, REQUIRES, VERIFIES, Link
from loops.goals.markdown import Table
from loops.goals.models import Layout, Node
from rulings.errors import Refused
from rulings.formats import count
from rulings.people.access import log
from rulings.people.models import User

LARGEST = 5_000_000  # Bytes.
MOST_COLUMNS = 50

BLOCKED_BY, STATE, EVIDENCE = "blocked by", "state", "evidence"
HEADINGS = {
    "key": ["ID", "Key", "#"],
    "kind": ["Kind"],
    "title": ["Title", "Goal", "Task", "Name"],
    BLOCKS: ["Blocks"],
    BLOCKED_BY: ["Blocked by"],
    REQUIRES: ["Requires", "Depends on"],
    VERIFIES: ["Verifies"],
    "loop": ["Loop"],
    "input": ["Input"],
    "expect": ["Expect"],
    "notes": ["Notes"],
    STATE: ["Computed state"],
    EVIDENCE: ["Evidence on record"],
}
"""What a column can mean, and the headings that say so, best first. Any other column is kept as it is."""
FIRST_LAYOUT = ["key", "kind", "title", STATE, BLOCKS, REQUIRES, VERIFIES, EVIDENCE]
SAYS_DONE = {"done", "closed", "complete", "completed", "passed", "[x]", "✅", "✓", "✔"}
SAYS_NOTHING = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "none", "n/a"}


class Imported(BaseModel, defer_build=True):
    added: int = 0
    changed: int = 0
    remarks: list[str] = []

    def __str__(self) -> str:
        return " ".join([f"Added {count(self.added, 'entry', 'entries')} and changed {self.changed}.", *self.remarks])


def _bare(text: str) -> str:
    return text.strip().strip("*`").strip()


def _meanings(headings: list[str]) -> dict[int, str]:
    folded = [re.sub(r"[\s_-]+", "", _bare(heading)).casefold() for heading in headings]
    found = {}
    for meaning, names in HEADINGS.items():
        if there := [name for each in names if (name := each.replace(" ", "").casefold()) in folded]:
            found[folded.index(there[0])] = meaning
    return found


def _read(data: bytes) -> Table:
    if len(data) > LARGEST:
        raise Refused(f"The file is larger than {LARGEST // 10**6} MB.", "Leave out what is finished.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused("The file is not UTF-8 text.", "Save it again as UTF-8.")
    table = markdown.read(
        text, lambda names: {"key", "title"} <= {*_meanings(names).values()}, "the columns ID and Title"
    )
    if len(table.rows) > editing.MOST_NODES or len(table.headings) > MOST_COLUMNS:
        raise Refused(f"A table may have {editing.MOST_NODES:,} rows and {MOST_COLUMNS} columns.", "Leave some out.")
    if twice := [heading for heading, times in Counter(table.headings).items() if times > 1]:
        raise Refused(f"Two columns are headed {twice[0]!r}.", "Rename one.")
    return table


def _links(key: str, cells: dict[str, str]) -> list[Link]:
    return [
        Link(other, BLOCKS, key) if meaning == BLOCKED_BY else Link(key, meaning, other)
        for meaning in [*KINDS, BLOCKED_BY]
        for other in map(_bare, re.split(r"[,;\n]", cells.get(meaning, "")))
        if other.casefold() not in SAYS_NOTHING
    ]


def _node(board: Board, by: User, key: str, cells: dict[str, str]) -> Node:
    fields = {name: text for name, text in cells.items() if name in editing.Draft.model_fields} | {"key": key}
    if kind := _bare(fields.pop("kind", "")).casefold():
        fields["kind"] = kind
    elif key not in board.rows and any(link.kind == VERIFIES for link in _links(key, cells)):
        fields["kind"] = Node.Kind.CHECK
    draft = editing.drafted(board, fields)
    there = board.rows[key].node if key in board.rows else Node(added_by=str(by))
    return Node(**{**{each.attname: getattr(there, each.attname) for each in Node._meta.fields}, **draft})


@transaction.atomic
def import_table(by: User, data: bytes) -> Imported:
    """All or nothing. A row sets what its columns say; entries that have no row stay. No cell is evidence."""
    table = _read(data)
    board, meanings = editing.turn(by, "import a ledger", people_only=True), _meanings(table.headings)
    nodes: dict[str, Node] = {}
    said: list[Link] = []
    claimed = []
    for index, row in enumerate(table.rows):
        if not any(row):
            continue
        cells = {meaning: row[column] for column, meaning in meanings.items()}
        key = _bare(cells["key"])
        try:
            if key in nodes:
                raise Refused(f"An earlier row has the id {key!r} too.", "Rename one.")
            node = nodes[key] = _node(board, by, key, cells)
        except Refused as refusal:
            raise Refused(f"Line {table.line_of(index)}: {refusal}", "Nothing was imported.") from None
        extra = {heading: row[column] for column, heading in enumerate(table.headings) if column not in meanings}
        node.extra = {heading: text for heading, text in (node.extra | extra).items() if text}
        said += _links(key, cells)
        if key not in board.graph.done and SAYS_DONE & {_bare(cell).casefold() for cell in row}:
            claimed.append(key)

    columns = set(meanings.values())

    def is_covered(link: Link) -> bool:
        backwards = link.kind == BLOCKS and BLOCKED_BY in columns and link.target in nodes
        return backwards or (link.kind in columns and link.source in nodes)

    old, new = set(board.links), dict.fromkeys(said)
    gone = [link for link in board.links if is_covered(link) and link not in new]
    kinds = {key: row.node.kind for key, row in board.rows.items()} | {key: node.kind for key, node in nodes.items()}
    editing.require_sound(board, kinds, old.difference(gone).union(new))

    result = _store(board, nodes)
    for link in gone:
        editing.delete_link(link)
    editing.store_links([link for link in new if link not in old])
    editing.require_nothing_closed(board)
    layout = {name: getattr(table, name) for name in ["before", "headings", "rules", "after", "newline"]}
    Layout.objects.update_or_create(pk=1, defaults=layout)
    if gone:
        result.remarks.append(f"Removed the edges that the table leaves out: {', '.join(map(str, gone))}.")
    if claimed:
        result.remarks.append(f"A cell is not evidence, so these stay open: {', '.join(claimed)}.")
    log(by, f"imported a table into the ledger. {result}")
    return result


def _store(board: Board, nodes: dict[str, Node]) -> Imported:
    result = Imported()
    others = [row.node for key, row in board.rows.items() if key not in nodes]
    for position, node in enumerate([*nodes.values(), *others], 1):
        there = board.rows[node.key].node if node.pk else None
        differs = there and any(
            getattr(node, name) != getattr(there, name) for name in [*editing.Draft.model_fields, "extra"]
        )
        if differs:
            node.touched_at = timezone.now()
            result.changed += 1
        result.added += not there
        if differs or node.position != position:
            node.position = position
            node.save()
    return result


def export_table() -> str:
    """In the layout of the last import, with a column more for anything that has none there."""
    board, first = Board(), [HEADINGS[meaning][0] for meaning in FIRST_LAYOUT]
    layout = Layout.objects.first() or Layout(headings=first, rules=["---"] * len(first), newline="\n")
    there = set(_meanings(layout.headings).values())
    ends = defaultdict(list)
    for source, kind, target in board.links:
        ends[source, kind].append(target)
        if kind == BLOCKS:
            ends[target, BLOCKED_BY].append(source)
    rows = [
        {name: getattr(row.node, name) for name in editing.Draft.model_fields}
        | {meaning: ", ".join(ends[key, meaning]) for meaning in [*KINDS, BLOCKED_BY]}
        | {STATE: row.state, EVIDENCE: str(row.evidence or "")}
        for key, row in board.rows.items()
    ]
    needed = {meaning for cells in rows for meaning, text in cells.items() if text} - {STATE, EVIDENCE, BLOCKED_BY}
    if BLOCKED_BY in there:
        needed.discard(BLOCKS)
    if all(row.node.is_goal or row.goal for row in board.rows.values()):  # `Verifies` tells which are checks.
        needed.discard("kind")
    headings = [*layout.headings, *(names[0] for meaning, names in HEADINGS.items() if meaning in needed - there)]
    headings = list(dict.fromkeys([*headings, *(name for row in board.rows.values() for name in row.node.extra)]))
    meanings = _meanings(headings)
    body = [
        [cells[meanings[at]] if at in meanings else row.node.extra.get(name, "") for at, name in enumerate(headings)]
        for cells, row in zip(rows, board.rows.values(), strict=True)
    ]
    rules = layout.rules + ["---"] * (len(headings) - len(layout.rules))
    return markdown.write(Table(headings, rules, body, layout.before, layout.after, layout.newline))
