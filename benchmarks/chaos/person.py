"""The operator, who starts runs and answers pauses through the services that the pages use."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from django.db import Error, connection

from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.outside import Outside
from benchmarks.chaos.workload import Job
from loops.engine import pauses, runs, store, worker
from loops.engine.models import Pause, Run, State
from rulings.base.errors import Refused
from rulings.people.models import User

T = TypeVar("T")


def unless_database_fails(ask: Callable[[], T]) -> T | None:
    """Return what `ask` does, or None while the database is down, locked or full."""
    try:
        return ask()
    except Error:
        connection.close()
        return None


class Person:
    def __init__(self, user: User, seed: int, outside: Outside, fleet: Fleet) -> None:
        self.user, self.seed, self.outside, self.fleet = user, seed, outside, fleet
        self.decisions: dict[int, dict[str, Any]] = {}
        self.decided_twice: list[int] = []
        self.doubts: dict[int, bool] = {}
        self.unsure_since: dict[int, float] = {}

    def start(self, job: Job) -> Run:
        return runs.create(store.get("loop", job.loop), {"job": job.name}, started_by=self.user.username, key=job.name)

    def answer_pauses(self) -> None:
        for pause in Pause.objects.open().select_related("run", "entry"):
            with suppress(Refused):
                (self._decide if pause.kind == Pause.Kind.APPROVAL else self._answer_doubt)(pause)
        for run in Run.objects.filter(state=State.FAILED, reclaims__gte=worker.MOST_RECLAIMS):
            runs.resume(self.user, run)

    def _decide(self, pause: Pause) -> None:
        job = pause.args["job"]
        amount = random.Random(f"{self.seed} {job} {pause.entry.path}").choice([40, 40, 40, 40, 25, None])
        # Written down first: the decision may be committed, and the word of it lost.
        self.decisions[pause.pk] = {"job": job, "amount": amount}
        if amount:
            pauses.approve(self.user, pause, pause.digest, None if amount == 40 else {"job": job, "amount": amount})
        else:
            pauses.deny(self.user, pause, "Not this one.", pause.digest)
        pauses.approve(self.user, pause, pause.digest)
        self.decided_twice.append(pause.pk)

    def _answer_doubt(self, pause: Pause) -> None:
        """Say whether a call happened. It may yet come from a frozen worker, so "no" waits until all are replaced."""
        settled = self.fleet.all_started_since(self.unsure_since.setdefault(pause.pk, time.monotonic()))
        key = f"{pause.run.pk}-{int(pause.run.created_at.timestamp())}/{pause.entry.path}"
        if happened := self.outside.has_seen(key):
            self.doubts[pause.pk] = happened
            pauses.confirm(self.user, pause, seen=pause.digest)
        elif settled:
            self.doubts[pause.pk] = happened
            pauses.retry(self.user, pause, pause.digest)
