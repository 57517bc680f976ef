"""What a loop says of an item, and what people say of that."""

from typing import Annotated, Literal

from django.db import transaction
from django.utils import timezone
from pydantic import Field

from loops.engine.models import Run
from loops.engine.values import safe_text, shorten
from loops.repos import autonomy, items, promotion
from loops.repos.models import Item, Report
from loops.tools import Call, tool
from rulings.errors import Refused
from rulings.law.citations import cite
from rulings.law.judging import Finding
from rulings.law.rules import Attempt, Effect, Objection
from rulings.people.access import log, require_person
from rulings.people.models import Role, User

LONGEST = 2000

Words = Annotated[str, Field(min_length=1, max_length=LONGEST)]


@transaction.atomic
def file(item: Item, run: Run, priority: str, reason: str, next_action: str) -> Report:
    """A run has one report on an item. It may reword it, until a person has marked it."""
    if priority not in Report.Priority.values:
        raise Refused(f"{priority!r} is not a priority.", "Choose high, medium or low.")
    if not (reason.strip() and next_action.strip()):
        raise Refused("The reason or the next action is empty.", "A report needs both.")
    said = {"priority": priority, "reason": _kept(reason), "next_action": _kept(next_action)}
    report, is_new = Report.objects.get_or_create(item=item, run=run, defaults={"loop": run.loops[0], **said})
    if not is_new:
        Report.objects.filter(pk=report.pk, right=None).update(**said)
        report.refresh_from_db()
    level = autonomy.level(run.loops, item.repo)
    if level.number == 1 and level.ruling:
        attempt = Attempt(timezone.now(), run.loops, tuple(run.family), f"work on {item.key}"[:200])
        cite([Finding(level.ruling, Objection(Effect.REFUSED, level.why))], attempt, f".report-{report.pk}", resumes=0)
    return report


@transaction.atomic
def mark(by: User, report: Report, right: bool) -> Report:
    """A report has one mark, however often it is given. It can be changed, and the log keeps both."""
    require_person(by, Role.OPERATOR, "mark a report")
    unlike = Report.objects.filter(pk=report.pk).exclude(right=right)
    if unlike.update(right=right, marked_by=by.username, marked_at=timezone.now()):
        repo = report.item.repo
        log(by, f"marked {report} of {report.loop} on {report.item} {'right' if right else 'wrong'}", f"repo:{repo}")
        transaction.on_commit(lambda: promotion.consider(report.loop, repo), robust=True)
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
    report = file(items.get(repo, item), Run.objects.get(pk=call.run_id), priority, reason, next_action)
    return {"report": report.pk}


def _kept(text: str) -> str:
    return shorten(safe_text(text.strip()), LONGEST)
