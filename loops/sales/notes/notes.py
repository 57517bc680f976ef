"""Keeping a note."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Annotated, Any

from django.db import transaction
from django.db.models import CharField, Exists, OuterRef, Value
from django.db.models.functions import Cast, Concat
from django.utils import timezone
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from loops.engine import leases, runs, worker
from loops.engine.models import Run, State
from loops.packs import installing
from loops.sales.brain.contracts import Company
from loops.sales.brain.reading import Brain, LeadView
from loops.tools import Call, ToolError, tool
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused, suggest
from rulings.base.text import UNSTORABLE, is_row_id
from rulings.feedback import taxonomy
from rulings.feedback.models import Note, Question, Reading, Verdict, feedback_given
from rulings.people.access import log, require_person
from rulings.people.models import Role, User

# MERGED reading: Starting the reader: on each new note, and on the old ones when the taxonomy changes.


LOOP = "read-note"
BATCH = 10


def _start_reader(note: Note, *, here: bool = False) -> None:
    """The note is committed by now. If the reader cannot start, the person gets plain questions."""
    lease = None
    if installing.has_a_model():
        with suppress(Refused), transaction.atomic():  # Claimed before any worker can see it.
            run = _queue(note.pk, taxonomy.current().version, note.author)
            Question.objects.filter(note=note).update(run=run.pk)
            lease = leases.claim(run.pk) if here else None
    if lease:
        worker.work(lease)


def reread() -> list[Run]:
    """Queue the next few notes that have not been tried under this version, newest first, unless some are queued."""
    version = taxonomy.current().version
    if version == 1 or not installing.has_a_model():
        return []
    with suppress(Refused), transaction.atomic():
        advisory_lock("definitions")
        ours = Run.objects.real().filter(loop__name=LOOP)
        if not ours.live().exists():
            tried = ours.filter(key=Concat(Value(f"v{version}-note-"), Cast(OuterRef("pk"), CharField())))
            due = Note.objects.filter(~Exists(tried), imported=False).exclude(readings__taxonomy=version)
            return [_queue(pk, version, "taxonomy") for pk in due.reverse().values_list("pk", flat=True)[:BATCH]]
    return []


def _queue(note: int, version: int, started_by: str) -> Run:
    loop = installing.unless_removed(LOOP)
    return runs.create(loop, {"note": note}, started_by=started_by, key=f"v{version}-note-{note}")


def reread_after_a_ruling(**kwargs: Any) -> None:
    reread()


def continue_after_a_run(run: Run, **kwargs: Any) -> None:
    if run.loops[-1] == LOOP:
        transaction.on_commit(lambda: _go_on(run.pk), robust=True)


def _go_on(run_id: int) -> None:
    """A halt, or a whole batch of failures, ends the re-reading until the reader next succeeds."""
    ours = Run.objects.real().filter(loop__name=LOOP)
    if ours.filter(pk=run_id).exists():
        states = list(ours.values_list("state", flat=True)[:BATCH])
        if states[0] == State.SUCCEEDED or (State.SUCCEEDED in states and State.HALTED not in states):
            reread()


# MERGED notes: Keeping a note.


LONGEST = 10_000
READ_TOGETHER_WITHIN = timedelta(days=1)
"""A note is read with the one before it, if that one is this recent or still unanswered."""


def add(by: User, lead: str, text: str, *, saw: int | None = None, here: bool = False) -> Note:
    """`saw` is the reading that was on the screen. With `here`, the reader works in this thread."""
    note = _keep(by, lead, text, saw)
    _start_reader(note, here=here)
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
    advisory_lock("brain")
    view = Brain().lead(lead)
    unsettled = Question.objects.filter(note__about__in=view.subjects, state__in=Question.UNSETTLED)
    before = Note.objects.filter(about__in=view.subjects, imported=False).last()
    if (
        before
        and timezone.now() - before.at > READ_TOGETHER_WITHIN
        and not unsettled.filter(state=Question.State.OPEN).exists()
    ):
        before = None
    fresh = Reading.objects.filter(note__question__in=unsettled, note__at__gte=timezone.now() - READ_TOGETHER_WITHIN)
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


# MERGED tools: The two ends of the reader's loop. Whatever the model says is checked here, and is only ever a
# proposal.


class Proposed(BaseModel):
    statuses: Annotated[list[str], Field(max_length=2)]
    field: str = ""
    value: str = ""
    unfit: str = ""


@tool(effect="read")
def get_note(note: int) -> dict[str, Any]:
    """A teammate's note on a lead, with the one before it and the statuses that it could mean."""
    found, in_force = get(note), taxonomy.current()
    return {
        "company": Brain().lead(lead_key(found.about)).name,
        "note": found.text,
        "earlier": found.follows and found.follows.text,
        "taxonomy": in_force.version,
        "statuses": [asdict(status) for status in in_force.statuses.values()],
    }


