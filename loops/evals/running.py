"""Starting and stopping evaluations. Their runs are ordinary rehearsals, which any worker takes."""

from collections.abc import Sequence

from django.db import transaction

from loops.engine import runs, transitions
from loops.engine.definitions import applying, store
from loops.engine.models import Run, Version
from loops.evals.models import Evaluation
from loops.evals.spec import MOST_REPEATS, MOST_RUNS, EvalSpec
from rulings.errors import Refused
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
