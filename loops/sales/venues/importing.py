"""Imports past leads with their notes and verdicts from a table. The same file a second time adds nothing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby

from django.db import transaction
from django.utils import timezone

from loops.engine import store
from loops.engine.values import digest
from loops.sales.brain import writing
from loops.sales.brain.models import Record
from loops.sales.table_dates import Dates
from loops.sales.venues import managing
from rulings.base import progress
from rulings.base.database import advisory_lock, in_batches
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.base.specs import refusing_invalid
from rulings.base.tables import ImportReport, NotTaken, Row, Table
from rulings.base.text import one_line
from rulings.base.time import period_bounds
from rulings.feedback import taxonomy
from rulings.feedback.models import Note, Verdict, feedback_given
from rulings.people.access import log, require_person
from rulings.people.models import Role, User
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
MOST_NEW_VENUES = 200


@dataclass(frozen=True)
class ColumnMapping:
    """Says which column of a table holds what, and how to read its dates and stages."""

    columns: Mapping[str, int]
    dates: str = ""
    venue: str = ""
    """The venue of the rows that name none."""
    stages: Mapping[str, str] | None = None
    """The status that each of the file's own words means, or "" for none. Without this, they must be statuses."""


@dataclass(frozen=True, slots=True)
class PastLead:
    line: int
    key: str
    name: str
    venue: str
    """The venue as the file spells it."""
    at: datetime | None
    status: str
    note: str


@dataclass
class ImportPlan:
    """The rows of a table as they would be imported. Making one stores nothing."""

    table: Table
    mapping: ColumnMapping
    leads: list[PastLead]
    not_taken: list[NotTaken]


class LeadImportReport(ImportReport):
    new_leads: int
    new_notes: int
    new_verdicts: int
    new_venues: list[str]


def guess_status(stage: str) -> str:
    words = " ".join(re.findall(r"\w+", stage.casefold()))
    usual = next((status for status, stages in CRM_STAGES.items() if words in stages), "")
    return taxonomy.status_named(stage) or taxonomy.status_named(usual) or ""


def plan_import(table: Table, mapping: ColumnMapping) -> ImportPlan:
    for what in ["name"] if mapping.venue else ["name", "venue"]:
        if what not in mapping.columns:
            raise Refused(table.lacks(f"`{what}`"), "Rename one, or say which it is on the page Import leads.")
    return ImportPlan(table, mapping, *table.read_rows(_RowReader(table, mapping).read))


class _RowReader:
    def __init__(self, table: Table, mapping: ColumnMapping) -> None:
        self.mapping, self.now = mapping, timezone.now()
        self.dates = Dates(table, mapping.columns.get("date"), zone(), mapping.dates)
        self.labels = {what: table.labels(mapping.columns.get(what)) for what in ["key", "venue"]}
        self.status_named = cache(taxonomy.status_named)
        self.statuses = ", ".join(taxonomy.current().statuses)

    def read(self, row: Row) -> PastLead:
        cells = {what: row.get(self.mapping.columns.get(what)) for what in COLUMNS}
        cells |= {what: labels[row.line] for what, labels in self.labels.items()}
        name, venue = one_line(cells["name"]), cells["venue"] or self.mapping.venue
        for what, value in {"name": name, "venue": venue}.items():
            if not value:
                raise Refused(f"It has no {what}.", "Fill one in.")
        for what in ["name", "venue", "key"]:
            if SHEET_ERROR.fullmatch(cells[what]):
                raise Refused(f"Its {what} is the spreadsheet error {cells[what]}.", "Mend the formula.")
            if CONTROL.search(cells[what]):
                raise Refused(f"Its {what}, {cells[what][:60]!r}, has a control character in it.", "Remove that.")
        if ROUNDED.fullmatch(cells["key"]):
            raise Refused(f"A spreadsheet has rounded its key to {cells['key']}.", "Format that column as text.")
        if not (key := cells["key"] or writing.lead_key(name)):
            raise Refused(f"The name {name[:60]!r} has no letter or digit.", "Give the row a key.")
        with refusing_invalid():
            writing.new_lead(key, name, venue, self.now)
        if (at := self.dates.read(cells["date"])) and at > self.now:
            raise Refused(f"{cells['date']!r} is in the future.", "Correct it, or leave it empty for today.")
        note = row.verbatim(self.mapping.columns.get("note")) if cells["note"] else ""
        return PastLead(row.line, key, name, venue, at, self._status(cells["verdict"]), note)

    def _status(self, words: str) -> str:
        if not words:
            return ""
        status = self.status_named(words) if self.mapping.stages is None else self.mapping.stages.get(words)
        if status is None:
            raise Refused(f"{words[:60]!r} is not a status.", f"Leave it empty, or use one of: {self.statuses}.")
        return status


def venue_name(words: str) -> str:
    """Return a venue's name for some words: `trade-show` for `Trade show`. A digest stands for what it cannot spell."""
    decomposed = unicodedata.normalize("NFKD", words.casefold())
    letters = "".join(each for each in decomposed if not unicodedata.combining(each))
    whole = "-".join(re.findall(r"[^\W_]+", letters))
    name = "-".join(re.findall(r"[a-z0-9]+", letters))
    return name if 0 < len(name) <= 64 and name == whole else f"{name[:50] or 'venue'}-{digest(whole or letters)[:8]}"


