"""How far a loop may go in a repository. Only a ruling raises that, and a harmful halt takes it back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from loops.engine.definitions import store
from loops.engine.halts import advice
from loops.engine.models import Run
from loops.repos.models import Attempt, Hold, Report
from loops.repos.rule_kinds import MEANINGS, Autonomy, among
from rulings import notices
from rulings.law import book
from rulings.law.models import Ruling
from rulings.notices import Notice, Severity, Stage


@dataclass(frozen=True)
class Level:
    number: int
    why: str
    ruling: Ruling | None = None
    """The one that sets it."""
    hold: Hold | None = None
    """The halt that keeps it below what was ruled."""
    since: datetime | None = None
    """Reports from before this earn nothing."""

    def __str__(self) -> str:
        return f"L{self.number}"

    @property
    def meaning(self) -> str:
        return MEANINGS[self.number]


def level(loops: tuple[str, ...], repo: str) -> Level:
    """It is that of the root loop, so a loop gains nothing by calling one that is trusted more."""
    law = book.current()
    if law.fault:
        return Level(1, "Case law fails verification, so every loop is at L1 until an owner restores it.")
    return decide(law.in_force(timezone.now()).rulings, loops[0], repo, Hold.objects.filter(loop=loops[0]).first())


def decide(in_force: Sequence[Ruling], loop: str, repo: str, hold: Hold | None) -> Level:
    ruled = list(among(in_force, Autonomy, (loop,), repo))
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
    """In the halt's own transaction, and in a row of its own, because a resume wipes the run's reason."""
    if run.is_real and run.reason and advice(run.reason).severity == Severity.S3:
        halt = {"run": run.pk, "reason": run.reason, "at": timezone.now()}
        Hold.objects.update_or_create(loop=run.loops[0], defaults=halt)


def holds_that_bite() -> Iterator[tuple[Hold, list[str]]]:
    """Each with the repositories in which it keeps its loop below what was ruled."""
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
        if concerned and (held := [repo for repo in repos if decide(rulings, hold.loop, repo, hold).hold]):
            yield hold, held


@notices.only_if(lambda now: Hold.objects.all())
def held_loops() -> Iterator[Notice]:
    for hold, repos in holds_that_bite():
        sentence = f"{hold.loop} is held at L1 until the owner rules again"
        detail = f"After the halt of run {hold.run}, it only reports in {', '.join(repos)}."
        link = f"/loops/{hold.loop}/#autonomy"
        yield Notice(f"autonomy:{hold.loop}", Severity.S3, sentence, link, hold.at, detail, alert=Stage())
