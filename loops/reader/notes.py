"""Keeping a note."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from loops.brain.reading import Brain
from loops.reader import reading
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.feedback.models import Note, Question, Reading
from rulings.people.access import log, require_person
from rulings.people.models import Role, User
from rulings.text import UNSTORABLE, is_row_id

LONGEST = 10_000
SAME_BREATH = timedelta(days=1)
"""A note is read with the one before it, if that one is this recent or still unanswered."""


def add(by: User, lead: str, text: str, *, saw: int | None = None, here: bool = False) -> Note:
    """`saw` is the reading that was on the screen. With `here`, the reader works in this thread."""
    note = _keep(by, lead, text, saw)
    reading.begin(note, here=here)
    return note


def get(note_id: int | str) -> Note:
    text = str(note_id)
    if is_row_id(text) and (note := Note.objects.filter(pk=text).first()):
        return note
    raise Refused(f"There is no note {note_id!r}.", "`loopcourt notes list LEAD` shows their ids.")


def lead_key(about: str) -> str:
    return about.removeprefix("lead:")


@transaction.atomic
def _keep(by: User, lead: str, text: str, saw: int | None) -> Note:
    require_person(by, Role.TEAMMATE, "write a note")
    _check(text)
    take_turns("brain")
    view = Brain().lead(lead)
    unsettled = Question.objects.filter(note__about__in=view.subjects, state__in=Question.UNSETTLED)
    before = Note.objects.filter(about__in=view.subjects, imported=False).last()
    if before and timezone.now() - before.at > SAME_BREATH and not unsettled.filter(state=Question.State.OPEN).exists():
        before = None
    fresh = Reading.objects.filter(note__question__in=unsettled, note__at__gte=timezone.now() - SAME_BREATH)
    disputes = fresh.filter(pk=saw).first() if saw else None  # Any later, and it is news rather than a correction.
    unsettled.update(state=Question.State.OVERTAKEN)
    note = Note.objects.create(about=view.subjects[0], text=text, author=by.username, follows=before)
    Question.objects.create(note=note, disputes=disputes)
    log(by, f"wrote a note on {view.name}", note.about)
    return note


def _check(text: str) -> None:
    if not text.strip():
        raise Refused("The note is empty.", "Say what happened, in your own words.")
    if len(text) > LONGEST:
        raise Refused(f"The note has {len(text):,} characters, and the most is {LONGEST:,}.", "Save it in parts.")
    if found := UNSTORABLE.search(text):
        what = "a NUL" if found[0] == "\0" else "not valid Unicode"
        raise Refused(
            f"Character {found.start() + 1:,} of the note is {what}, so it cannot be kept as written.", "Take it out."
        )
