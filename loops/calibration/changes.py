"""What happens to a calibration. Call these inside a transaction that has taken its turn."""

from datetime import datetime

from django.db import transaction

from loops.brain import ranking
from loops.calibration.control import Move
from loops.calibration.evidence import Evidence
from loops.calibration.models import Calibration, Parameter
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.law import book

State = Calibration.State


def take_turn() -> None:
    take_turns("brain")  # The lock under which verdicts are given, so none changes between a check and a move.
    if fault := book.current().fault:
        raise Refused(f"No weight moves while the case law fails verification at ruling {fault.number}.", "Restore it.")


def draft(parameter: str, move: Move, evidence: Evidence, reverses: Calibration | None, now: datetime) -> Calibration:
    return Calibration(
        parameter=parameter,
        old=move.old,
        new=move.new,
        reverses=reverses,
        evidence=evidence.keys,
        peer_evidence=evidence.peer_keys,
        counted=evidence.figures._asdict(),
        made_at=now,
    )


def put_into_effect(calibration: Calibration, by: str, now: datetime) -> None:
    """The one place where a weight is written."""
    ours = Calibration.objects.filter(parameter=calibration.parameter).exclude(pk=calibration.pk)
    for overtaken in ours.pending():
        supersede(overtaken, "Its weight has changed.", now)
    if calibration.reverses:  # Any later change was a step from this one, and goes with it.
        for undone in ours.in_effect().filter(pk__gte=calibration.reverses.pk):
            close(undone, State.REVERTED, by, now)
    calibration.state, calibration.applied_by, calibration.applied_at = State.APPLIED, by, now
    calibration.save()
    Parameter.objects.update_or_create(
        name=calibration.parameter, defaults={"value": calibration.new, "changed_at": now}
    )
    transaction.on_commit(ranking.refresh_if_few, robust=True)


def supersede(calibration: Calibration, why: str, now: datetime) -> None:
    close(calibration, State.SUPERSEDED, "", now, why)


def close(calibration: Calibration, state: Calibration.State, by: str, now: datetime, why: str = "") -> None:
    calibration.state, calibration.closed_by, calibration.closed_at, calibration.why = state, by, now, why
    calibration.save(update_fields=["state", "closed_by", "closed_at", "why"])
