"""Storing past leads with their notes and verdicts, so that the same file a second time adds nothing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import groupby

from django.db import transaction
from django.utils import timezone

from loops.brain import writing
from loops.brain.models import Record
from loops.brain.reading import in_batches
from loops.engine.definitions import store
from loops.engine.values import digest
from loops.hunting import lead_files, venues
from loops.hunting.lead_files import PastLead, Plan
from rulings import progress
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.feedback.models import Note, Verdict, people_spoke
from rulings.formats import count
from rulings.people.access import log, require_person
from rulings.people.models import Role, User
from rulings.periods import bounds
from rulings.tables import ImportReport, Table
from rulings.workspace.models import zone

MOST_NEW_VENUES = 200


class LeadImportReport(ImportReport):
    new_leads: int
    new_notes: int
    new_verdicts: int
    new_venues: list[str]


def venue_name(words: str) -> str:
    """`Trade show` is `trade-show`. What a name cannot spell is told apart by a digest."""
    letters = "".join(
        each for each in unicodedata.normalize("NFKD", words.casefold()) if not unicodedata.combining(each)
    )
    whole = "-".join(re.findall(r"[^\W_]+", letters))
    name = "-".join(re.findall(r"[a-z0-9]+", letters))
    return name if 0 < len(name) <= 64 and name == whole else f"{name[:50] or 'venue'}-{digest(whole or letters)[:8]}"


def venues_of(plan: Plan) -> tuple[dict[str, str], list[str]]:
    """The venue that each value in the file stands for, and which of them do not exist yet."""
    existing = sorted(store.defined("venue").values_list("name", flat=True))
    alike = {venue_name(name): name for name in existing}
    names = {
        words: words if words in existing else alike.get(venue_name(words), venue_name(words))
        for words in {lead.venue for lead in plan.leads}
    }
    if len(new := sorted(set(names.values()) - set(existing))) > MOST_NEW_VENUES:
        raise Refused(
            f"The file names {len(new):,} new venues, and the most is {MOST_NEW_VENUES}.", "Check that column."
        )
    return names, new


def take_table(by: User, table: Table, dates: str = "") -> LeadImportReport:
    """Import a table that has our own headings, so that nobody has to map its columns."""
    return take(by, lead_files.plan(table, lead_files.Layout(table.columns(lead_files.COLUMNS), dates)))


@transaction.atomic
def take(by: User, plan: Plan) -> LeadImportReport:
    require_person(by, Role.OPERATOR, "import leads")
    take_turns("brain")
    progress.tell("storing leads")
    now, (venue_names, new_venues) = timezone.now(), venues_of(plan)
    for name in new_venues:
        venues.ensure_inbox(by, name)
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
    people_spoke.send(Verdict, about=list({_about(lead) for lead in new_verdicts if lead.key in known}))

    taken = len({lead.line for lead in [*new_leads, *new_notes, *new_verdicts]})
    if taken:
        log(by, f"imported {count(taken, 'row')} of past leads")
    return LeadImportReport(
        **dict(plan.table.report(plan.layout.columns.values(), taken, plan.not_taken)),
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
    """The note of each line, and the rows whose note is new. The same words on another date are another note."""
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
    """Rows are compared with what was imported for their lead on their date or, if they have none, on any date."""
    leads = [lead for lead in leads if lead.status]
    local = zone()
    history: dict[tuple[str, datetime | None], list[str]] = defaultdict(list)
    for subjects in _subjects(leads):
        imported = Verdict.objects.filter(about__in=subjects, how=Verdict.How.IMPORTED)
        for about, at, status in imported.values_list("about", "at", "status"):
            for when in {at, bounds("day", at, local)[0], None}:
                history[about, when].append(status)
    told: dict[tuple[str, datetime | None], list[PastLead]] = defaultdict(list)
    for lead in leads:
        told[_about(lead), lead.at].append(lead)
    new = [lead for when, rows in told.items() for lead in _beyond(history[when], rows)]
    how = {"how": Verdict.How.IMPORTED, "by": by.username}
    # As of midnight, a verdict dated today would come before all that happened earlier today, such as a calibration.
    today = None, bounds("day", now, local)[0]
    dated = ((row, now if row.at in today else row.at or now) for row in new)
    Verdict.objects.bulk_create(
        (Verdict(about=_about(row), status=row.status, at=at, note=notes.get(row.line), **how) for row, at in dated),
        batch_size=2000,
    )
    return new


def _beyond(history: list[str], rows: list[PastLead]) -> list[PastLead]:
    """The changes of status in the rows, less those with which the history already ends."""
    changes = [next(run) for _, run in groupby(rows, lambda row: row.status)]
    before, after = [status for status, _ in groupby(history)], [row.status for row in changes]
    overlaps = (size for size in range(min(len(before), len(after)), 0, -1) if before[-size:] == after[:size])
    return changes[next(overlaps, 0) :]
