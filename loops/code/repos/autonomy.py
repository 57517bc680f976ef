"""How far a loop may go in a repository.

Only a ruling raises a loop's level, and a harmful halt takes it back. A week of accurate reports earns the loop a
proposal, which changes nothing until the owner rules.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from loops.code.repos.models import Attempt, Hold, Report
from loops.code.repos.rule_kinds import LEVELS, Autonomy, binding_rules
from loops.engine import store
from loops.engine.halts import advice
from loops.engine.models import Run
from rulings import notices
from rulings.base.errors import Refused
from rulings.law import book
from rulings.law.drafts import Draft
from rulings.law.models import Ruling
from rulings.notices import AlertStage, Notice, Severity
from rulings.proposals import filing
from rulings.proposals.filing import Exhibit
from rulings.proposals.models import Proposal

DAYS = 7
FEWEST_MARKED = 10
PERCENT_RIGHT = 90


@dataclass(frozen=True)
class Level:
    number: int
    why: str
    ruling: Ruling | None = None
    """The ruling that sets it."""
    hold: Hold | None = None
    """The halt that keeps it below what was ruled."""
    since: datetime | None = None
    """The time from which the loop's reports count toward its next level."""

    def __str__(self) -> str:
        return f"L{self.number}"

    @property
    def meaning(self) -> str:
        return LEVELS[self.number]


def level_of(loops: tuple[str, ...], repo: str) -> Level:
    """Return the level of the outermost loop, so that a loop gains nothing by calling one that is trusted more."""
    law = book.current()
    if law.fault:
        return Level(1, "Case law fails verification, so every loop is at L1 until an owner restores it.")
    return level_under(law.in_force(timezone.now()).rulings, loops[0], repo, Hold.objects.filter(loop=loops[0]).first())


def level_under(in_force: Sequence[Ruling], loop: str, repo: str, hold: Hold | None) -> Level:
    ruled = list(binding_rules(in_force, Autonomy, (loop,), repo))
    if not ruled:
        return Level(1, f"No ruling promotes {loop} in {repo}, so it is at L1.", since=hold.at if hold else None)
    ruling, rule = ruled[-1]
    if hold and hold.at >= ruling.recorded_at and rule.level > 1:
        why = (
            f"Run {hold.run} had an S3 halt ({advice(hold.reason).title.lower()}), "
            f"so {loop} is held at L1 until the owner rules again. {ruling} had put it at L{rule.level}."
        )
        return Level(1, why, hold=hold, since=hold.at)
    since = max(ruling.starts_at, hold.at) if hold else ruling.starts_at
    return Level(rule.level, f"{ruling} puts {loop} at L{rule.level} in {repo}.", ruling, since=since)


def hold_after_a_harmful_halt(run: Run, **kwargs: Any) -> None:
    """Record an S3 halt in its own transaction. It needs a row, as a resume wipes the run's reason."""
    if run.is_real and run.reason and advice(run.reason).severity == Severity.S3:
        halt = {"run": run.pk, "reason": run.reason, "at": timezone.now()}
        Hold.objects.update_or_create(loop=run.loops[0], defaults=halt)


def holds_in_effect() -> Iterator[tuple[Hold, list[str]]]:
    """Yield each hold, with the repositories in which it keeps its loop below the level that was ruled."""
    loop = OuterRef("loop")
    reported = Exists(Report.objects.filter(loop=loop))
    worked = Exists(Attempt.objects.filter(Q(run__root__loop__name=loop) | Q(run__root=None, run__loop__name=loop)))
    if not (holds := list(Hold.objects.annotate(in_a_repo=reported | worked))):
        return
    in_force = book.current().in_force(timezone.now()).rulings
    if not (rulings := [ruling for ruling in in_force if isinstance(ruling.enforced_rule, Autonomy)]):
        return
    repos = list(store.defined("repo").values_list("name", flat=True))
    for hold in holds:
        # A ruling for every loop also covers those that have nothing to do with code.
        concerned = hold.in_a_repo or any(hold.loop in ruling.loops for ruling in rulings)
        if concerned and (held := [repo for repo in repos if level_under(rulings, hold.loop, repo, hold).hold]):
            yield hold, held


@notices.only_if(lambda now: Hold.objects.all())
def held_loops() -> Iterator[Notice]:
    for hold, repos in holds_in_effect():
        sentence = f"{hold.loop} is held at L1 until the owner rules again"
        detail = f"After the halt of run {hold.run}, it only reports in {', '.join(repos)}."
        link = f"/loops/{hold.loop}/#autonomy"
        yield Notice(f"autonomy:{hold.loop}", Severity.S3, sentence, link, hold.at, detail, alert=AlertStage())


class MarkedReport(NamedTuple):
    """A person's mark on a report, with the time when the report was made."""

    report: int
    at: datetime
    right: bool


