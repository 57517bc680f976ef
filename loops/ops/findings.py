"""Keeping what the detectors see, so that a page pays one query for it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from statistics import median_low
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, F, Q, Sum, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from loops.alerts.models import Alert
from loops.budgets.models import Spend
from loops.code.github.syncing import contradicted
from loops.code.repos.models import Attempt, Candidate, Item
from loops.engine.definitions import store
from loops.engine.models import Pause
from loops.ops.models import Finding, Round
from rulings import notices
from rulings.base import formats
from rulings.base.database import advisory_lock
from rulings.base.text import storable
from rulings.notices import AlertStage, Notice, Severity
from rulings.people.access import log, require_person
from rulings.people.models import Role, User

# MERGED detectors: Signs that the loops, or the people and checks that watch them, have gone slack. Pure functions.


DOLLAR = 10**9
FEWEST_DAYS = 5
FAR_ABOVE, RUNAWAY = 3, 10
MANY_ATTEMPTS = 3
FEWEST_CANDIDATES = 20
FEWEST_DECISIONS = 10
HASTY = timedelta(seconds=10)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
FLOOD = {"hour": (HOUR, 10), "day": (DAY, 30)}


class Symptom(NamedTuple):
    key: str
    severity: Severity
    sentence: str
    advice: str
    link: str
    newest: int = 0
    """When this rises, a finding that was dismissed is back."""


class Decision(NamedTuple):
    took: timedelta
    approved_as_asked: bool


class Change(NamedTuple):
    """A candidate, and when the thing in question happened to it."""

    pk: int
    at: datetime
    merged: bool = True
    approved: bool = False


def spend_above_norm(loop: str, last_day: int, days_before: Sequence[int]) -> Symptom | None:
    """In nano-dollars. Idle days are no part of the norm, or a weekly loop would be far above it at every run."""
    active = [spent for spent in days_before if spent > 0]
    if len(active) < FEWEST_DAYS:
        return None
    norm = median_low(active)
    if last_day < FAR_ABOVE * norm or last_day - norm < DOLLAR:
        return None
    runaway = last_day >= RUNAWAY * norm and last_day - norm >= RUNAWAY * DOLLAR
    return Symptom(
        f"spend:{loop}",
        Severity.S3 if runaway else Severity.S1,
        f"{loop} spent {formats.usd(last_day)} in 24 hours, against {formats.usd(norm)} on a usual day",
        "Open its dearest runs to see what changed. If it is not meant, disable the loop or give it a budget.",
        f"/loops/{loop}/",
    )


def repeated_attempts(pk: int, item: str, link: str, attempts: int) -> Symptom | None:
    if attempts < MANY_ATTEMPTS:
        return None
    return Symptom(
        f"attempts:{pk}",
        Severity.S2 if attempts >= 2 * MANY_ATTEMPTS else Severity.S1,
        f"{item} is still open after {attempts} attempts",
        "Read why they failed before allowing more. Narrow the task, or do it by hand.",
        link,
    )


def verifier_never_failed(repo: str, checked: int, ever_failed: bool) -> Symptom | None:
    if ever_failed or checked < FEWEST_CANDIDATES:
        return None
    return Symptom(
        f"lenient:{repo}",
        Severity.S2,
        f"The verifier of {repo} has passed all {checked:,} candidates, and never failed one",
        "Break the code on purpose and run the repository's `checks`. If they still pass, mend them.",
        f"/repos/{repo}/",
    )


def verifier_contradicted(repo: str, failed_in_ci: Sequence[Change]) -> Symptom | None:
    if not failed_in_ci:
        return None
    worst = max(failed_in_ci, key=lambda each: (each.merged, each.at))
    candidates = formats.count(len({each.pk for each in failed_in_ci}), "candidate")
    return Symptom(
        f"contradicted:{repo}",
        Severity.S3 if worst.merged else Severity.S2,
        f"CI failed {candidates} that the verifier of {repo} had passed",
        ("Revert or repair what was merged. " if worst.merged else "")
        + "Add what CI runs to the repository's `checks`.",
        f"/candidates/{worst.pk}/",
        _newest(failed_in_ci),
    )


def hasty_approvals(person: str, latest: Sequence[Decision]) -> Symptom | None:
    if len(latest) < FEWEST_DECISIONS or not all(each.approved_as_asked and each.took <= HASTY for each in latest):
        return None
    return Symptom(
        f"hasty:{person}",
        Severity.S2,
        f"{person} gave each of their last {len(latest)} approvals within {HASTY.seconds} seconds",
        "Read a few of those calls again. If they need no reading, replace the approval by a ruling that bounds them.",
        "/approvals/",
    )


def unread_merges(repo: str, unread: Sequence[Change], now: datetime) -> Symptom | None:
    """A merge that was ruled to need no approval gets a day to be read. One that was approved unread gets none."""
    overdue = [each for each in unread if each.approved or now - each.at > DAY]
    if not overdue:
        return None
    worst = max(overdue, key=lambda each: (each.approved, each.at))
    return Symptom(
        f"unread:{repo}",
        Severity.S2 if worst.approved else Severity.S1,
        f"Nobody has read {formats.count(len(overdue), 'change')} merged into {repo}",
        "Open each diff. If nobody has the time, have the loop merge less.",
        f"/candidates/{worst.pk}/",
        _newest(overdue),
    )


def alert_flood(sent: Sequence[datetime], now: datetime) -> Symptom | None:
    """Never above S1, which would answer a flood with one more alert."""
    for name, (length, most) in FLOOD.items():
        if (count := sum(now - at < length for at in sent)) >= most:
            advice = "Mend or disable the loop that most of them name, before people learn to ignore them."
            return Symptom(
                "flood:alerts", Severity.S1, f"{count} alerts went out in the last {name}", advice, "/alerts/"
            )
    return None


def pauses_left(loop: str, opened: Sequence[datetime], now: datetime) -> Symptom | None:
    """Never above S1: each of them sends its own alert when it becomes overdue."""
    left = [at for at in opened if now - at > DAY]
    if not left:
        return None
    return Symptom(
        f"pauses:{loop}",
        Severity.S1,
        f"{loop} has {formats.count(len(left), 'pause')} left for over a day",
        "Answer or deny what waits. To have a run halt when nobody does, set the limit `answer_minutes`.",
        "/approvals/",
        int(max(left).timestamp()),
    )


def _newest(changes: Sequence[Change]) -> int:
    return int(max(each.at for each in changes).timestamp())


# MERGED evidence: Reading what the detectors judge. Nothing here reads the journal, or walks the runs.


NORM_DAYS = 35
LATELY = timedelta(days=14)

Looked = Iterator[Symptom | None]


def look(now: datetime) -> list[Symptom]:
    watches = [_spend, _attempts, _verifiers, _contradictions, _approvals, _merges, _alerts, _pauses]
    return [seen for watch in watches for seen in watch(now) if seen]


def _spend(now: datetime) -> Looked:
    """What a called loop spends counts for the one that set it going."""
    lately = Spend.objects.filter(quarter__gt=now - DAY).values_list("lineage").annotate(Sum("usd"))
    last_day = Counter[str]()
    for lineage, usd in lately:
        last_day[lineage.partition("/")[0]] += usd
    before: dict[str, Counter[int]] = {loop: Counter() for loop, usd in last_day.items() if usd >= DOLLAR}
    for day in range(1, NORM_DAYS + 1) if before else ():
        spent = Spend.objects.filter(quarter__gt=now - (day + 1) * DAY, quarter__lte=now - day * DAY)
        for lineage, usd in spent.values_list("lineage").annotate(Sum("usd")):
            if (loop := lineage.partition("/")[0]) in before:
                before[loop][day] += usd
    for loop, days in before.items():
        yield spend_above_norm(loop, last_day[loop], list(days.values()))


def _attempts(now: datetime) -> Looked:
    """An item's own count starts again whenever a person allows more."""
    made = dict(Attempt.objects.filter(began_at__gt=now - LATELY).values_list("item").annotate(Count("pk")))
    often = [pk for pk, count in made.items() if count >= MANY_ATTEMPTS]
    tried = Item.objects.filter(Q(pk__in=often) | Q(attempts__gte=MANY_ATTEMPTS), closed_at=None)
    for item in tried.only("repo", "key", "attempts"):
        attempts = max(item.attempts, made.get(item.pk, 0))
        yield repeated_attempts(item.pk, str(item), item.get_absolute_url(), attempts)


