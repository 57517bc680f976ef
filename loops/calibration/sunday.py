"""The Analyst's Sunday, and the tools through which its two scheduled loops hold it."""

from typing import Any

from django.db import transaction

from loops.calibration import cycle, narrating, reporting
from loops.calibration.cycle import Outcome
from loops.calibration.sentences import sentence
from loops.engine.models import Definition
from loops.packs import installing
from loops.tools import tool
from rulings.people.access import log, require
from rulings.people.models import Role, User

LOOPS = ["review-calibrations", "calibrate"]


def hold() -> Outcome:
    """The calibration commits first, so no fault in the proposals or the note can undo it."""
    outcome = cycle.damp_and_drive()
    narrating.start(reporting.write(outcome))
    return outcome


def hold_now(by: User) -> Outcome:
    require(by, Role.OPERATOR, "calibrate")
    with transaction.atomic():
        outcome = cycle.damp_and_drive()
        log(by, "ran the calibration")
    narrating.start(reporting.write(outcome))
    return outcome


@tool(effect="idempotent", timeout=600)
def review_calibrations() -> dict[str, list[str]]:
    """Judge the changes of weights that are on probation: keep each, walk it back, or wait for more verdicts."""
    return _in_words(cycle.damp())


@tool(effect="idempotent", timeout=600)
def calibrate() -> dict[str, list[str]]:
    """Judge the changes on probation, then work out which weights the verdicts would move."""
    return _in_words(hold())


def install_with_the_first_venue(definition: Definition, **kwargs: Any) -> None:
    if definition.kind == "venue":
        had = Definition.objects.filter(kind="loop", name__in=LOOPS).values_list("name", flat=True)
        for name in sorted(set(LOOPS) - set(had)):  # One that the owner has removed stays removed.
            installing.ensure(name)


def _in_words(outcome: Outcome) -> dict[str, list[str]]:
    return {"changes": list(map(sentence, outcome.changes)), "kept": list(map(sentence, outcome.kept))}
