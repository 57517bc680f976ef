"""Who works on an item, how many attempts it gets before a person must look, and loops' reports on it."""

from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, Literal

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone
from pydantic import Field

from loops.code.repos import autonomy
from loops.code.repos.models import Item, Report
from loops.engine import store
from loops.engine.models import Run
from loops.engine.values import safe_text, shorten
from loops.tools import Call, tool
from rulings import notices
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.law.judging import RulingObjection, cite
from rulings.law.rules import Attempt, Effect, Objection
from rulings.notices import AlertStage, Notice, Severity
from rulings.people.access import log, require_person
from rulings.people.models import Role, User

MOST_ATTEMPTS = 3
MOST_NOTICES = 3  # More of one repository's are folded into one notice.
LONGEST_TEXT = 2000
ESCALATED = Q(escalated_at__isnull=False, closed_at=None)

Words = Annotated[str, Field(min_length=1, max_length=LONGEST_TEXT)]


class OutOfAttempts(Refused):
    """The item has had all its attempts, which halts the run rather than failing it."""


def get(repo: str, key: str) -> Item:
    if f"{repo}{key}".isprintable() and (item := Item.objects.filter(repo=repo, key=key).first()):
        return item
    raise Refused(f"The repository {repo!r} has no item {key!r}.", "Its page lists them.")


@transaction.atomic
def hold(item: Item, run: Run) -> None:
    """Reserve the item for this run until the run ends, or refuse if another run has it."""
    advisory_lock("repository items")
    item.refresh_from_db()
    if item.closed_at:
        raise Refused(f"{item} has been closed, so there is nothing to do.")
    if item.held_by_id and item.held_by_id not in run.family:
        raise Refused(f"Run {item.held_by_id} is working on {item}.", "Wait for it, or stop it.")
    if not item.held_by_id:
        item.held_by_id = run.pk
        item.save(update_fields=["held_by"])


def count_attempt(item: Item) -> None:
    """Use up one attempt of an item that the caller holds."""
    if item.attempts >= MOST_ATTEMPTS:
        raise OutOfAttempts(f"{item} has had its {MOST_ATTEMPTS} attempts.", "A person can allow more, on its page.")
    item.attempts += 1
    item.save(update_fields=["attempts"])


def give_back_attempt(item: Item) -> None:
    Item.objects.filter(pk=item.pk, attempts__gt=0).update(attempts=F("attempts") - 1)


def escalate(item: Item, why: str) -> None:
    """Hand the item to a person, unless it is with one already."""
    Item.objects.filter(pk=item.pk, escalated_at=None).update(escalated_at=timezone.now(), escalation=why)


def close(item: Item) -> None:
    Item.objects.filter(pk=item.pk, closed_at=None).update(closed_at=timezone.now())


@transaction.atomic
def allow_more(by: User, item: Item) -> None:
    require_person(by, Role.OPERATOR, "allow more attempts")
    Item.objects.filter(pk=item.pk).update(attempts=0, escalated_at=None, escalation="")
    log(by, f"allowed {MOST_ATTEMPTS} more attempts on {item}", f"repo:{item.repo}")


def release_when_the_run_ends(run: Run, **kwargs: Any) -> None:
    Item.objects.filter(held_by=run.pk).update(held_by=None)


@notices.only_if(lambda now: Item.objects.filter(ESCALATED))
def escalated_items() -> Iterator[Notice]:
    """Yield notices of the items that the loops have given up on."""
    waiting = Item.objects.filter(ESCALATED, repo__in=store.defined("repo").values("name"))
    for repo, group in groupby(waiting.defer("text", "facts").order_by("repo", "escalated_at"), lambda item: item.repo):
        items = [(item, item.escalated_at) for item in group if item.escalated_at]
        if len(items) <= MOST_NOTICES:
            for item, since in items:
                sentence, link = f"{item} needs a person: {item.title}", item.get_absolute_url()
                yield Notice(f"item:{item.pk}", Severity.S2, sentence, link, since, item.escalation, alert=AlertStage())
        else:
            sentence, link = f"{len(items)} items of {repo} need a person", f"/repos/{repo}/?state=escalated"
            (_, since), (newest, _) = items[0], items[-1]
            news = AlertStage(str(newest.pk))
            yield Notice(f"item:of-{repo}", Severity.S2, sentence, link, since, newest.escalation, len(items), news)


@transaction.atomic
def file_report(item: Item, run: Run, priority: str, reason: str, next_action: str) -> Report:
    """File a run's one report on an item. The run may reword it until a person has marked it."""
    if priority not in Report.Priority.values:
        raise Refused(f"{priority!r} is not a priority.", "Choose high, medium or low.")
    if not (reason.strip() and next_action.strip()):
        raise Refused("The reason or the next action is empty.", "A report needs both.")
    reason, next_action = (shorten(safe_text(text.strip()), LONGEST_TEXT) for text in (reason, next_action))
    said = {"priority": priority, "reason": reason, "next_action": next_action}
    report, is_new = Report.objects.get_or_create(item=item, run=run, defaults={"loop": run.loops[0], **said})
    if not is_new:
        Report.objects.filter(pk=report.pk, right=None).update(**said)
        report.refresh_from_db()
    level = autonomy.level_of(run.loops, item.repo)
    if level.number == 1 and level.ruling:
        attempt = Attempt(timezone.now(), run.loops, tuple(run.family), f"work on {item.key}"[:200])
        objection = RulingObjection(level.ruling, Objection(Effect.REFUSED, level.why))
        cite([objection], attempt, f".report-{report.pk}", resumes=0)
    return report


@transaction.atomic
def mark_report(by: User, report: Report, right: bool) -> Report:
    """Mark a report right or wrong. A mark can be changed, and the activity log then keeps both."""
    require_person(by, Role.OPERATOR, "mark a report")
    unlike = Report.objects.filter(pk=report.pk).exclude(right=right)
    if unlike.update(right=right, marked_by=by.username, marked_at=timezone.now()):
        repo = report.item.repo
        log(by, f"marked {report} of {report.loop} on {report.item} {'right' if right else 'wrong'}", f"repo:{repo}")
        transaction.on_commit(lambda: autonomy.propose_if_earned(report.loop, repo), robust=True)
    report.refresh_from_db(fields=["right", "marked_by", "marked_at"])
    return report


@tool(effect="idempotent")
def report_item(
    repo: str, item: str, priority: Literal["high", "medium", "low"], reason: Words, next_action: Words, call: Call
) -> dict[str, int]:
    """Report on an item of a repository, for a person to mark right or wrong. It changes nothing there.

    Args:
        item: Its key, such as issue:12.
        reason: Why it has that priority.
        next_action: What should be done about it.
    """
    report = file_report(get(repo, item), Run.objects.get(pk=call.run_id), priority, reason, next_action)
    return {"report": report.pk}