def _verifiers(now: datetime) -> Looked:
    for repo in store.defined("repo").values_list("name", flat=True):
        checked, failed = 0, False
        for candidate in Candidate.objects.filter(item__repo=repo).only("checks").iterator(chunk_size=50):
            checked += bool(candidate.checks)
            if failed := bool(candidate.checks) and not candidate.passed:
                break
        yield verifier_never_failed(repo, checked, failed)


def _contradictions(now: datetime) -> Looked:
    failures = contradicted().filter(at__gt=now - LATELY)
    found = defaultdict(list)
    for repo, pk, at, state in failures.values_list("candidate__item__repo", "candidate", "at", "candidate__state"):
        found[repo].append(Change(pk, at, merged=state == Candidate.State.MERGED))
    for repo, changes in found.items():
        yield verifier_contradicted(repo, changes)


def _approvals(now: datetime) -> Looked:
    decided = Pause.objects.real().filter(
        kind=Pause.Kind.APPROVAL,
        outcome__in=[Pause.Outcome.APPROVED, Pause.Outcome.DENIED],
        decided_at__gt=now - LATELY,
    )
    place = Window(RowNumber(), partition_by="decided_by", order_by=F("decided_at").desc())
    latest = decided.annotate(place=place).filter(place__lte=FEWEST_DECISIONS)
    found = defaultdict(list)
    for person, opened, at, outcome, edited in latest.values_list(
        "decided_by", "opened_at", "decided_at", "outcome", "edited_args"
    ):
        assert at
        found[person].append(Decision(at - opened, outcome == Pause.Outcome.APPROVED and edited is None))
    for person, decisions in found.items():
        yield hasty_approvals(person, decisions)


