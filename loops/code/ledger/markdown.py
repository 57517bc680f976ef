"""Importing and exporting the ledger as a table in a Markdown file.

Markdown libraries drop surplus cells and cannot write, and this must lose nothing, so it parses the table itself.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel

from loops.code.ledger import editing
from loops.code.ledger.board import Board
from loops.code.ledger.graph import BLOCKS, KINDS, REQUIRES, VERIFIES, Link
from loops.code.ledger.models import Layout, Node
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.people.access import log
from rulings.people.models import User

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
PIPE = re.compile(r"(?<!\\)\|")
RULE = re.compile(r":?-+:?")
FENCE = re.compile(r" {0,3}(```|~~~)")
BREAK = r"(?i:<br ?/?>)"
ENTITY = r"&#([0-9]{1,5});"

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
"""The meanings that a column can have, and the headings that say so, best first. Any other column is kept as it is."""
FIRST_LAYOUT = ["key", "kind", "title", STATE, BLOCKS, REQUIRES, VERIFIES, EVIDENCE]
SAYS_DONE = {"done", "closed", "complete", "completed", "passed", "[x]", "✅", "✓", "✔"}
SAYS_NOTHING = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "none", "n/a"}


@dataclass
class Table:
    headings: list[str]
    rules: list[str]
    rows: list[list[str]] = field(default_factory=list)
    before: str = ""
    after: str = ""
    newline: str = "\n"

    def line_of(self, row: int) -> int:
        return len(LINE.findall(self.before)) + 3 + row


def _is_our_entity(entity: re.Match[str]) -> bool:
    """Return whether `escape` writes this entity. Others, like all other markup, stay as they were typed."""
    return (char := chr(int(entity[1]))).isspace() or char in "&<"


def escape(text: str) -> str:
    text = re.sub(ENTITY, lambda found: f"&#38;{found[0][1:]}" if _is_our_entity(found) else found[0], text)
    text = re.sub(BREAK, lambda found: f"&#60;{found[0][1:]}", text).replace("\n", "<br>").replace("|", r"\|")
    return re.sub(r"\A\s|\s\Z|\r", lambda found: f"&#{ord(found[0])};", text)


def unescape(cell: str) -> str:
    text = re.sub(BREAK, "\n", cell.strip().replace(r"\|", "|"))
    return re.sub(ENTITY, lambda found: chr(int(found[1])) if _is_our_entity(found) else found[0], text)


def _cells(line: str) -> list[str]:
    cells = PIPE.split(line.strip())
    return [unescape(cell) for cell in cells[not cells[0] : None if cells[-1] else -1]]


def _is_rule(line: str) -> bool:
    return "|" in line and bool(cells := _cells(line)) and all(map(RULE.fullmatch, cells))


def _table_starts(lines: list[str]) -> Iterator[tuple[int, bool]]:
    """Yield the index of each table's first line, and whether it is in a code block."""
    fenced = False
    for index, line in enumerate(lines[:-1]):
        fenced ^= bool(FENCE.match(line))
        if "|" in line and _is_rule(lines[index + 1]):
            yield index, fenced


def read(text: str, is_wanted: Callable[[list[str]], bool], wanted: str) -> Table:
    """Return the one table whose headings are wanted. One in a code block counts only if there is no other."""
    lines = LINE.findall(text)
    starts = dict(_table_starts(lines))
    fitting = [index for index in starts if is_wanted(_cells(lines[index]))]
    found = [index for index in fitting if not starts[index]] or fitting
    if not found:
        raise Refused(
            f"There is no Markdown table with {wanted}.", "Under its headings it needs a line like |---|---|."
        )
    if len(found) > 1:
        raise Refused(f"Lines {found[0] + 1} and {found[1] + 1} both begin a table with {wanted}.", "Join them.")
    start, end = found[0], found[0] + 2
    headings, rules, rows = _cells(lines[start]), _cells(lines[start + 1]), []
    while end < len(lines) and PIPE.search(lines[end]):
        cells = _cells(lines[end])
        if any(cells[len(headings) :]):
            raise Refused(f"Line {end + 1} has more cells than there are headings.", "Write a pipe in a cell as \\|.")
        rows.append(_padded(cells, len(headings), ""))
        end += 1
    for index in range(end, min([each for each in starts if each >= end], default=len(lines))):
        if lines[index].lstrip().startswith("|") and len(_cells(lines[index])) > 1:
            raise Refused(f"Line {index + 1} looks like a row, but the table ends at line {end}.", "Close the gap.")
    newline = lines[start][len(lines[start].rstrip("\r\n")) :]
    before, after = "".join(lines[:start]), "".join(lines[end:])
    return Table(headings, _padded(rules, len(headings), "---"), rows, before, after, newline)


def _padded(cells: list[str], width: int, filler: str) -> list[str]:
    return [*cells, *[filler] * width][:width]


def write(table: Table) -> str:
    lines = (f"| {' | '.join(map(escape, cells))} |" for cells in [table.headings, table.rules, *table.rows])
    return table.before + "".join(line + table.newline for line in lines) + table.after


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


def _read_file(data: bytes) -> Table:
    if len(data) > LARGEST:
        raise Refused(f"The file is larger than {LARGEST // 10**6} MB.", "Leave out what is finished.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refused("The file is not UTF-8 text.", "Save it again as UTF-8.")
    table = read(text, lambda names: {"key", "title"} <= {*_meanings(names).values()}, "the columns ID and Title")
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
    fields = {name: text for name, text in cells.items() if name in editing.NodeFields.model_fields} | {"key": key}
    if kind := _bare(fields.pop("kind", "")).casefold():
        fields["kind"] = kind
    elif key not in board.rows and any(link.kind == VERIFIES for link in _links(key, cells)):
        fields["kind"] = Node.Kind.CHECK
    draft = editing.checked_fields(board, fields)
    there = board.rows[key].node if key in board.rows else Node(added_by=str(by))
    return Node(**{**{each.attname: getattr(there, each.attname) for each in Node._meta.fields}, **draft})


@transaction.atomic
def import_table(by: User, data: bytes) -> Imported:
    """Import all rows, or none. A row sets what its columns say, other entries stay, and no cell is evidence."""
    table = _read_file(data)
    board, meanings = editing.begin_change(by, "import a ledger", people_only=True), _meanings(table.headings)
    nodes: dict[str, Node] = {}
    links: list[Link] = []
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
        links += _links(key, cells)
        if key not in board.graph.done and SAYS_DONE & {_bare(cell).casefold() for cell in row}:
            claimed.append(key)

    columns = set(meanings.values())

    def is_covered(link: Link) -> bool:
        backwards = link.kind == BLOCKS and BLOCKED_BY in columns and link.target in nodes
        return backwards or (link.kind in columns and link.source in nodes)

    old, new = set(board.links), dict.fromkeys(links)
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
            getattr(node, name) != getattr(there, name) for name in [*editing.NodeFields.model_fields, "extra"]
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
    """Return the ledger in the layout of the last import, with a column more for whatever has none there."""
    board, first = Board(), [HEADINGS[meaning][0] for meaning in FIRST_LAYOUT]
    layout = Layout.objects.first() or Layout(headings=first, rules=["---"] * len(first), newline="\n")
    there = set(_meanings(layout.headings).values())
    ends = defaultdict(list)
    for source, kind, target in board.links:
        ends[source, kind].append(target)
        if kind == BLOCKS:
            ends[target, BLOCKED_BY].append(source)
    rows = [
        {name: getattr(row.node, name) for name in editing.NodeFields.model_fields}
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
    return write(Table(headings, rules, body, layout.before, layout.after, layout.newline))
