"""Work that runs went on without: one notice for each job. What a failed run left is told by that failure."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, Min, QuerySet
from django.utils import timezone

from loops.backlog.jobs import JOBS
from loops.backlog.models import Leftover
from loops.engine.models import State
from rulings import notices
from rulings.formats import count
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User

SHOWN_FOR = timedelta(days=7)


def _untold(now: datetime) -> QuerySet[Leftover]:
    return Leftover.objects.filter(dismissed=False, run__state=State.SUCCEEDED)


@notices.only_if(_untold)
def work_left() -> Iterator[Notice]:
    now = timezone.now()
    recent = _untold(now).filter(tried_at__gt=now - SHOWN_FOR, job__in=JOBS)
    for name, number, since in recent.values_list("job").annotate(Count("pk"), Min("tried_at")):
        if last := recent.filter(job=name).order_by("tried_at", "pk").last():
            job = JOBS[name]
            sentence, detail = f"{count(number, job.noun)} could not be {job.verb}", f"{last.why} {job.outlook}"
            yield Notice(f"backlog:{name}", Severity.ATTENTION, sentence, f"/runs/{last.run_id}/", since, detail)


@transaction.atomic
def dismiss(by: User, job: str) -> None:
    """The work is still kept and tried again. A failure on some other subject brings the notice back."""
    require(by, Role.OPERATOR, "dismiss a notice")
    if job in JOBS and JOBS[job].leftovers.filter(dismissed=False).update(dismissed=True):
        log(by, f"dismissed the notice about {JOBS[job].noun}s that could not be {JOBS[job].verb}")
