"""Scoring each run as it ends: an eval's run on the checks of its case, and a real run on its loop's own `checks`."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Min, Q

from loops.engine import store
from loops.engine.checks import Check, Ends, Subject
from loops.engine.loop_spec import LoopSpec
from loops.engine.models import Definition, Entry, Reason, Run, State, Version
from loops.engine.rehearsals import OFF_SCRIPT
from loops.engine.values import plain, safe_text, shorten
from loops.evals.figures import Rate
from loops.evals.models import Outcome, Result, Score
from loops.evals.spec import EvalSpec
from rulings import notices
from rulings.base import formats
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User

NOT_THE_VERSIONS_DOING = [Reason.BUDGET, Reason.UNPRICED_MODEL, Reason.LAW_UNVERIFIED]

logger = logging.getLogger(__name__)


def score_case(run: Run, run_id: int, **_: Any) -> None:
    """Give an eval's case its result, if this run is one."""
    results = Result.objects.filter(run=run_id)
    if run.is_real or not (result := results.first()):
        return
    try:
        with transaction.atomic():  # A savepoint, so that no fault here can undo the run's end.
            results.update(**_judge_case(result))
    except Exception as error:
        logger.exception("Run %s could not be scored.", run_id)
        why = f"Loopcourt could not score it ({type(error).__name__}). The worker's log has the traceback."
        results.update(outcome=Outcome.ERROR, reasons=[why], checks=[])


def _judge_case(result: Result) -> dict[str, Any]:
    run = result.run
    family, subject = [run, *run.descendants.defer("input", "output", "script")], Subject.of_run(run)
    used = {
        "cost": run.cost,
        "seconds": sum(member.worked() for member in family),
        "fresh_tokens": run.tokens - run.cached_tokens,
        "pauses": subject.used["pauses"],
    }
    # A child counts too: its parent may have gone on past it, and then did not meet the case as written.
    if trouble := next(filter(None, map(_outside_cause, family)), None):
        return {"outcome": Outcome.ERROR, "reasons": [trouble], "checks": [], **used}

    spec = store.read(EvalSpec, result.evaluation.eval_version)
    checks = spec.checks_of(spec.case(result.case))
    reasons = [f"It went off script. {member.detail}" for member in family if member.cause == OFF_SCRIPT][:1]
    if run.gave_up and not reasons and not any(isinstance(check, Ends) and check.mandatory for check in checks):
        reasons.append(f"The run {run.state}. {run.detail}")
    marked = _marks(checks, subject)
    reasons += [reason for mark in marked if mark["mandatory"] for reason in mark["reasons"]]
    return {"outcome": Outcome.FAILED if reasons else Outcome.PASSED, "reasons": reasons, "checks": marked, **used}


def _outside_cause(run: Run) -> str | None:
    """Return what ended the run, if it would have ended any version of the loop."""
    asked = run.entries.filter(kind=Entry.Kind.MODEL)
    # A child is also stopped when its parent no longer needs it, and that is the version's own doing.
    if run.reason == Reason.STOPPED and run.stop_asked_by not in [f"Run {caller}" for caller in run.ancestors]:
        outage = asked.filter(state=Entry.State.WAITING, outages__gt=0).last()
        return f"It was stopped while its model was unavailable. {outage.remark}" if outage else run.detail
    # A run that failed at no step lost its workers, or met a fault in Loopcourt.
    failed_outside = run.state == State.FAILED and (run.cause.startswith("model:") or not run.path)
    return run.detail if failed_outside or run.reason in NOT_THE_VERSIONS_DOING else None


def _marks(checks: Iterable[Check], subject: Subject) -> list[dict[str, Any]]:
    def mark(check: Check) -> dict[str, Any]:
        reasons = [shorten(reason, 1000) for reason in check.reasons(subject)]
        return {"name": str(check), "mandatory": check.mandatory, "reasons": reasons}

    return plain([mark(check) for check in checks])


def checks_of(version: Version | None) -> list[Check]:
    if not (version and "checks" in version.data):
        return []
    return store.read(LoopSpec, version).checks  # type: ignore[attr-defined]  # Added in apps.py.


def score_real_run(run: Run, run_id: int, **_: Any) -> None:
    try:
        if run.is_real and (checks := checks_of(run.version)):
            with transaction.atomic():  # A savepoint, so that no fault here can undo the run's end.
                _score(Run.objects.get(pk=run_id), checks)
    except Exception:
        logger.exception("Run %s could not be scored.", run_id)


def _score(run: Run, checks: list[Check]) -> None:
    run.scores.all().delete()  # It may have ended before, and been resumed.
    for mark in _marks(checks, Subject.of_run(run)):
        passed = not mark["reasons"]
        # A run that gave up is already among the halts.
        needs_a_look = run.state == State.SUCCEEDED and mark["mandatory"] and not passed
        run.scores.create(passed=passed, needs_a_look=needs_a_look, **mark)


def rates(loop: Definition) -> dict[str, Rate]:
    """Return the pass rate of each of the loop's current checks, over all runs that a check of that name scored."""
    rows = Score.objects.filter(run__loop=loop).values_list("name").order_by()
    counted = rows.annotate(passes=Count("pk", filter=Q(passed=True)), of=Count("pk"))
    found = {name: Rate(passes, of) for name, passes, of in counted}
    names = [safe_text(str(check)) for check in checks_of(loop.current)]
    return {name: found.get(name, Rate(0, 0)) for name in names}


@notices.only_if(lambda now: Score.objects.filter(needs_a_look=True))
def failed_check_notices() -> Iterator[Notice]:
    unseen = Score.objects.filter(needs_a_look=True, run__loop__current__isnull=False)
    groups = unseen.values_list("run__loop__name").order_by()
    for loop, runs, since, latest in groups.annotate(Count("run", distinct=True), Min("run__ended_at"), Max("run")):
        sentence = f"{loop}: {formats.count(runs, 'run')} succeeded but failed a check"
        link = f"/runs/{latest}/" if runs == 1 else f"/loops/{loop}/"
        detail = f"run {latest}" if runs == 1 else f"last in run {latest}"
        yield Notice(f"score:{loop}", Severity.S2, sentence, link, since, detail, runs)


@transaction.atomic
def dismiss(by: User, loop: Definition) -> None:
    """Dismiss a loop's notice, until another of its runs fails a check. The scores stay."""
    require(by, Role.OPERATOR, "dismiss failed checks")
    if Score.objects.filter(run__loop=loop, needs_a_look=True).update(needs_a_look=False):
        log(by, f"dismissed the failed checks of {loop}", loop.subject)
