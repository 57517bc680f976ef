"""What the Analyst cites, as evidence."""

from collections.abc import Iterable, Iterator
from urllib.parse import quote

from django.utils.text import Truncator

from loops.brain.models import Ranking
from loops.calibration.models import Calibration
from loops.calibration.sentences import sentence
from loops.hunting.models import Venue
from rulings.feedback.models import Note, Verdict
from rulings.formats import count
from rulings.proposals import evidence
from rulings.proposals.evidence import Exhibit

Exhibits = Iterator[tuple[str, Exhibit]]


def verdicts(keys: list[str]) -> Exhibits:
    found = Verdict.objects.filter(pk__in=evidence.ids(keys)).select_related("note")
    names = _names(found)
    for verdict in found:
        lead = verdict.about.removeprefix("lead:")
        said = f"{names.get(lead, lead)} is {verdict.status}, said {verdict.by}"
        yield str(verdict.pk), Exhibit(said, f"/leads/{quote(lead)}/", verdict.at, _quoted(verdict.note))


def notes(keys: list[str]) -> Exhibits:
    found = Note.objects.filter(pk__in=evidence.ids(keys))
    names = _names(found)
    for note in found:
        lead = note.about.removeprefix("lead:")
        said = f"{note.author} wrote of {names.get(lead, lead)}"
        yield str(note.pk), Exhibit(said, f"/leads/{quote(lead)}/", note.at, _quoted(note))


def venues(keys: list[str]) -> Exhibits:
    for venue in Venue.objects.all():
        if venue.name in keys:
            said = f"The venue {venue} has had {count(venue.items, 'item')} and {count(venue.signals, 'signal')}"
            yield venue.name, Exhibit(said, f"/venues/{venue}/", venue.swept_at)


def calibrations(keys: list[str]) -> Exhibits:
    for each in Calibration.objects.filter(pk__in=evidence.ids(keys)):
        said = f"Calibration {each.pk} is {each.state}"
        yield str(each.pk), Exhibit(said, each.get_absolute_url(), each.applied_at or each.made_at, sentence(each))


def _names(found: Iterable[Note | Verdict]) -> dict[str, str]:
    keys = [each.about.removeprefix("lead:") for each in found]
    return dict(Ranking.objects.filter(key__in=keys).values_list("key", "name"))


def _quoted(note: Note | None) -> str:
    return f"“{Truncator(note.text).chars(500)}”" if note else ""
