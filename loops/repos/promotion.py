"""A week of accurate reports earns a loop a proposal. It changes nothing until the owner rules."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from loops.engine.models import Run
from loops.repos import autonomy
from loops.repos.autonomy import Level
from loops.repos.models import Report
from loops.repos.rule_kinds import MEANINGS, Autonomy
from rulings.errors import Refused
from rulings.law import book
from rulings.law.drafts import Draft
from rulings.proposals import evidence, filing
from rulings.proposals.evidence import Exhibit
from rulings.proposals.models import Proposal

DAYS = 7
FEWEST_MARKED = 10
PERCENT_RIGHT = 90
FILED_BY = "Loopcourt"


class Mark(NamedTuple):
    report: int
    at: datetime
    """When the report was made."""
    right: bool


@dataclass(frozen=True)
class Record:
    marks: list[Mark]
    """Newest first."""
    days: int

    @property
    def right(self) -> int:
        return sum(mark.right for mark in self.marks)

    @property
    def percent(self) -> int:
        """Rounded down, so that it reads 90 only when it is."""
        return 100 * self.right // len(self.marks) if self.marks else 0

    @property
    def earns_a_proposal(self) -> bool:
        return self.days >= DAYS and len(self.marks) >= FEWEST_MARKED and self.percent >= PERCENT_RIGHT


def record_of(newest_first: Iterable[Mark], now: datetime) -> Record:
    """It reaches back just far enough to span a week and ten marks, so an old bad spell is lived down."""
    marks: list[Mark] = []
    for mark in newest_first:
        if len(marks) >= FEWEST_MARKED and (now - marks[-1].at).days >= DAYS and mark.at < marks[-1].at:
            break
        marks.append(mark)
    return Record(marks, (now - marks[-1].at).days if marks else 0)


@dataclass(frozen=True)
class Standing:
    loop: str
    repo: str
    level: Level
    record: Record

    @property
    def can_rise(self) -> bool:
        return self.level.number < max(MEANINGS) and not self.level.hold and not book.current().fault

    @property
    def proposal(self) -> Proposal | None:
        """The latest that asks for the next level, unless it is spent."""
        return Proposal.objects.filter(gist=self.case().gist).exclude(answer="accepted").first()

    def case(self) -> filing.Case:
        loop, repo, record, old, to = self.loop, self.repo, self.record, self.level.ruling, self.level.number + 1
        # A wider ruling must go on binding the rest. The new one is later, and so holds here all the same.
        replaced = old.number if old and (old.loops, old.rule.get("repo")) == ([loop], repo) else None
        rule = Autonomy.model_validate({"repo": repo, "level": to})
        text = f"{loop} is at L{to} in {repo}: it {MEANINGS[to]}."
        argument = (
            f"People marked {len(record.marks)} of its reports from the last {record.days} days, and {record.right} "
            f"were right ({record.percent}%). At {self.level} it {self.level.meaning}. At L{to} it {MEANINGS[to]}."
        )
        cited = [f"report:{mark.report}" for mark in record.marks[: filing.MOST_EVIDENCE]]
        draft = Draft(text=text, rule=rule, loops=[loop], supersedes=replaced)
        return filing.Case(f"Promote {loop} to L{to} in {repo}", argument, cited[::-1], draft, replaced, restates=True)


def standing(loop: str, repo: str) -> Standing:
    level = autonomy.level((loop,), repo)
    marked = Report.objects.filter(loop=loop, item__repo=repo, right__isnull=False).order_by("-at", "-pk")
    if level.since:
        marked = marked.filter(at__gte=level.since)
    marks = (Mark(pk, at, bool(right)) for pk, at, right in marked.values_list("pk", "at", "right"))
    return Standing(loop, repo, level, record_of(marks, timezone.now()))


def repos_of(loop: str) -> list[str]:
    """Those on which it has reported."""
    return list(Report.objects.filter(loop=loop).order_by("item__repo").values_list("item__repo", flat=True).distinct())


def consider(loop: str, repo: str) -> None:
    found = standing(loop, repo)
    if found.can_rise and found.record.earns_a_proposal:
        with suppress(Refused):  # Answered already, or there is no room. The next mark or run tries again.
            filing.file(found.case(), FILED_BY, new_evidence=FEWEST_MARKED)


def consider_after_a_run(run: Run, **kwargs: Any) -> None:
    """The week can fill up with no new mark."""

    def consider_its_loop() -> None:
        for repo in repos_of(run.lineage):
            consider(run.lineage, repo)

    if run.is_real and not run.parent_id:
        transaction.on_commit(consider_its_loop, robust=True)


def exhibits(keys: list[str]) -> Iterator[tuple[str, Exhibit]]:
    for report in Report.objects.filter(pk__in=evidence.ids(keys)).select_related("item"):
        verdict = {True: "is marked right", False: "is marked wrong", None: "is not marked"}[report.right]
        sentence = f"The report of {report.loop} on {report.item} {verdict}"
        yield str(report.pk), Exhibit(sentence, report.item.get_absolute_url(), report.at, report.reason)
