"""The JSON that commands and the API share, where the feature has none of its own."""

from collections.abc import Mapping
from typing import Any

from django.utils import timezone

from loops.calibration import parameters
from loops.calibration.rule_kinds import Policy
from loops.goals import report as ledger_report
from loops.reader import notes
from rulings.feedback.models import Note


def note_json(note: Note) -> dict[str, Any]:
    """For a list, prefetch `readings` and `verdicts`, and this makes no query."""
    reading, verdict = next(reversed(note.readings.all()), None), next(reversed(note.verdicts.all()), None)
    return {
        "id": str(note.pk),
        "lead": notes.lead_key(note.about),
        "text": note.text,
        "by": note.author,
        "at": note.at.isoformat(),
        "readings": reading.statuses if reading else [],
        "correction": reading and reading.correction,
        "unfit": (reading and reading.unfit) or None,
        "verdict": verdict and verdict.status,
        "how": verdict and verdict.how,
    }


def parameters_json() -> list[dict[str, Any]]:
    return [
        {
            "name": each.name,
            "value": each.weight,
            **each.bounds._asdict(),
            "frozen": each.frozen,
            "on_probation": each.probation is not None,
        }
        for each in parameters.standings(Policy(timezone.now()))
    ]


def engager_json(tally: Mapping[str, Any]) -> dict[str, Any]:
    columns = {"key": "person", "name": "called", "points": "total", "likes": "liked", "replies": "answered"}
    return {name: tally[column] for name, column in columns.items()}


def ledger_report_json(found: ledger_report.Report) -> dict[str, Any]:
    return {
        "stale": [row.node.key for row in found.stale],
        "jobs": len(found.jobs),
        **found.totals,
        "upkeep": found.upkeep,
        "warnings": [notice.sentence for notice in ledger_report.high_upkeep()],
    }
