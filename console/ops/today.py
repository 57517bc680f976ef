"""The Today page, with its buttons that dismiss a notice and that stop everything."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, F, Q, Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console.sales import checklist
from console.web.navigation import notices_of
from console.web.requests import Request
from loops.backlog import jobs
from loops.budgets.models import Spend
from loops.engine import runs, store
from loops.engine.budget_status import budget_statuses
from loops.engine.models import Run, State, WaitsFor
from loops.evals import scores
from loops.mail import deliveries
from loops.ops import findings
from loops.packs import starters
from loops.schedules.slots import dismiss_skips, upcoming
from loops.tools.channels import dismiss_message
from rulings.base import formats
from rulings.base.errors import Refused
from rulings.base.text import is_row_id
from rulings.notices import Notice
from rulings.people.access import require, require_person
from rulings.people.models import Role, User

MOST_NOTICES = 30
MOST_IN_A_PANEL = 6
MOST_OF_A_TOPIC = 4
DISMISSABLE = ["mail", "message", "slot", "score", "finding", "backlog"]  # The topics that `dismiss_notice` knows.
FOLDED = {"pause": ("{} calls and questions wait for a person", "/approvals/"), "halt": ("{} runs gave up", "/halts/")}


class StopForm(forms.Form):
    why = forms.CharField(
        label="Reason",
        max_length=500,
        help_text="Everyone sees it, on every page.",
        widget=forms.TextInput({"autofocus": True}),
    )


def _figures(now: datetime) -> dict[str, Any]:
    midnight = timezone.localtime(now).replace(hour=0, minute=0, second=0, microsecond=0)
    since_midnight = Q(quarter__gte=midnight)
    counted = F("tokens") - F("cached_tokens")  # As the budgets beside these figures count them.
    spend = Spend.objects.filter(quarter__gte=midnight - timedelta(days=6)).aggregate(
        week_usd=Sum("usd", default=0),
        week_tokens=Sum(counted, default=0),
        day_usd=Sum("usd", filter=since_midnight, default=0),
        day_tokens=Sum(counted, filter=since_midnight, default=0),
    )
    ended = Run.objects.real().filter(ended_at__gte=midnight)
    return spend | ended.aggregate(ended=Count("pk"), succeeded=Count("pk", filter=Q(state=State.SUCCEEDED)))


def _folded(notices: list[Notice]) -> list[Notice]:
    """Fold many notices of a topic that has its own page into one, so that they bury nothing else."""
    for topic, (sentence, link) in FOLDED.items():
        alike = [notice for notice in notices if notice.topic == topic]
        if len(alike) > MOST_OF_A_TOPIC:
            counts = Counter[str]()
            for notice in alike:
                counts[notice.sentence] += notice.count
            lines = [f"{count} \N{MULTIPLICATION SIGN} {said}" for said, count in counts.most_common(MOST_OF_A_TOPIC)]
            if rest := counts.total() - sum(count for _, count in counts.most_common(MOST_OF_A_TOPIC)):
                lines.append(f"and {rest} more")
            gravest, whole = max(notice.severity for notice in alike), sentence.format(counts.total())
            one = Notice(f"{topic}:all", gravest, whole, link, alike[0].since, "\n".join(lines), counts.total())
            notices = [one, *(notice for notice in notices if notice.topic != topic)]
    return sorted(notices, key=lambda notice: notice.since)


@require_safe
def today(request: Request, template: str) -> HttpResponse:
    now, notices = timezone.now(), _folded(notices_of(request))
    # A run that waits for a person is already among the notices.
    moving = Run.objects.real().live().exclude(state=State.WAITING, waits_for=WaitsFor.PERSON)
    has_loops = store.defined("loop").exists()
    context = {
        "stopped": next((notice for notice in notices if notice.topic == "stop"), None),
        "notices": notices[:MOST_NOTICES],
        "more_notices": len(notices[MOST_NOTICES:]),
        "checklist": checklist.for_user(request.user),
        "has_loops": has_loops,
        "starters": [] if has_loops else starters.all(),
        "running": moving.select_related("loop").defer("output").order_by("pk")[:MOST_IN_A_PANEL],
        "running_count": moving.count(),
        "dismissable": DISMISSABLE,
        "last_ended": Run.objects.real().exclude(ended_at=None).select_related("loop").defer("input", "output").first(),
        "upcoming": upcoming(MOST_IN_A_PANEL),
        "figures": _figures(now),
        "budgets": budget_statuses(now),
    }
    return render(request, template, context)


def stop_everything(request: Request) -> HttpResponse:
    require(request.user, Role.OPERATOR, "stop everything")
    form = StopForm(request.POST or None)
    if form.is_valid():
        caught = runs.stop_everything(request.user, form.cleaned_data["why"])
        messages.success(request, f"No call can start now. {formats.count(caught, 'run')} had to be told to stop.")
        return redirect("today")
    working = Run.objects.filter(state__in=[State.QUEUED, State.RUNNING]).count()
    return render(request, "ops/today/stop.html", {"form": form, "working": working})


@require_POST
def resume_everything(request: Request) -> HttpResponse:
    resumed = runs.resume_everything(request.user, leave_stopped="leave_stopped" in request.POST)
    messages.success(request, f"Work can start again. Resumed {formats.count(resumed, 'run')}.")
    return redirect("today")


@require_POST
def dismiss(request: Request) -> HttpResponse:
    dismiss_notice(request.user, request.POST.get("key", ""))
    return redirect("today")


def dismiss_notice(by: User, key: str) -> None:
    """Dismiss a notice that only tells of something past. Any other goes when its cause does."""
    require_person(by, Role.OPERATOR, "dismiss a notice")
    match key.split(":"):
        case ["mail", *_]:
            deliveries.dismiss(by, key)
        case ["backlog", job]:
            jobs.dismiss(by, job)
        case ["message", pk] if is_row_id(pk):
            dismiss_message(by, int(pk))
        case ["slot", loop, _]:
            dismiss_skips(by, store.get("loop", loop))
        case ["score", loop]:
            scores.dismiss(by, store.get("loop", loop))
        case ["finding", *parts]:
            findings.dismiss(by, ":".join(parts))
        case _:
            raise Refused("That notice cannot be dismissed.", "Open it, and deal with its cause.")
