"""Feeding the Analyst's detectors from the database, filing their proposals, and showing the evidence cited."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import TypeVar
from urllib.parse import quote

from django.db import transaction
from django.utils.text import Truncator

from loops.sales.brain.models import Ranking
from loops.sales.brain.reading import Brain
from loops.sales.calibration import control, detectors
from loops.sales.calibration.control import split_verdict_key
from loops.sales.calibration.cycle import VerdictSnapshot
from loops.sales.calibration.detectors import AnsweredReading, ExcludedWin, UnfitNote
from loops.sales.calibration.models import Calibration
from loops.sales.calibration.sunday_note import TroubledVenue
from loops.sales.notes import answers
from loops.sales.venues.health import WRONG_LEADS
from loops.sales.venues.models import Venue
from rulings.base.database import in_batches
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.feedback import taxonomy
from rulings.feedback.models import Note, Verdict
from rulings.proposals import filing
from rulings.proposals.filing import Exhibit, ProposalDraft
from rulings.proposals.models import Proposal

FILED_BY = "the Analyst"

logger = logging.getLogger(__name__)

Exhibits = Iterator[tuple[str, Exhibit]]
Feedback = TypeVar("Feedback", Note, Verdict)


def propose(snapshot: VerdictSnapshot, troubled: Sequence[TroubledVenue], sunday: date) -> list[str]:
    """File what each detector finds, and return the searches that failed. One's fault stops no other."""
    searches = [
        ("weights pinned at a bound", _pinned_weights(snapshot), control.GATE),
        ("excluded leads that were won", _excluded_wins(snapshot), detectors.FEWEST_WINS),
        ("statuses that get confused", _confused_statuses(snapshot), detectors.FEWEST_MIX_UPS),
        ("words that fit no status", _missing_statuses(snapshot), detectors.FEWEST_UNFIT_LEADS),
        ("venues that stay in trouble", _lasting_trouble(snapshot, troubled, sunday), control.GATE),
    ]
    unchecked = []
    for what, proposals, new_evidence in searches:
        try:
            with transaction.atomic():
                for proposal in list(proposals):
                    _file(proposal, new_evidence)
        except Exception:
            logger.exception("The Analyst failed to look for %s.", what)
            unchecked.append(what)
    return unchecked


def _file(proposal: ProposalDraft, new_evidence: int) -> None:
    """File the proposal, unless its question was answered and has less than `new_evidence` that is new.

    `filing` knows a proposal by its suggestion. Ours shift as evidence grows, so they are known by their question too.
    """
    notes = {reference for reference in proposal.evidence if reference.startswith("note:")}
    ours = Proposal.objects.filter(filed_by=FILED_BY)
    alike = [each for each in ours if each.title == proposal.title or notes.intersection(each.evidence)]
    seen = {reference for each in alike if each.answer for reference in each.evidence}
    if asked := next((each for each in alike if each.is_open), None):
        proposal = replace(proposal, title=asked.title, suggestion=asked.draft, ruling=asked.ruling)
    elif seen and len(set(proposal.evidence) - seen) < new_evidence:
        return
    with suppress(Refused):  # Answered already, or there is no room. The next cycle tries again.
        filing.file(proposal, FILED_BY, new_evidence=new_evidence)


def _pinned_weights(snapshot: VerdictSnapshot) -> Iterator[ProposalDraft]:
    last_change = dict(Calibration.objects.in_effect().values_list("parameter", "pk"))
    for state, evidence in snapshot.parameters():
        yield from detectors.find_pinned_weight(state, evidence, snapshot.policy.bounding, last_change.get(state.name))


def _excluded_wins(snapshot: VerdictSnapshot) -> Iterator[ProposalDraft]:
    brain, wins = Brain(snapshot.now), defaultdict(list)
    won = dict(split_verdict_key(verdict.key) for verdict in snapshot.verdicts if verdict.status == "closed-won")
    for keys in in_batches(won if brain.rules else []):
        for lead in brain.leads(keys):
            numbers = frozenset(ruling.number for ruling in lead.excluded_by)
            for ruling, rule in brain.rules:
                if ruling.number in numbers:
                    win = ExcludedWin(won[lead.key], lead.get(rule.field), numbers - {ruling.number})
                    wins[ruling.number].append(win)
    for ruling, rule in brain.rules:
        yield from detectors.find_excluded_wins(ruling, rule, wins[ruling.number])


