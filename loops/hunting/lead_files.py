"""Reading a table of past leads and what became of them. Nothing here stores anything."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from django.utils import timezone

from loops.brain import writing
from rulings.errors import Refused
from rulings.feedback import taxonomy
from rulings.specs import refusing_invalid
from rulings.table_dates import Dates
from rulings.tables import NotTaken, Row, Table
from rulings.workspace.models import zone

COLUMNS = {what: [what] for what in ["name", "venue", "key", "date", "verdict", "note"]}
CRM_COLUMNS = {
    "name": ["company name", "company", "account name", "organization", "associated company", "name", "deal name"],
    "venue": ["venue", "lead source", "source", "original source", "original traffic source", "channel"],
    "key": ["key"],  # A CRM's ids are of deals, and would keep a company apart from its signals.
    "date": ["date", "close date", "closed at", "last activity date", "create date", "created date", "created at"],
    "verdict": ["verdict", "stage", "deal stage", "lead status", "status", "outcome"],
    "note": ["note", "notes", "description", "comments", "comment", "closed lost reason", "lost reason"],
}
CRM_STAGES = {
    "closed-won": ["won", "customer", "signed"],
    "closed-lost": ["lost"],
    "in-conversation": ["negotiation", "negotiation review", "proposal", "proposal price quote", "contract sent"],
    "bad-fit": ["unqualified", "disqualified"],
    "not-in-market": ["bad timing", "nurture"],
}
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, int]
    dates: str = ""
    venue: str = ""
    """For the rows that name none."""
    stages: Mapping[str, str] | None = None
    """The status that each of the file's own words means, or "" for none. Without this, they must be statuses."""


@dataclass(frozen=True, slots=True)
class PastLead:
    line: int
    key: str
    name: str
    venue: str
    """As the file has it."""
    at: datetime | None
    status: str
    note: str


@dataclass
class Plan:
    table: Table
    layout: Layout
    leads: list[PastLead]
    not_taken: list[NotTaken]


def guess_status(stage: str) -> str:
    words = " ".join(re.findall(r"\w+", stage.casefold()))
    usual = next((status for status, stages in CRM_STAGES.items() if words in stages), "")
    return taxonomy.status_named(stage) or taxonomy.status_named(usual) or ""


def plan(table: Table, layout: Layout) -> Plan:
    for what in ["name"] if layout.venue else ["name", "venue"]:
        if what not in layout.columns:
            raise Refused(table.lacks(f"`{what}`"), "Rename one, or say which it is on the page Import leads.")
    return Plan(table, layout, *table.read_rows(_Reader(table, layout).read))


class _Reader:
    def __init__(self, table: Table, layout: Layout) -> None:
        self.layout, self.now = layout, timezone.now()
        self.dates = Dates(table, layout.columns.get("date"), zone(), layout.dates)
        self.labels = {what: table.labels(layout.columns.get(what)) for what in ["key", "venue"]}
        self.status_named = cache(taxonomy.status_named)
        self.statuses = ", ".join(taxonomy.current().statuses)

    def read(self, row: Row) -> PastLead:
        said = {what: row.get(self.layout.columns.get(what)) for what in COLUMNS}
        said |= {what: labels[row.line] for what, labels in self.labels.items()}
        name, venue = " ".join(said["name"].split()), said["venue"] or self.layout.venue
        for what, value in {"name": name, "venue": venue}.items():
            if not value:
                raise Refused(f"It has no {what}.", "Fill one in.")
        for what in ["name", "venue", "key"]:
            if SHEET_ERROR.fullmatch(said[what]):
                raise Refused(f"Its {what} is the spreadsheet error {said[what]}.", "Mend the formula.")
            if CONTROL.search(said[what]):
                raise Refused(f"Its {what}, {said[what][:60]!r}, has a control character in it.", "Remove that.")
        if ROUNDED.fullmatch(said["key"]):
            raise Refused(f"A spreadsheet has rounded its key to {said['key']}.", "Format that column as text.")
        if not (key := said["key"] or writing.lead_key(name)):
            raise Refused(f"The name {name[:60]!r} has no letter or digit.", "Give the row a key.")
        with refusing_invalid():
            writing.new_lead(key, name, venue, self.now)
        if (at := self.dates.read(said["date"])) and at > self.now:
            raise Refused(f"{said['date']!r} is in the future.", "Correct it, or leave it empty for today.")
        note = row.verbatim(self.layout.columns.get("note")) if said["note"] else ""
        return PastLead(row.line, key, name, venue, at, self._status(said["verdict"]), note)

    def _status(self, words: str) -> str:
        if not words:
            return ""
        status = self.status_named(words) if self.layout.stages is None else self.layout.stages.get(words)
        if status is None:
            raise Refused(f"{words[:60]!r} is not a status.", f"Leave it empty, or use one of: {self.statuses}.")
        return status