def match_venues(plan: ImportPlan) -> tuple[dict[str, str], list[str]]:
    """Return the venue that each value in the file stands for, and those of the venues that do not exist yet."""
    existing = sorted(store.defined("venue").values_list("name", flat=True))
    alike = {venue_name(name): name for name in existing}
    names = {
        words: words if words in existing else alike.get(venue_name(words), venue_name(words))
        for words in {lead.venue for lead in plan.leads}
    }
    if len(new := sorted(set(names.values()) - set(existing))) > MOST_NEW_VENUES:
        cause = f"The file names {len(new):,} new venues, and the most is {MOST_NEW_VENUES}."
        raise Refused(cause, "Check that column.")
    return names, new


def import_table(by: User, table: Table, dates: str = "") -> LeadImportReport:
    """Import a table that has our own headings, so that nobody has to map its columns."""
    return store_plan(by, plan_import(table, ColumnMapping(table.columns(COLUMNS), dates)))


@transaction.atomic
def store_plan(by: User, plan: ImportPlan) -> LeadImportReport:
    require_person(by, Role.OPERATOR, "import leads")
    advisory_lock("brain")
    progress.report("storing leads")
    now, (venue_names, new_venues) = timezone.now(), match_venues(plan)
    for name in new_venues:
        managing.ensure_inbox(by, name)
    first = {lead.key: lead for lead in reversed(plan.leads)}
    known: set[str] = set()
    for keys in in_batches(first):
        known.update(Record.objects.filter(kind="lead", key__in=keys).values_list("key", flat=True))
    notes, new_notes = _add_notes(by, plan.leads, now)
    new_verdicts = _add_verdicts(by, plan.leads, notes, now)

    # Last, so that each lead is ranked once, with its verdict.
    new_leads = [lead for key, lead in first.items() if key not in known]
    records = [
        record
        for lead in new_leads
        for record in writing.new_lead(lead.key, lead.name, venue_names[lead.venue], lead.at or now, imported=True)
    ]
    writing.write(records, by=by.username, replace=False)
    feedback_given.send(Verdict, about=list({_about(lead) for lead in new_verdicts if lead.key in known}))

    taken = len({lead.line for lead in [*new_leads, *new_notes, *new_verdicts]})
    if taken:
        log(by, f"imported {count(taken, 'row')} of past leads")
    return LeadImportReport(
        **dict(plan.table.report(plan.mapping.columns.values(), taken, plan.not_taken)),
        new_leads=len(new_leads),
        new_notes=len(new_notes),
        new_verdicts=len(new_verdicts),
        new_venues=new_venues,
    )


def _about(lead: PastLead) -> str:
    return f"lead:{lead.key}"


def _subjects(leads: Iterable[PastLead]) -> Iterable[list[str]]:
    return in_batches({_about(lead) for lead in leads})


def _add_notes(by: User, leads: list[PastLead], now: datetime) -> tuple[dict[int, Note], list[PastLead]]:
    """Return the note of each line, and the rows whose note is new. The same words on another date are a new note."""
    leads = [lead for lead in leads if lead.note]
    stored: dict[tuple[str, str, datetime | None], Note] = {}
    for subjects in _subjects(leads):
        for note in Note.objects.filter(about__in=subjects, imported=True):
            stored[note.about, note.text, note.at] = stored[note.about, note.text, None] = note
    of_line, new = {}, []
    for lead in leads:
        if (identity := (_about(lead), lead.note, lead.at)) not in stored:
            note = Note(about=_about(lead), text=lead.note, author=by.username, at=lead.at or now, imported=True)
            stored[identity] = stored[note.about, note.text, None] = note
            new.append(lead)
        of_line[lead.line] = stored[identity]
    Note.objects.bulk_create([of_line[lead.line] for lead in new], batch_size=2000)
    return of_line, new


def _add_verdicts(by: User, leads: list[PastLead], notes: dict[int, Note], now: datetime) -> list[PastLead]:
    """Store the verdicts that are new, and return their rows.

    A row is compared with what was imported for its lead on its date or, if it has no date, on any date.
    """
    leads = [lead for lead in leads if lead.status]
    local = zone()
    history: dict[tuple[str, datetime | None], list[str]] = defaultdict(list)
    for subjects in _subjects(leads):
        imported = Verdict.objects.filter(about__in=subjects, how=Verdict.How.IMPORTED)
        for about, at, status in imported.values_list("about", "at", "status"):
            for when in {at, period_bounds("day", at, local)[0], None}:
                history[about, when].append(status)
    in_file: dict[tuple[str, datetime | None], list[PastLead]] = defaultdict(list)
    for lead in leads:
        in_file[_about(lead), lead.at].append(lead)
    new = [lead for when, rows in in_file.items() for lead in _new_changes(history[when], rows)]
    how = {"how": Verdict.How.IMPORTED, "by": by.username}
    # As of midnight, a verdict dated today would come before all that happened earlier today, such as a calibration.
    today = None, period_bounds("day", now, local)[0]
    dated = ((row, now if row.at in today else row.at or now) for row in new)
    Verdict.objects.bulk_create(
        (Verdict(about=_about(row), status=row.status, at=at, note=notes.get(row.line), **how) for row, at in dated),
        batch_size=2000,
    )
    return new


def _new_changes(history: list[str], rows: list[PastLead]) -> list[PastLead]:
    """Return the changes of status in the rows, less those with which the history already ends."""
    changes = [next(run) for _, run in groupby(rows, lambda row: row.status)]
    before, after = [status for status, _ in groupby(history)], [row.status for row in changes]
    overlaps = (size for size in range(min(len(before), len(after)), 0, -1) if before[-size:] == after[:size])
    return changes[next(overlaps, 0) :]
