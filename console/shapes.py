"""The JSON that commands and the API share, where the feature has none of its own."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from django.utils import timezone

from loops.calibration import parameters
from loops.calibration.rule_kinds import Policy
from loops.evals import figures, trials
from loops.evals.figures import Figures
from loops.evals.models import Evaluation, Result, Trial
from loops.goals import report as ledger_report
from loops.reader import notes
from rulings import formats
from rulings.feedback.models import Note
from rulings.people.models import Token, User
from rulings.proposals.models import Proposal


def user_json(user: User) -> dict[str, Any]:
    return {"name": user.username, "role": user.role, "email": user.email or None, "active": user.is_active}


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


def proposal_json(proposal: Proposal) -> dict[str, Any]:
    return {
        "id": str(proposal.pk),
        "state": proposal.state.value,
        "ruling": proposal.ruling,
        "title": proposal.title,
        "argument": proposal.argument,
        "suggestion": proposal.suggestion or None,
        "evidence": proposal.evidence,
        "filed_by": proposal.filed_by,
        "run": proposal.run and str(proposal.run),
        "filed_at": proposal.filed_at.isoformat(),
        "returns_on": proposal.returns_on and proposal.returns_on.isoformat(),
        "answered_by": proposal.answered_by or None,
        "why": proposal.why or None,
        "recorded": proposal.recorded,
        "digest": proposal.digest,
    }


def evaluation_json(evaluation: Evaluation, report: figures.Report) -> dict[str, Any]:
    return {
        "id": str(evaluation.pk),
        "eval": evaluation.name,
        "eval_version": evaluation.eval_version.number,
        "loop": evaluation.loop_version.definition.name,
        "version": evaluation.loop_version.number,
        "outcome": report.overall.outcome,
        "total": _figures(report.total),
        "held_out": _figures(report.held_out),
        "cases": [
            {"name": case.name, "held_out": case.held_out, "outcome": case.figures.outcome}
            | _figures(case.figures)
            | {"results": list(map(_result, case.results))}
            for case in report.cases
        ],
    }


def _figures(of: Figures) -> dict[str, Any]:
    return {
        "runs": of.runs,
        "passed": of.passed,
        "failed": of.failed,
        "errors": of.errors,
        "pass_rate": of.passed / of.rate.of if of.rate.of else None,
        "spent_usd": formats.exact_usd(of.spent),
        "cost_usd": of.cost and {name: formats.exact_usd(round(nano)) for name, nano in asdict(of.cost).items()},
        "seconds": of.seconds and asdict(of.seconds),
        "fresh_tokens": of.fresh_tokens and asdict(of.fresh_tokens),
    }


def _result(result: Result) -> dict[str, Any]:
    return {"run": str(result.run_id), "outcome": result.outcome, "reasons": result.reasons, "checks": result.checks}


def trial_json(trial: Trial) -> dict[str, Any]:
    verdict, sides = trials.verdict(trial), {"baseline": trial.baseline, "candidate": trial.candidate}
    return {
        "id": str(trial.pk),
        "rule": trial.rule,
        "verdict": verdict.finding,
        "clauses": [asdict(clause) for clause in verdict.clauses],
        **{side: evaluation_json(each, figures.report(each.results.all())) for side, each in sides.items()},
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


def token_json(token: Token) -> dict[str, Any]:
    moments = {name: getattr(token, name) for name in ("made_at", "expires_at", "used_at")}
    return {
        "id": str(token.pk),
        "name": token.name,
        "user": token.user.username,
        "start": token.start,
        "scopes": token.scopes,
        "machine": token.is_machine,
        "state": token.state,
        **{name: moment and moment.isoformat() for name, moment in moments.items()},
    }
