"""The note box on a lead's page, the same box behind a briefing's link, and the Reader page."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from console.web.listing import paginate
from console.web.requests import Request
from loops.packs import installing
from loops.sales.brain.models import Ranking
from loops.sales.brain.reading import Brain, LeadView
from loops.sales.briefings import recipients
from loops.sales.briefings.models import NoteLink
from loops.sales.notes import answers, notes
from rulings.base.errors import NotAllowed, Refused
from rulings.base.text import row_id
from rulings.feedback import taxonomy
from rulings.feedback.models import Note
from rulings.workspace.models import zone

MOST_WAITING = 25


@require_POST
def add(request: Request) -> HttpResponse:
    lead = Brain().lead(request.POST.get("lead", ""))
    text = _typed(request)
    try:
        notes.add(request.user, lead.key, text, saw=row_id(request.POST.get("saw", "")))
    except NotAllowed:
        raise
    except Refused as refusal:
        return render(request, "sales/notes/refused.html", {"lead": lead, "typed": text, "refusal": refusal})
    return _back_to(lead.key)


@require_safe
def question(request: Request) -> HttpResponse:
    """Show what is being asked about a lead. With `answers`, even empty, show the next plain question instead."""
    lead, given = Brain().lead(request.GET.get("lead", "")), request.GET.get("answers")
    asking = notes.open_question(lead)
    if asking and request.GET.get("note") != str(asking.note.pk):
        given = None  # They were about an earlier note.
    if asking and given is not None and asking.reading and request.GET.get("saw") != str(asking.reading.pk):
        asking = replace(asking, reading=None)  # It came after they began, so their answer says nothing of it.
    if not isinstance(ask := taxonomy.follow_answers(given or ""), taxonomy.YesNoQuestion):
        raise Refused("Those answers leave nothing to ask.", "Reload the page and start again.")
    context = {"lead": lead, "asking": asking, "ask": ask, "answers": given or "", "plainly": given is not None}
    return render(request, "sales/notes/question.html", context)


@require_safe
def late(request: Request) -> HttpResponse:
    """Say whether a slow reading has come, while the person answers the plain questions."""
    lead = Brain().lead(request.GET.get("lead", ""))
    return render(request, "sales/notes/late.html", {"lead": lead, "asking": notes.open_question(lead)})


@require_POST
def answer(request: Request, pk: int) -> HttpResponse:
    note, saw = get_object_or_404(Note, pk=pk), row_id(request.POST.get("saw", ""))
    with _refusals_as_messages(request):
        if "status" in request.POST:
            answers.answer(request.user, note, saw, request.POST["status"])
        elif "correct" in request.POST:
            correction = answers.apply_correction(request.user, note, saw)
            messages.success(request, f"The {correction.field} is now {correction.value}.")
        elif "decline" in request.POST:
            answers.decline(request.user, note, saw)
    return _back_to(notes.lead_key(note.about))


@require_POST
def still_talking(request: Request) -> HttpResponse:
    lead = Brain().lead(request.POST.get("lead", ""))
    with _refusals_as_messages(request):
        answers.still_talking(request.user, lead.key)
    return _back_to(lead.key)


@require_safe
def reader(request: Request) -> HttpResponse:
    versions, page = taxonomy.versions(), paginate(request, answers.unfit_readings(), 20)
    unanswered, talking = answers.unanswered_notes(), answers.stale_conversations()
    oldest_notes, oldest_verdicts = unanswered[:MOST_WAITING], talking[:MOST_WAITING]
    shown = [*oldest_notes, *oldest_verdicts, *(reading.note for reading in page)]
    keys = {each.about: notes.lead_key(each.about) for each in shown}
    names = dict(Ranking.objects.filter(key__in=keys.values()).values_list("key", "name"))
    leads = {about: {"key": key, "name": names.get(key, key)} for about, key in keys.items()}
    context = {
        "accuracy": answers.measure_accuracy(),
        "has_a_model": installing.has_a_model(),
        "statuses": versions[-1].statuses.items(),
        "versions": versions[::-1],
        "page": page,
        "unfit": [(leads[reading.note.about], reading) for reading in page],
        "unanswered": [(leads[note.about], note) for note in oldest_notes],
        "talking": [(leads[verdict.about], verdict) for verdict in oldest_verdicts],
        "more_waiting": sum(max(0, rows.count() - MOST_WAITING) for rows in (unanswered, talking)),
    }
    return render(request, "sales/notes/reader.html", context)


def _back_to(lead: str) -> HttpResponse:
    return redirect(f"{reverse('lead', args=[lead])}#notes")


@contextmanager
def _refusals_as_messages(request: Request) -> Iterator[None]:
    """Show a refusal as a message. The middleware would reload the page, and lose what is in the note box."""
    try:
        yield
    except Refused as refusal:
        messages.error(request, str(refusal))


@login_not_required
@csrf_exempt
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def note_box(request: HttpRequest, token: str) -> HttpResponse:
    """Show one lead's note box at a briefing's link, in plain forms that work in any mail app's browser.

    The address is the only credential. No cookie is read or set, so there is no session to widen and no request to
    forge. Mail scanners follow links, so a GET only shows the box.
    """
    link = recipients.find_note_link(token)
    if link and (found := Brain().leads([link.lead])):
        response = (
            _post_linked_box(request, link, found[0])
            if request.method == "POST"
            else _show_linked_box(request, link, found[0])
        )
    else:
        response = render(request, "sales/briefings/dead_link.html", {"typed": _typed(request)}, status=410)
    response["Referrer-Policy"] = "no-referrer"
    return response


def _post_linked_box(request: HttpRequest, link: NoteLink, lead: LeadView) -> HttpResponse:
    posted, saw = request.POST, row_id(request.POST.get("saw", ""))
    try:
        recipients.count_a_write(link)
        if "text" in posted:
            notes.add(link.user, lead.key, _typed(request), saw=saw)
            return redirect(request.path)
        note = Note.objects.filter(about__in=lead.subjects, pk=row_id(posted.get("note", "")) or 0).first()
        if note is None:
            raise Refused(f"That question is not about {lead.name}.", "Reload the page and answer again.")
        if "status" in posted:
            answers.answer(link.user, note, saw, posted["status"])
        elif "correct" in posted:
            answers.apply_correction(link.user, note, saw)
        else:
            answers.decline(link.user, note, saw)
    except Refused as refusal:
        status = 429 if isinstance(refusal, recipients.TooOften) else 400
        return _show_linked_box(request, link, lead, status, refusal=refusal, typed=_typed(request))
    return redirect(f"{request.path}?answered")


def _show_linked_box(
    request: HttpRequest, link: NoteLink, lead: LeadView, status: int = 200, **more: Any
) -> HttpResponse:
    """Render the box behind a link. With `answers`, even empty, it has the next plain question, as in `question`."""
    asking, given = notes.open_question(lead), request.GET.get("answers")
    if not asking or request.GET.get("note") != str(asking.note.pk):
        given = None  # They were about an earlier note.
    elif asking.reading and request.GET.get("saw") != str(asking.reading.pk):
        asking = replace(asking, reading=None)  # It came after they began, so their answer says nothing of it.
    ask = taxonomy.follow_answers(given or "")
    if isinstance(ask, str):
        raise Refused("Those answers leave nothing to ask.", "Open the link in the mail again.")
    waiting = bool(asking and asking.is_being_read and given is None and not more)
    context = {
        "link": link,
        "lead": lead,
        "asking": asking,
        "waiting": waiting,
        "plainly": given is not None,
        "answers": given or "",
        "ask": ask,
        "choices": [("Yes", "y", ask.yes), ("No", "n", ask.no)],
        "answered": "answered" in request.GET,
        **more,
    }
    with timezone.override(zone()):
        response = render(request, "sales/briefings/note_box.html", context, status=status)
    if waiting:
        response["Refresh"] = "1"  # The page has no box meanwhile, so nothing typed is lost.
    return response


def _typed(request: HttpRequest) -> str:
    return request.POST.get("text", "").replace("\r\n", "\n")  # The browser's line ends, not the writer's.
