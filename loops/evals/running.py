"""Starting and stopping evaluations. Their runs are ordinary rehearsals, which any worker takes."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from loops.engine import applying, runs, transitions, worker
from loops.engine.checks import Check, Ends, Subject
from loops.engine.definitions import store
from loops.engine.models import Entry, Reason, Run, State, Version, WaitsFor
from loops.engine.rehearsals import OFF_SCRIPT
from loops.engine.values import plain, shorten
from loops.engine.walk import draining
from loops.evals.models import Evaluation, Outcome, Result
from loops.evals.spec import MOST_REPEATS, MOST_RUNS, EvalSpec
from rulings.base.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User


@transaction.atomic
def start(by: User, eval_name: str, version: int | None = None, repeats: int | None = None) -> Evaluation:
    """`version` is a number of the loop's, by default its current one."""
    require(by, Role.OPERATOR, "run an eval")
    [evaluation] = queue(by, eval_name, [version], repeats)
    log(by, f"ran the eval {eval_name} on {evaluation.loop_version}", evaluation.eval_version.definition.subject)
    return evaluation


def queue(by: User, eval_name: str, numbers: Sequence[int | None], repeats: int | None) -> list[Evaluation]:
    """One evaluation for each version. In the caller's transaction, so that no run can end before it has a result."""
    written = store.get("eval", eval_name).current
    spec = store.read(EvalSpec, written)
    loop = store.get("loop", spec.loop)
    repeats = spec.repeats if repeats is None else repeats
    most = min(MOST_REPEATS, MOST_RUNS // len(spec.cases))
    if not 1 <= repeats <= most:
        raise Refused(f"The eval '{eval_name}' cannot be repeated {repeats} times.", f"Choose from 1 to {most}.")
    evaluations = []
    for number in numbers:
        version: Version | None = loop.current if number is None else applying.get_version(loop, number)
        assert written and version
        evaluations.append(
            Evaluation.objects.create(
                eval_version=written, loop_version=version, repeats=repeats, started_by=by.username
            )
        )
    turns = evaluations
    for repeat in range(1, repeats + 1):
        for case in spec.cases:
            for evaluation in turns:
                try:
                    run = runs.rehearse(evaluation.loop_version, case.input, case.script, started_by=by.username)
                except Refused as refusal:
                    raise Refused(
                        f"The case '{case.name}' cannot run on {evaluation.loop_version}. {refusal.cause}", refusal.fix
                    ) from None
                evaluation.results.create(run=run, case=case.name, repeat=repeat, held_out=case.held_out)
            turns = turns[::-1]  # Neither version always meets the cache that the other has warmed.
    return evaluations


@transaction.atomic
def stop(by: User, evaluation: Evaluation) -> None:
    """Its runs that have not ended become errors."""
    require(by, Role.OPERATOR, "stop an eval")
    live = Run.objects.live().filter(result__evaluation=evaluation).values_list("pk", flat=True)
    if unfinished := [run for run in transitions.lock(list(live)) if run.is_live and not run.stop_asked_by]:
        for run in unfinished:
            transitions.ask_to_stop(run, by.username)
        log(by, f"stopped {evaluation} of {evaluation.name}", evaluation.eval_version.definition.subject)


# MERGED working: Working evaluations in this process, for a command that must end with their results.


LONGEST_OUTAGE = timedelta(minutes=1)  # With a provider. A worker would wait for an hour, but nobody watches a worker.
LOOK_AGAIN = 0.1  # Seconds.


def work(by: User, evaluations: Sequence[Evaluation]) -> Iterator[Result]:
    """Gives each result as it comes, whoever worked its run. An interrupt stops the rest."""
    results = Result.objects.filter(evaluation__in=evaluations)
    awaited = set(results.values_list("pk", flat=True))
    while awaited and not draining.is_set():
        pending = results.filter(outcome=Outcome.PENDING).values("run")
        family = Run.objects.filter(Q(pk__in=pending) | Q(root__in=pending))
        _give_up_on_outages(by, family)
        if due := family.workable(timezone.now()).order_by(F("root").asc(nulls_last=True), "pk").only("pk").first():
            worker.advance(due.pk)
        elif pending.exists():
            worker.reclaim_expired()
            time.sleep(LOOK_AGAIN)
        for result in results.filter(pk__in=awaited).exclude(outcome=Outcome.PENDING):
            awaited.remove(result.pk)
            yield result
    for evaluation in evaluations if awaited else []:
        stop(by, evaluation)


def _give_up_on_outages(by: User, family: QuerySet[Run]) -> None:
    long_outages = Entry.objects.filter(state=Entry.State.WAITING, retry_at__gt=F("outage_since") + LONGEST_OUTAGE)
    for run in family.filter(state=State.WAITING, waits_for=WaitsFor.PROVIDER, entries__in=long_outages):
        with suppress(Refused):  # It has ended meanwhile.
            runs.stop(by, run)


# MERGED judging: Giving a case its result, as its run ends.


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