@dataclass(frozen=True)
class TrackRecord:
    """The marks that count toward a loop's next level, newest first, and the days that they span."""

    marks: list[MarkedReport]
    days: int

    @property
    def right(self) -> int:
        return sum(mark.right for mark in self.marks)

    @property
    def percent(self) -> int:
        """The share of the marks that say right, rounded down so that it reads 90 only when it is."""
        return 100 * self.right // len(self.marks) if self.marks else 0

    @property
    def earns_a_proposal(self) -> bool:
        return self.days >= DAYS and len(self.marks) >= FEWEST_MARKED and self.percent >= PERCENT_RIGHT


def record_of(newest_first: Iterable[MarkedReport], now: datetime) -> TrackRecord:
    """Take just enough marks to span a week and number ten, so that an old bad spell is lived down."""
    marks: list[MarkedReport] = []
    for mark in newest_first:
        if len(marks) >= FEWEST_MARKED and (now - marks[-1].at).days >= DAYS and mark.at < marks[-1].at:
            break
        marks.append(mark)
    return TrackRecord(marks, (now - marks[-1].at).days if marks else 0)


@dataclass(frozen=True)
class Progress:
    """A loop's level in one repository, and how near it is to a proposal for the next."""

    loop: str
    repo: str
    level: Level
    record: TrackRecord

    @property
    def can_rise(self) -> bool:
        return self.level.number < max(LEVELS) and not self.level.hold and not book.current().fault

    @property
    def proposal(self) -> Proposal | None:
        """The latest proposal of the next level, unless it has been accepted."""
        return Proposal.objects.filter(gist=self.case().gist).exclude(answer="accepted").first()

    def case(self) -> filing.ProposalDraft:
        loop, repo, record, old, to = self.loop, self.repo, self.record, self.level.ruling, self.level.number + 1
        # A wider ruling must go on binding the rest. The new one is later, and so holds here all the same.
        replaced = old.number if old and (old.loops, old.rule.get("repo")) == ([loop], repo) else None
        rule = Autonomy.model_validate({"repo": repo, "level": to})
        text = f"{loop} is at L{to} in {repo}: it {LEVELS[to]}."
        argument = (
            f"People marked {len(record.marks)} of its reports from the last {record.days} days, and {record.right} "
            f"were right ({record.percent}%). At {self.level} it {self.level.meaning}. At L{to} it {LEVELS[to]}."
        )
        cited = [f"report:{mark.report}" for mark in record.marks[: filing.MOST_EVIDENCE]]
        draft = Draft(text=text, rule=rule, loops=[loop], supersedes=replaced)
        title = f"Promote {loop} to L{to} in {repo}"
        return filing.ProposalDraft(title, argument, cited[::-1], draft, replaced, restates=True)


def progress_of(loop: str, repo: str) -> Progress:
    level = level_of((loop,), repo)
    marked = Report.objects.filter(loop=loop, item__repo=repo, right__isnull=False).order_by("-at", "-pk")
    if level.since:
        marked = marked.filter(at__gte=level.since)
    marks = (MarkedReport(pk, at, bool(right)) for pk, at, right in marked.values_list("pk", "at", "right"))
    return Progress(loop, repo, level, record_of(marks, timezone.now()))


def repos_of(loop: str) -> list[str]:
    """Return the repositories on which the loop has reported."""
    return list(Report.objects.filter(loop=loop).order_by("item__repo").values_list("item__repo", flat=True).distinct())


def propose_if_earned(loop: str, repo: str) -> None:
    found = progress_of(loop, repo)
    if found.can_rise and found.record.earns_a_proposal:
        with suppress(Refused):  # Answered already, or there is no room. The next mark or run tries again.
            filing.file(found.case(), "Loopcourt", new_evidence=FEWEST_MARKED)


def propose_after_a_run(run: Run, **kwargs: Any) -> None:
    """File any promotion that the run's loop has earned, since its week can fill up with no new mark."""

    def propose_for_its_loop() -> None:
        for repo in repos_of(run.lineage):
            propose_if_earned(run.lineage, repo)

    if run.is_real and not run.parent_id:
        transaction.on_commit(propose_for_its_loop, robust=True)


def exhibits(keys: list[str]) -> Iterator[tuple[str, Exhibit]]:
    """Yield the reports with these ids as a proposal's evidence."""
    for report in Report.objects.filter(pk__in=filing.row_ids(keys)).select_related("item"):
        verdict = {True: "is marked right", False: "is marked wrong", None: "is not marked"}[report.right]
        sentence = f"The report of {report.loop} on {report.item} {verdict}"
        yield str(report.pk), Exhibit(sentence, report.item.get_absolute_url(), report.at, report.reason)
