"""The whole experiment: set up an empty console, work runs through each fault, and return a record of what happened."""

import random
import time
from argparse import Namespace
from typing import Any

from django.conf import settings
from django.db.models import Sum

from benchmarks.chaos import workload
from benchmarks.chaos.audit import Record
from benchmarks.chaos.faults import Faults, wait_for
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.outside import Outside
from benchmarks.chaos.person import Person, unless_database_fails
from benchmarks.chaos.servers import Stuck
from console.processes.lifetime import Chore, repeating
from loops.budgets.models import Spend
from loops.engine.applying import apply_text
from loops.engine.models import Event, Pause, Run, State
from rulings.people.models import Role, User


def run(options: Namespace, outside: Outside, provider: str, fleet: Fleet, servers: dict[str, Any]) -> Record:
    jobs = list(outside.jobs.values())
    budget = workload.budget_for(jobs)
    owner = User.objects.create(username="owner", role=Role.OWNER)
    (tools := settings.LOOPCOURT_HOME / "tools").mkdir(exist_ok=True)
    (tools / "shop.py").write_text(workload.TOOLS)
    apply_text(owner, workload.definitions(provider, budget), "chaos.yaml")
    person, waves, done = Person(owner, options.seed, outside, fleet), [], []

    def start_runs() -> None:
        for job in waves.pop(0):
            wait_for("a run to be accepted", lambda job=job: person.start(job))

    faults = Faults(random.Random(options.seed), outside, fleet, start_runs, options.outage, **servers)
    plan = [fault for _ in range(options.rounds) for fault in faults.one_round()]
    waves += [jobs[len(jobs) * n // len(plan) : len(jobs) * (n + 1) // len(plan)] for n in range(len(plan))]
    backlog = max(len(waves[0]), 20)
    moving = Run.objects.filter(state__in=[State.QUEUED, State.RUNNING])
    commands = [["worker"]] * options.workers + [["scheduler"]] * 2
    try:
        for command in [["serve", "--port", "0"]] if faults.disk else commands:
            fleet.start(command)
        with repeating(0.3, Chore("answer pauses", lambda: unless_database_fails(person.answer_pauses))):
            for fault in plan:
                wait_for("the runs to catch up", lambda: moving.count() <= backlog)
                done.append(fault())
                options.progress(f"{len(done)} of {len(plan)}: {done[-1]}")
            _finish_runs(fleet, person)
        for member in list(fleet.members):
            fleet.drain(member)
    except Stuck as stuck:
        fleet.mishaps.append(str(stuck))
    books = Spend.objects.aggregate(spent=Sum("usd", default=0), reserved=Sum("reserved_usd", default=0))
    books |= Run.objects.aggregate(runs=Sum("cost", default=0))
    return {
        "title": f"The {options.size} size, seed {options.seed}",
        "faults": done,
        "jobs": {job.name: job.loop for job in jobs},
        "budget": budget,
        "effects": outside.effects,
        "billed": outside.billed,
        "turned_away": outside.turned_away,
        "decisions": person.decisions,
        "decided_twice": person.decided_twice,
        "doubts": person.doubts,
        "drains": fleet.drains,
        "mishaps": fleet.mishaps,
        "runs": {key: reason or state for key, reason, state in Run.objects.values_list("key", "reason", "state")},
        "books": {name: int(amount) for name, amount in books.items()},
        "reclaims": Event.objects.filter(kind="reclaimed").count(),
        "resumes": Event.objects.filter(kind="resumed").count(),
    }


def _finish_runs(fleet: Fleet, person: Person) -> None:
    """Wait until every run has ended, replacing the workers when the person needs that to rule a call out."""

    def unsure() -> bool:
        asked = Pause.objects.open().filter(pk__in=list(person.unsure_since)).values_list("pk", flat=True)
        old = [since for pk in asked if (since := person.unsure_since[pk]) < time.monotonic() - 1]
        return any(not fleet.all_started_since(since) for since in old)

    def unfinished() -> int:
        return Run.objects.live().count() + Run.objects.filter(state=State.FAILED, reclaims__gt=0).count()

    while left := unfinished():
        wait_for("the last runs to end", lambda: unfinished() != left or unsure(), every=0.3)
        if unsure():
            for member in [member for member in fleet.members if member.works]:
                fleet.drain(member)
                fleet.start(member.command)
