"""The note box's requests, and the Reader page."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_POST, require_safe

from console.listing import paged
from console.requests import Request
from loops.brain.models import Ranking
from loops.brain.reading import Brain
from loops.packs import installing
from loops.reader import accuracy, answers, notes, threads, waiting
from rulings.errors import NotAllowed, Refused
from rulings.feedback import plain_questions, taxonomy
from rulings.feedback.models import Note
from rulings.text import row_id

MOST_WAITING = 25


@require_POST
def add(request: Request) -> HttpResponse:
    lead = Brain().lead(request.POST.get("lead", ""))
    text = request.POST.get("text", "").replace("\r\n", "\n")  # The browser's line ends, not the writer's.
    try:
        notes.add(request.user, lead.key, text, saw=row_id(request.POST.get("saw", "")))
    except NotAllowed:
        raise
    except Refused as refusal:
        return render(request, "notes/refused.html", {"lead": lead, "typed": text, "refusal": refusal})
    return _back_to(lead.key)


@require_safe
def question(request: Request) -> HttpResponse:
    """With `answers`, even none, it is the next plain question, whatever the reader has said."""
    lead, given = Brain().lead(request.GET.get("lead", "")), request.GET.get("answers")
    asking = threads.asking(lead)
    if asking and request.GET.get("note") != str(asking.note.pk):
        given = None  # They were about an earlier note.
    if asking and given is not None and asking.reading and request.GET.get("saw") != str(asking.reading.pk):
        asking = replace(asking, reading=None)  # It came after they began, so their answer says nothing of it.
    if not isinstance(ask := plain_questions.after(given or ""), plain_questions.Ask):
        raise Refused("Those answers leave nothing to ask.", "Reload the page and start again.")
    context = {"lead": lead, "asking": asking, "ask": ask, "answers": given or "", "plainly": given is not None}
    return render(request, "notes/question.html", context)


@require_safe
def late(request: Request) -> HttpResponse:
    lead = Brain().lead(request.GET.get("lead", ""))
    return render(request, "notes/late.html", {"lead": lead, "asking": threads.asking(lead)})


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
    versions, page = taxonomy.versions(), paged(request, accuracy.unfit(), 20)
    unanswered, talking = waiting.unanswered(), waiting.conversations()
    oldest_notes, oldest_verdicts = unanswered[:MOST_WAITING], talking[:MOST_WAITING]
    shown = [*oldest_notes, *oldest_verdicts, *(reading.note for reading in page)]
    keys = {each.about: notes.lead_key(each.about) for each in shown}
    names = dict(Ranking.objects.filter(key__in=keys.values()).values_list("key", "name"))
    leads = {about: {"key": key, "name": names.get(key, key)} for about, key in keys.items()}
    context = {
        "accuracy": accuracy.measure(),
        "has_a_model": installing.has_a_model(),
        "statuses": versions[-1].statuses.items(),
        "versions": versions[::-1],
        "page": page,
        "unfit": [(leads[reading.note.about], reading) for reading in page],
        "unanswered": [(leads[note.about], note) for note in oldest_notes],
        "talking": [(leads[verdict.about], verdict) for verdict in oldest_verdicts],
        "more_waiting": sum(max(0, rows.count() - MOST_WAITING) for rows in (unanswered, talking)),
    }
    return render(request, "notes/reader.html", context)


def _back_to(lead: str) -> HttpResponse:
    return redirect(f"{reverse('lead', args=[lead])}#notes")


@contextmanager
def _refusals_as_messages(request: Request) -> Iterator[None]:
    """Left to the middleware, a refusal would reload the page, and lose whatever is in the note box."""
    try:
        yield
    except Refused as refusal:
        messages.error(request, str(refusal))


urlpatterns = [
    path("notes/", add, name="note-add"),
    path("notes/question/", question, name="note-question"),
    path("notes/late/", late, name="note-late"),
    path("notes/still-talking/", still_talking, name="note-still-talking"),
    path("notes/<int:pk>/answer/", answer, name="note-answer"),
    path("reader/", reader, name="reader"),
]
