"""One table in a Markdown file. Markdown libraries drop surplus cells and cannot write, and this must lose nothing."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rulings.errors import Refused

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
PIPE = re.compile(r"(?<!\\)\|")
RULE = re.compile(r":?-+:?")
FENCE = re.compile(r" {0,3}(```|~~~)")
BREAK = r"(?i:<br ?/?>)"
ENTITY = r"&#([0-9]{1,5});"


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


def _is_ours(entity: re.Match[str]) -> bool:
    """Other entities, like all other markup, stay as they were typed."""
    return (char := chr(int(entity[1]))).isspace() or char in "&<"


def escape(text: str) -> str:
    text = re.sub(ENTITY, lambda found: f"&#38;{found[0][1:]}" if _is_ours(found) else found[0], text)
    text = re.sub(BREAK, lambda found: f"&#60;{found[0][1:]}", text).replace("\n", "<br>").replace("|", r"\|")
    return re.sub(r"\A\s|\s\Z|\r", lambda found: f"&#{ord(found[0])};", text)


def unescape(cell: str) -> str:
    text = re.sub(BREAK, "\n", cell.strip().replace(r"\|", "|"))
    return re.sub(ENTITY, lambda found: chr(int(found[1])) if _is_ours(found) else found[0], text)


def _cells(line: str) -> list[str]:
    cells = PIPE.split(line.strip())
    return [unescape(cell) for cell in cells[not cells[0] : None if cells[-1] else -1]]


def _is_rule(line: str) -> bool:
    return "|" in line and bool(cells := _cells(line)) and all(map(RULE.fullmatch, cells))


def _starts(lines: list[str]) -> Iterator[tuple[int, bool]]:
    """The first line of each table, and whether it is in a code block."""
    fenced = False
    for index, line in enumerate(lines[:-1]):
        fenced ^= bool(FENCE.match(line))
        if "|" in line and _is_rule(lines[index + 1]):
            yield index, fenced


def read(text: str, is_wanted: Callable[[list[str]], bool], wanted: str) -> Table:
    """The one table whose headings are wanted. One in a code block counts only if there is no other."""
    lines = LINE.findall(text)
    starts = dict(_starts(lines))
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