@tool(effect="idempotent")
def propose_reading(note: int, version: int, reading: Proposed, call: Call) -> dict[str, Any]:
    """Propose what a note means. Its author is asked, and only their answer makes a verdict.

    Args:
        version: Of the taxonomy that it was read under.
    """
    found = get(note)
    if not 1 <= version <= taxonomy.current().version:
        raise ToolError(f"The taxonomy has no version {version}. Pass on the one that get_note gave.")
    said = f"{found.text}\0{found.follows.text if found.follows else ''}"  # No words are found across a NUL.
    statuses = list(dict.fromkeys(map(_status, reading.statuses)))
    correction = _correction(reading, said) if reading.field and not statuses else None
    unfit = _find(reading.unfit, said) if reading.unfit.strip() and not (statuses or correction) else ""
    checked = {"taxonomy": version, "statuses": statuses, "correction": correction, "unfit": unfit}
    with transaction.atomic():
        advisory_lock("brain")
        if Reading.objects.get_or_create(note=found, run=call.run_id, defaults=checked)[1]:
            state = Question.State.OPEN if statuses or correction else Question.State.QUIET
            Question.objects.filter(note=found, state__in=Question.UNSETTLED).update(state=state)
            feedback_given.send(Reading, about=[found.about])
    return checked


def _status(text: str) -> str:
    if status := taxonomy.status_named(text):
        return status
    raise ToolError(f"The model read the note as {text[:80]!r}, which is not a status.")


def _correction(reading: Proposed, said: str) -> dict[str, Any]:
    if reading.field not in Company.correctable:
        raise ToolError(f"A lead has no fact {reading.field[:80]!r}. {suggest(reading.field, Company.correctable)}")
    words = _find(reading.value, said)
    adapter: TypeAdapter[Any] = TypeAdapter(Company.correctable[reading.field])
    try:
        value = adapter.validate_python(words.replace(",", "") if reading.field == "size" else words)
    except ValidationError:
        raise ToolError(f"The model gave {words[:80]!r} as the {reading.field}, which it cannot be.") from None
    return {"field": reading.field, "value": value}


def _find(words: str, said: str) -> str:
    """As the person wrote them, whatever the model did to case and spacing. 200 is not found in 1,200."""
    pattern = r"\s+".join(map(re.escape, words.split()))
    if pattern and (found := re.search(rf"(?<!\w)(?<!\d[.,]){pattern}(?!\w|[.,]\d)", said, re.IGNORECASE)):
        return found[0]
    raise ToolError(f"The model quoted {words[:80]!r}, which is not in the note.")


# MERGED threads: A lead's notes and verdicts, and what its people are being asked just now.


PATIENCE = timedelta(seconds=8)


@dataclass(frozen=True)
class OpenQuestion:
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


def open_question(lead: LeadView) -> OpenQuestion | None:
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
    return OpenQuestion(note, reading, offered, question.run is not None, moving and not reading)


def history(lead: LeadView) -> list[Note | Verdict]:
    """Newest first."""
    about = lead.subjects
    said: list[Note | Verdict] = [*Note.objects.filter(about__in=about), *Verdict.objects.filter(about__in=about)]
    return sorted(said, key=lambda each: each.at)[::-1]
