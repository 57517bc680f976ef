"""Starting the reader: on each new note, and on the old ones when the taxonomy changes."""

from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import CharField, Exists, OuterRef, Value
from django.db.models.functions import Cast, Concat

from loops.engine import leases, runs, worker
from loops.engine.models import Run, State
from loops.packs import installing
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.feedback import taxonomy
from rulings.feedback.models import Note, Question

LOOP = "read-note"
BATCH = 10


def begin(note: Note, *, here: bool = False) -> None:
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
        take_turns("definitions")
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