def _merges(now: datetime) -> Looked:
    unread = Candidate.objects.filter(state=Candidate.State.MERGED, closed_at__gt=now - LATELY, first_read_at=None)
    found = defaultdict(list)
    for repo, pk, at, approver in unread.values_list("item__repo", "pk", "closed_at", "approved_by"):
        found[repo].append(Change(pk, at or now, approved=bool(approver)))
    for repo, changes in found.items():
        yield unread_merges(repo, changes, now)


def _alerts(now: datetime) -> Looked:
    yield alert_flood(list(Alert.objects.filter(at__gt=now - DAY).values_list("at", flat=True)), now)


def _pauses(now: datetime) -> Looked:
    found = defaultdict(list)
    for loop, opened in Pause.objects.real().open().values_list("run__loop__name", "opened_at"):
        found[loop].append(opened)
    for loop, times in found.items():
        yield pauses_left(loop, times, now)


# MERGED findings: Keeping what the detectors see, so that a page pays one query for it.


def refresh() -> None:
    """The scheduler's chore. A dismissed finding is back once it is graver, or has new evidence."""
    now = timezone.now()
    current = look(now)  # Before the transaction, which on SQLite holds up every run.
    with transaction.atomic():
        advisory_lock("findings")
        known = Finding.objects.in_bulk(field_name="key")
        for seen in current:
            fields = seen._asdict()
            if (old := known.pop(seen.key, None)) is None:
                Finding.objects.create(**fields, since=now)
                continue
            if seen.severity > old.severity or seen.newest > old.newest:
                fields["dismissed_by"] = ""
            if any(getattr(old, name) != value for name, value in fields.items()):
                Finding.objects.filter(pk=old.pk).update(**fields)
        Finding.objects.filter(key__in=known).delete()
        Round(Round.Watch.FINDINGS, now).save()


@notices.only_if(lambda now: Finding.objects.filter(dismissed_by=""))
def finding_notices() -> Iterator[Notice]:
    for each in Finding.objects.filter(dismissed_by=""):
        stage = AlertStage(each.grade.name) if each.grade >= Severity.S2 else None
        yield Notice(f"finding:{each.key}", each.grade, each.sentence, each.link, each.since, each.advice, alert=stage)


@transaction.atomic
def dismiss(by: User, key: str) -> None:
    require_person(by, Role.OPERATOR, "dismiss a finding")
    advisory_lock("findings")
    if finding := Finding.objects.filter(key=storable(key), dismissed_by="").first():
        finding.dismissed_by = by.username
        finding.save(update_fields=["dismissed_by"])
        log(by, f"dismissed the finding “{finding}”")