def _confused_statuses(snapshot: VerdictSnapshot) -> Iterator[ProposalDraft]:
    """Count each reading by its latest answer, and only while its statuses are worded as they were then."""
    versions = taxonomy.versions()
    statuses = versions[-1].statuses
    unchanged = {
        each.version: {name for name in statuses if each.statuses.get(name) == statuses[name]} for each in versions
    }
    recent = Verdict.objects.exclude(reading=None).filter(at__gt=snapshot.now - control.FRESH_FOR)
    rows = recent.values_list("reading", "reading__taxonomy", "pk", "reading__statuses", "status")
    latest = {reading: (version, AnsweredReading(*answer)) for reading, version, *answer in rows}.values()
    answered = [each for version, each in latest if {each.meant, *each.offered} <= unchanged.get(version, set())]
    yield from detectors.find_confused_statuses(answered, statuses)


def _missing_statuses(snapshot: VerdictSnapshot) -> Iterator[ProposalDraft]:
    readings = answers.unfit_readings().filter(note__at__gt=snapshot.now - control.FRESH_FOR).reverse()
    unfit = [UnfitNote(*row) for row in readings.values_list("note", "note__about", "unfit")]
    yield from detectors.find_missing_statuses(unfit, taxonomy.current().statuses)


def _lasting_trouble(
    snapshot: VerdictSnapshot, troubled: Sequence[TroubledVenue], sunday: date
) -> Iterator[ProposalDraft]:
    wrong = [split_verdict_key(verdict.key) for verdict in snapshot.verdicts if verdict.status in WRONG_LEADS]
    for venue in troubled:
        judged = Ranking.objects.filter(venues__contains=f" {venue.name} ", verdict__in=WRONG_LEADS)
        leads = set(judged.values_list("key", flat=True))
        yield from detectors.find_lasting_trouble(venue, sunday, [verdict for lead, verdict in wrong if lead in leads])


def verdict_exhibits(keys: list[str]) -> Exhibits:
    found = Verdict.objects.filter(pk__in=filing.row_ids(keys)).select_related("note")
    for verdict, lead, link in _with_leads(found):
        said = f"{lead} is {verdict.status}, said {verdict.by}"
        yield str(verdict.pk), Exhibit(said, link, verdict.at, _quoted(verdict.note))


def note_exhibits(keys: list[str]) -> Exhibits:
    for note, lead, link in _with_leads(Note.objects.filter(pk__in=filing.row_ids(keys))):
        yield str(note.pk), Exhibit(f"{note.author} wrote of {lead}", link, note.at, _quoted(note))


def venue_exhibits(keys: list[str]) -> Exhibits:
    for venue in Venue.objects.all():
        if venue.name in keys:
            said = f"The venue {venue} has had {count(venue.items, 'item')} and {count(venue.signals, 'signal')}"
            yield venue.name, Exhibit(said, f"/venues/{venue}/", venue.swept_at)


def calibration_exhibits(keys: list[str]) -> Exhibits:
    for each in Calibration.objects.filter(pk__in=filing.row_ids(keys)):
        said = f"Calibration {each.pk} is {each.state}"
        yield str(each.pk), Exhibit(said, each.get_absolute_url(), each.applied_at or each.made_at, each.sentence)


def _with_leads(rows: Iterable[Feedback]) -> list[tuple[Feedback, str, str]]:
    """Give each row the name of its lead, and the path of that lead's page."""
    keys = {row: row.about.removeprefix("lead:") for row in rows}
    names = dict(Ranking.objects.filter(key__in=keys.values()).values_list("key", "name"))
    return [(row, names.get(key, key), f"/leads/{quote(key)}/") for row, key in keys.items()]


def _quoted(note: Note | None) -> str:
    return f"“{Truncator(note.text).chars(500)}”" if note else ""
