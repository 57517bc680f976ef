"""A lead's notes and verdicts, and what its people are being asked just now."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from loops.engine.models import Run, State
from loops.sales.brain.reading import LeadView
from rulings.feedback import taxonomy
from rulings.feedback.models import Note, Question, Reading, Verdict

PATIENCE = timedelta(seconds=8)


@dataclass(frozen=True)
class Asking:
    note: Note
    reading: Reading | None
    offered: list[taxonomy.LeadStatus]
    had_a_reader: bool
    is_moving: bool
    """A reading may yet come."""

    @property
    def is_being_read(self) -> bool:
        """And it is still worth waiting for."""
        return self.is_moving and timezone.now() - self.note.at < PATIENCE


def asking(lead: LeadView) -> Asking | None:
    unsettled = Question.objects.filter(note__about__in=lead.subjects, state__in=Question.UNSETTLED)
    question = unsettled.select_related("note").order_by("state", "-pk").first()
    if question is None:
        return None
    note, statuses = question.note, taxonomy.current().statuses
    # The run is looked at first: one that ends between the two queries has left its reading by then.
    moving = Run.objects.filter(pk=question.run or 0, state__in=[State.QUEUED, State.RUNNING]).exists()
    reading = note.readings.last()
    if reading and not statuses.keys() >= set(reading.statuses):
        reading = None  # It offers a status that has since been retired.
    offered = [statuses[name] for name in reading.statuses] if reading else []
    return Asking(note, reading, offered, question.run is not None, moving and not reading)


def history(lead: LeadView) -> list[Note | Verdict]:
    """Newest first."""
    about = lead.subjects
    said: list[Note | Verdict] = [*Note.objects.filter(about__in=about), *Verdict.objects.filter(about__in=about)]
    return sorted(said, key=lambda each: each.at)[::-1]
