"""A loop's own `checks`, which score each of its real runs as it ends."""

import logging
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Min, Q

from loops.engine.checks import Check, Subject
from loops.engine.definitions import store
from loops.engine.loop_spec import LoopSpec
from loops.engine.models import Definition, Run, State, Version
from loops.engine.values import safe_text
from loops.evals.figures import Rate
from loops.evals.models import Score
from loops.evals.running import marks
from rulings import notices
from rulings.base import formats
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User

logger = logging.getLogger(__name__)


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
    for mark in marks(checks, Subject.of_run(run)):
        passed = not mark["reasons"]
        # A run that gave up is already among the halts.
        needs_a_look = run.state == State.SUCCEEDED and mark["mandatory"] and not passed
        run.scores.create(passed=passed, needs_a_look=needs_a_look, **mark)


def rates(loop: Definition) -> dict[str, Rate]:
    """By name, each of the loop's current checks, over all the runs that a check of that name has scored."""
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
        link, detail = (
            (f"/runs/{latest}/", f"run {latest}") if runs == 1 else (f"/loops/{loop}/", f"last in run {latest}")
        )
        yield Notice(f"score:{loop}", Severity.S2, sentence, link, since, detail, runs)


@transaction.atomic
def dismiss(by: User, loop: Definition) -> None:
    """The notice goes, until another run fails a check. The scores stay."""
    require(by, Role.OPERATOR, "dismiss failed checks")
    if Score.objects.filter(run__loop=loop, needs_a_look=True).update(needs_a_look=False):
        log(by, f"dismissed the failed checks of {loop}", loop.subject)
