"""Giving a case its result, as its run ends."""

import logging
from collections.abc import Iterable
from typing import Any

from django.db import transaction

from loops.engine.checks import Check, Ends, Subject
from loops.engine.definitions import store
from loops.engine.models import Entry, Reason, Run, State
from loops.engine.rehearsals import OFF_SCRIPT
from loops.engine.values import plain, shorten
from loops.evals.models import Outcome, Result
from loops.evals.spec import EvalSpec

logger = logging.getLogger(__name__)

NOT_THE_VERSIONS_DOING = [Reason.BUDGET, Reason.UNPRICED_MODEL, Reason.LAW_UNVERIFIED]


def judge_ended(run: Run, run_id: int, **_: Any) -> None:
    results = Result.objects.filter(run=run_id)
    if run.is_real or not (result := results.first()):
        return
    try:
        with transaction.atomic():  # A savepoint, so that no fault here can undo the run's end.
            results.update(**_judge(result))
    except Exception as error:
        logger.exception("Run %s could not be scored.", run_id)
        why = f"Loopcourt could not score it ({type(error).__name__}). The worker's log has the traceback."
        results.update(outcome=Outcome.ERROR, reasons=[why], checks=[])


def marks(checks: Iterable[Check], subject: Subject) -> list[dict[str, Any]]:
    return plain(
        [
            {
                "name": str(check),
                "mandatory": check.mandatory,
                "reasons": [shorten(reason, 1000) for reason in check.reasons(subject)],
            }
            for check in checks
        ]
    )


def _judge(result: Result) -> dict[str, Any]:
    run = result.run
    family, subject = [run, *run.descendants.defer("input", "output", "script")], Subject.of_run(run)
    used = {
        "cost": run.cost,
        "seconds": sum(member.worked() for member in family),
        "fresh_tokens": run.tokens - run.cached_tokens,
        "pauses": subject.used["pauses"],
    }
    # A child counts too: its parent may have gone on past it, and then did not meet the case as written.
    if trouble := next(filter(None, map(_outside_trouble, family)), None):
        return {"outcome": Outcome.ERROR, "reasons": [trouble], "checks": [], **used}

    spec = store.read(EvalSpec, result.evaluation.eval_version)
    checks = spec.checks_of(spec.case(result.case))
    reasons = [f"It went off script. {member.detail}" for member in family if member.cause == OFF_SCRIPT][:1]
    if run.gave_up and not reasons and not any(isinstance(check, Ends) and check.mandatory for check in checks):
        reasons.append(f"The run {run.state}. {run.detail}")
    marked = marks(checks, subject)
    reasons += [reason for mark in marked if mark["mandatory"] for reason in mark["reasons"]]
    return {"outcome": Outcome.FAILED if reasons else Outcome.PASSED, "reasons": reasons, "checks": marked, **used}


def _outside_trouble(run: Run) -> str | None:
    """What ended the run, if it would have ended any version of the loop."""
    asked = run.entries.filter(kind=Entry.Kind.MODEL)
    # A child is also stopped when its parent no longer needs it, and that is the version's own doing.
    if run.reason == Reason.STOPPED and run.stop_asked_by not in [f"Run {caller}" for caller in run.ancestors]:
        outage = asked.filter(state=Entry.State.WAITING, outages__gt=0).last()
        return f"It was stopped while its model was unavailable. {outage.remark}" if outage else run.detail
    # At no step: its workers were lost, or Loopcourt met a fault.
    failed_outside = run.state == State.FAILED and (run.cause.startswith("model:") or not run.path)
    return run.detail if failed_outside or run.reason in NOT_THE_VERSIONS_DOING else None
