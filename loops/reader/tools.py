"""The two ends of the reader's loop. Whatever the model says is checked here, and is only ever a proposal."""

import re
from dataclasses import asdict
from typing import Annotated, Any

from django.db import transaction
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from loops.brain.contracts import Company
from loops.brain.reading import Brain
from loops.reader import notes
from loops.tools import Call, ToolError, tool
from rulings.connections import take_turns
from rulings.errors import suggest
from rulings.feedback import taxonomy
from rulings.feedback.models import Question, Reading, people_spoke


class Proposed(BaseModel):
    statuses: Annotated[list[str], Field(max_length=2)]
    field: str = ""
    value: str = ""
    unfit: str = ""


@tool(effect="read")
def get_note(note: int) -> dict[str, Any]:
    """A teammate's note on a lead, with the one before it and the statuses that it could mean."""
    found, in_force = notes.get(note), taxonomy.current()
    return {
        "company": Brain().lead(notes.lead_key(found.about)).name,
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
    found = notes.get(note)
    if not 1 <= version <= taxonomy.current().version:
        raise ToolError(f"The taxonomy has no version {version}. Pass on the one that get_note gave.")
    said = f"{found.text}\0{found.follows.text if found.follows else ''}"  # No words are found across a NUL.
    statuses = list(dict.fromkeys(map(_status, reading.statuses)))
    correction = _correction(reading, said) if reading.field and not statuses else None
    unfit = _find(reading.unfit, said) if reading.unfit.strip() and not (statuses or correction) else ""
    checked = {"taxonomy": version, "statuses": statuses, "correction": correction, "unfit": unfit}
    with transaction.atomic():
        take_turns("brain")
        if Reading.objects.get_or_create(note=found, run=call.run_id, defaults=checked)[1]:
            state = Question.State.OPEN if statuses or correction else Question.State.QUIET
            Question.objects.filter(note=found, state__in=Question.UNSETTLED).update(state=state)
            people_spoke.send(Reading, about=[found.about])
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
