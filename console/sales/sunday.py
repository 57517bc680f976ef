"""The Sunday note of every week, and the review that starts from the latest."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console.web.listing import paginate
from console.web.navigation import SUNDAY_REVIEW_TOPICS, notices_of
from console.web.requests import Request
from loops.sales.brain.models import Ranking
from loops.sales.calibration import decisions, sunday_figures, sunday_note, tools
from loops.sales.calibration.models import Calibration, Week
from loops.sales.calibration.sunday_note import SundayNote
from loops.sales.notes import answers, notes
from rulings.base.formats import count
from rulings.notices import Notice
from rulings.people.models import Role
from rulings.proposals.models import Proposal

OPENED = "sunday_review"
"""The session key of a review that is under way. It holds the keys of the tasks opened so far, the latest last."""


@dataclass(frozen=True)
class ReviewTask:
    key: str
    title: str
    link: str


@dataclass(frozen=True)
class ReviewStage:
    topic: str
    one: str
    many: str
    tasks: list[ReviewTask]

    def __str__(self) -> str:
        return count(len(self.tasks), self.one, self.many)

    @property
    def role(self) -> Role:
        return SUNDAY_REVIEW_TOPICS[self.topic]

    @property
    def who(self) -> str:
        return "a teammate" if self.role == Role.TEAMMATE else f"an {self.role}"


class SundayReview:
    """What still waits for one person to decide, in order, and how far through it they are."""

    def __init__(self, request: Request) -> None:
        self.request = request
        found = notices_of(request)
        # Answers come first, since a new verdict can overturn a calibration.
        stages = [
            ReviewStage("note", "question about a lead", "questions about leads", list(_question_tasks())),
            ReviewStage("venue", "venue in trouble", "venues in trouble", _notice_tasks("venue", found)),
            ReviewStage("calibration", "change of a weight", "changes of weights", _calibration_tasks()),
            ReviewStage("proposal", "proposal", "proposals", _notice_tasks("proposal", found)),
        ]
        self.stages = [stage for stage in stages if stage.tasks and request.user.has_role(stage.role)]
        self.for_others = [stage for stage in stages if stage.tasks and not request.user.has_role(stage.role)]
        self.left = [task for stage in self.stages for task in stage.tasks]
        self.opened: list[str] = request.session.get(OPENED, [])

    @property
    def current(self) -> ReviewTask | None:
        """The task that was last opened, until it is decided."""
        return next((task for task in self.left if task.key in self.opened[-1:]), None)

    @property
    def next(self) -> ReviewTask | None:
        """The first task not yet opened. What was skipped does not come round again, so that a review always ends."""
        return next((task for task in self.left if task.key not in self.opened), None)

    def open(self, key: str) -> ReviewTask | None:
        """Open the task with this key, or the next one if that no longer waits."""
        if task := next((task for task in self.left if task.key == key), self.next):
            self.request.session[OPENED] = [*(each for each in self.opened if each != task.key), task.key]
        return task


def _notice_tasks(topic: str, found: list[Notice]) -> list[ReviewTask]:
    return [ReviewTask(each.key, each.sentence, each.link) for each in found if each.topic == topic]


def _question_tasks() -> Iterator[ReviewTask]:
    kinds = {
        "Are we still talking with {}?": answers.stale_conversations(),
        "What did the note on {} mean?": answers.unanswered_notes(),
    }
    asked = {
        notes.lead_key(about): question
        for question, rows in kinds.items()
        for about in rows.values_list("about", flat=True)
    }
    leads = Ranking.objects.only("name").in_bulk(asked)
    for key, question in asked.items():
        name = leads[key].name if key in leads else key
        yield ReviewTask(f"lead:{key}", question.format(name), f"{reverse('lead', args=[key])}#notes")


def _calibration_tasks() -> list[ReviewTask]:
    pending = Calibration.objects.pending().defer("evidence", "peer_evidence")
    return [ReviewTask(f"calibration:{each.pk}", f"{each.action}?", each.get_absolute_url()) for each in pending]


@require_safe
def latest(request: Request) -> HttpResponse:
    request.session.pop(OPENED, None)  # Coming back to the note ends a review.
    decisions.supersede_by_date()
    note = Week.objects.latest_note()
    return _show(request, note.sunday if note else None, note, review=SundayReview(request))


@require_POST
def next_task(request: Request) -> HttpResponse:
    task = SundayReview(request).open(request.POST.get("open", ""))
    return redirect(task.link if task else "sunday")


@require_safe
def weeks(request: Request) -> HttpResponse:
    page = paginate(request, sunday_figures.sundays(timezone.now()), 26)
    held = Week.objects.in_bulk(page.object_list)
    rows = [(sunday, held[sunday].note if sunday in held else None) for sunday in page]
    return render(request, "sales/sunday/list.html", {"page": page, "rows": rows})


@require_safe
def note_of_week(request: Request, day: str) -> HttpResponse:
    try:
        asked = date.fromisoformat(day)
        sunday = asked + timedelta(days=6 - asked.weekday())
    except (ValueError, OverflowError):
        raise Http404 from None
    if day != sunday.isoformat():
        return redirect("sunday-note", sunday.isoformat())
    note = Week.objects.filter(sunday=sunday).latest_note()
    if note and request.GET.get("as") == "text":
        return HttpResponse(sunday_note.render(note), content_type="text/plain; charset=utf-8")
    if note and not Week.objects.filter(sunday__gt=sunday, report__isnull=False).exists():
        return latest(request)
    return _show(request, sunday, note, review=None)


def _show(request: Request, sunday: date | None, note: SundayNote | None, review: SundayReview | None) -> HttpResponse:
    """Show a note. It never changes, so what has since become of its changes and proposals is shown beside it."""
    context: dict[str, Any] = {"sunday": sunday, "note": note, "review": review}
    if note:
        changes = Calibration.objects.only("state").in_bulk([each.calibration for each in note.changes])
        proposals = Proposal.objects.in_bulk([each.proposal for each in note.proposals])
        context |= {
            "narration": tools.narration_of(note),
            "changes": [(each, changes.get(each.calibration)) for each in note.changes],
            "proposals": [(each, proposals.get(each.proposal)) for each in note.proposals],
        }
    return render(request, "sales/sunday/note.html", context)
