"""Whether the ledger is helping: what lies idle, how its jobs went, and what keeping it costs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from loops.code.ledger.board import Board, Row
from loops.code.ledger.models import UPKEEP_PERCENT, Evidence, Job, Node
from loops.engine.models import Entry, Event, Pause, Run
from rulings import notices
from rulings.base import formats
from rulings.notices import Notice, Severity
from rulings.people.access import log, require_person
from rulings.people.models import Activity, Role, User

STALE_DAYS, REPORT_DAYS = 7, 30
LEDGER_TOOLS = frozenset({"read_ledger", "add_goal", "link_goals", "note_goal"})

Where = tuple[int, str]
"""A run, and a path in its journal."""


@dataclass(frozen=True)
class Summary:
    """The entries that lie idle, and the jobs that have ended lately, newest first."""

    stale: list[Row]
    jobs: list[Job]

    @property
    def totals(self) -> dict[str, int]:
        names = ["restarts", "interventions", "repairs", "tokens", "upkeep_tokens"]
        return {name: sum(getattr(job, name) for job in self.jobs) for name in names}

    @property
    def upkeep(self) -> float | None:
        totals = self.totals
        return totals["upkeep_tokens"] / totals["tokens"] if totals["tokens"] else None

    @property
    def upkeep_in_words(self) -> str:
        upkeep, tokens = self.totals["upkeep_tokens"], self.totals["tokens"]
        return formats.percent(upkeep, tokens, threshold=UPKEEP_PERCENT) if tokens else ""


def summarize() -> Summary:
    now = timezone.now()
    # Of a blocked goal, it is what blocks it that lies idle. A check lies idle with its goal.
    idle = (row for row in Board().rows.values() if row.state not in ("done", "blocked") and not row.goal)
    stale = [row for row in idle if now - row.last_moved > timedelta(days=STALE_DAYS)]
    recent = Job.objects.filter(began_at__gte=now - timedelta(days=REPORT_DAYS), run__isnull=False)
    jobs = list(recent.exclude(pk__in=Job.objects.holding()).select_related("goal", "run").order_by("-pk"))
    for job in jobs:
        if job.run and not job.measured:  # It was stopped, and no job has begun since.
            _measure(job, job.run)
    return Summary(stale, jobs)


def measure_ended_jobs() -> None:
    for job in Job.objects.filter(measured=False).exclude(pk__in=Job.objects.holding()).select_related("run"):
        if job.run:
            _measure(job, job.run)
        job.measured = True
        job.save()


def _measure(job: Job, run: Run) -> None:
    """Fill in a job's figures from the journals of its run and that run's children. The job is not saved."""
    family = [run.pk, *(each.pk for each in run.offspring())]
    entries = Entry.objects.filter(run__in=family)
    turns: dict[Where, int] = defaultdict(int)
    for turn in entries.filter(kind=Entry.Kind.MODEL):
        turns[turn.run_id, turn.path] += turn.input_tokens + turn.output_tokens
    calls = [((call.run_id, call.path), call.name) for call in entries.filter(kind=Entry.Kind.TOOL)]
    job.tokens = run.input_tokens + run.output_tokens  # With its children's, and with a coding CLI's.
    job.upkeep_tokens = upkeep_tokens(turns, calls)
    job.warns = is_high(job.upkeep_tokens, job.tokens)

    had_an_earlier_job = Job.objects.filter(goal=job.goal_id, pk__lt=job.pk).exists()
    restarts = Event.objects.filter(Q(run=run, kind="resumed") | Q(run__in=family, kind="reclaimed"))
    job.restarts = had_an_earlier_job + restarts.count()
    acts = Activity.objects.filter(subject__in=[f"run:{pk}" for pk in [*run.ancestors, *family]], at__gte=job.began_at)
    steered = acts.filter(Q(did__startswith="stopped run") | Q(did__startswith="resumed run"))
    job.interventions = steered.count() + Pause.objects.filter(run__in=family).exclude(decided_by="").count()
    verdicts = entries.filter(kind=Entry.Kind.NOTE, name="check", path__contains="attempt-").select_related("body")
    beside = f"{run.parent_path.removesuffix('work')}check-"
    failed = Evidence.objects.filter(passed=False, run__parent=run.parent_id, run__parent_path__startswith=beside)
    job.repairs = sum(not verdict.body.result["passed"] for verdict in verdicts) + failed.count()


def upkeep_tokens(turns: Mapping[Where, int], calls: Iterable[tuple[Where, str]]) -> int:
    """Return the tokens of the turns that called the ledger's tools and no other."""
    called = defaultdict(set)
    for (run, path), name in calls:
        called[run, path.rpartition("/")[0]].add(name)
    spent = ((called.get((run, path.removesuffix("/again"))), tokens) for (run, path), tokens in turns.items())
    return sum(tokens for names, tokens in spent if names and names <= LEDGER_TOOLS)


def is_high(upkeep: int, tokens: int) -> bool:
    return upkeep * 100 > tokens * UPKEEP_PERCENT


@transaction.atomic
def acknowledge_upkeep(by: User) -> None:
    """Clear the warning of high upkeep, so that the count of such jobs starts again."""
    require_person(by, Role.OPERATOR, "acknowledge a warning")
    if Job.objects.filter(warns=True).update(warns=False):
        log(by, "acknowledged the ledger's upkeep")


@notices.only_if(lambda now: Job.objects.filter(warns=True))
def high_upkeep() -> Iterator[Notice]:
    if len(times := list(Job.objects.filter(warns=True).values_list("began_at", flat=True))) >= 2:
        sentence = f"Keeping the ledger took more than {UPKEEP_PERCENT}% of the tokens in {len(times)} jobs."
        fix = "Have agents write to it less often, or in the same turn as other work."
        yield Notice("ledger:upkeep", Severity.S1, sentence, "/ledger/report/", times[1], fix)


@notices.only_if(lambda now: Node.objects.exclude(handed_back=""))
def goals_handed_back() -> Iterator[Notice]:
    for goal in Node.objects.exclude(handed_back="").defer("notes", "input", "extra"):
        sentence = f"The goal {goal} needs a person."
        link = goal.get_absolute_url()
        yield Notice(f"ledger:goal-{goal.pk}", Severity.ATTENTION, sentence, link, goal.touched_at, goal.handed_back)
