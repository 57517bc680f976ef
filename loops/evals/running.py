"""Starting, working and stopping evaluations. Their runs are ordinary rehearsals, which any worker takes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from loops.engine import applying, runs, store, transitions, worker
from loops.engine.models import Entry, Run, State, Version, WaitsFor
from loops.engine.walk import draining
from loops.evals.models import Evaluation, Outcome, Result
from loops.evals.spec import MOST_REPEATS, MOST_RUNS, EvalSpec
from rulings.base.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User

LONGEST_OUTAGE = timedelta(minutes=1)  # A worker waits an hour for a provider, but here a person is watching.
LOOK_AGAIN = 0.1  # Seconds.


@transaction.atomic
def start(by: User, eval_name: str, version: int | None = None, repeats: int | None = None) -> Evaluation:
    """Run an eval on the loop's version of this number, or by default on its current one."""
    require(by, Role.OPERATOR, "run an eval")
    [evaluation] = queue(by, eval_name, [version], repeats)
    log(by, f"ran the eval {eval_name} on {evaluation.loop_version}", evaluation.eval_version.definition.subject)
    return evaluation


def queue(by: User, eval_name: str, numbers: Sequence[int | None], repeats: int | None) -> list[Evaluation]:
    """Queue an evaluation of each version. Call it in a transaction, so that no run ends before it has a result."""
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
        versions = {"eval_version": written, "loop_version": version}
        evaluations.append(Evaluation.objects.create(**versions, repeats=repeats, started_by=by.username))
    turns = evaluations
    for repeat in range(1, repeats + 1):
        for case in spec.cases:
            for evaluation in turns:
                try:
                    run = runs.rehearse(evaluation.loop_version, case.input, case.script, started_by=by.username)
                except Refused as refusal:
                    cause = f"The case '{case.name}' cannot run on {evaluation.loop_version}. {refusal.cause}"
                    raise Refused(cause, refusal.fix) from None
                evaluation.results.create(run=run, case=case.name, repeat=repeat, held_out=case.held_out)
            turns = turns[::-1]  # Neither version always meets the cache that the other has warmed.
    return evaluations


@transaction.atomic
def stop(by: User, evaluation: Evaluation) -> None:
    """Stop an evaluation. Its runs that have not ended become errors."""
    require(by, Role.OPERATOR, "stop an eval")
    live = Run.objects.live().filter(result__evaluation=evaluation).values_list("pk", flat=True)
    if unfinished := [run for run in transitions.lock(list(live)) if run.is_live and not run.stop_asked_by]:
        for run in unfinished:
            transitions.ask_to_stop(run, by.username)
        log(by, f"stopped {evaluation} of {evaluation.name}", evaluation.eval_version.definition.subject)


def work(by: User, evaluations: Sequence[Evaluation]) -> Iterator[Result]:
    """Work evaluations in this process, and yield each result as it comes. An interrupt stops the rest."""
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
