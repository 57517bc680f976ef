"""People saying what they meant. Nothing else makes a verdict of a note."""

from django.db import transaction

from loops.brain import corrections
from loops.brain.reading import Brain
from loops.reader import notes, waiting
from rulings.connections import take_turns
from rulings.errors import Refused, suggest
from rulings.feedback import taxonomy
from rulings.feedback.models import Correction, Note, Question, Reading, Verdict, people_spoke
from rulings.people.access import log, require_person
from rulings.people.models import Role, User

How, State = Verdict.How, Question.State


@transaction.atomic
def answer(by: User, note: Note, saw: int | None, status: str) -> Verdict:
    """To the question on the screen. `saw` is the reading that it came from: with none, it was the plain questions."""
    reading = _take(by, note, saw, State.ANSWERED)
    status = _known(status)
    disputed = note.question.disputes
    if disputed and disputed.statuses and status not in disputed.statuses:
        reading = disputed  # They corrected it by saying more, so that is the reading to hold to account.
    return _record(by, note.about, status, _how(reading, status) if reading else How.ANSWERED, note, reading)


@transaction.atomic
def confirm(by: User, note: Note, status: str) -> Verdict:
    """Any status, for any note, as often as they like: the latest counts."""
    require_person(by, Role.TEAMMATE, "give a verdict")
    take_turns("brain")
    status, reading = _known(status), note.readings.last()
    Question.objects.filter(note=note).update(state=State.ANSWERED)
    return _record(by, note.about, status, _how(reading, status) if reading else How.CORRECTED, note, reading)


@transaction.atomic
def apply_correction(by: User, note: Note, saw: int | None) -> Correction:
    reading = _take(by, note, saw, State.ANSWERED)
    if not (reading and reading.correction):
        raise Refused("The reader proposed no correction for that note.", "Correct the fact on the lead's page.")
    return corrections.correct(by, notes.lead_key(note.about), **reading.correction)


@transaction.atomic
def decline(by: User, note: Note, saw: int | None) -> None:
    _take(by, note, saw, State.DECLINED)
    log(by, f"left {note} without a verdict", note.about)
    people_spoke.send(Question, about=[note.about])


@transaction.atomic
def still_talking(by: User, lead: str) -> Verdict:
    require_person(by, Role.TEAMMATE, "give a verdict")
    take_turns("brain")
    view = Brain().lead(lead)
    if not waiting.is_due(view.verdict):
        raise Refused(f"{view.name} has a newer verdict, so that question is gone.", "Write a note to say more.")
    return _record(by, view.subjects[0], _known(waiting.TALKING), How.ANSWERED)


def _take(by: User, note: Note, saw: int | None, state: Question.State) -> Reading | None:
    require_person(by, Role.TEAMMATE, "answer a question about a note")
    take_turns("brain")
    reading = note.readings.last() if saw else None
    if saw and (reading is None or reading.pk != saw):
        raise Refused("The note has been read again since you saw that question.", "Answer the new one.")
    if not Question.objects.filter(note=note, state__in=Question.UNSETTLED).update(state=state):
        raise Refused("That question has been answered, or a newer note has replaced it.", "Write a note to say more.")
    return reading


def _known(text: str) -> str:
    if status := taxonomy.status_named(text):
        return status
    raise Refused(f"There is no status {text[:80]!r}.", suggest(text[:80], taxonomy.current().statuses))


def _how(reading: Reading, status: str) -> Verdict.How:
    if status not in reading.statuses:
        return How.CORRECTED
    return How.ACCEPTED if len(reading.statuses) == 1 else How.PICKED


def _record(
    by: User, about: str, status: str, how: Verdict.How, note: Note | None = None, reading: Reading | None = None
) -> Verdict:
    verdict = Verdict.objects.create(about=about, status=status, how=how, note=note, reading=reading, by=by.username)
    log(by, f"gave {notes.lead_key(about)} the verdict {status}", about)
    people_spoke.send(Verdict, about=[about])
    return verdict
