"""Where a briefing's links lead: one lead's note box, in plain forms that work in any mail app's browser.

The address is the only credential. No cookie is read or set, so there is no session to widen and no request to forge.
Mail scanners follow links, so a GET only shows the box.
"""

from dataclasses import replace
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from loops.brain.reading import Brain, LeadView
from loops.briefings import links
from loops.briefings.models import NoteLink
from loops.reader import answers, notes, threads
from rulings.errors import Refused
from rulings.feedback import plain_questions
from rulings.feedback.models import Note
from rulings.text import row_id
from rulings.workspace.models import zone


@login_not_required
@csrf_exempt
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def note_box(request: HttpRequest, token: str) -> HttpResponse:
    link = links.find(token)
    if link and (found := Brain().leads([link.lead])):
        response = _act(request, link, found[0]) if request.method == "POST" else _show(request, link, found[0])
    else:
        response = render(request, "briefings/dead_link.html", {"typed": _typed(request)}, status=410)
    response["Referrer-Policy"] = "no-referrer"
    return response


def _act(request: HttpRequest, link: NoteLink, lead: LeadView) -> HttpResponse:
    posted, saw = request.POST, row_id(request.POST.get("saw", ""))
    try:
        links.count_a_write(link)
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
        status = 429 if isinstance(refusal, links.TooOften) else 400
        return _show(request, link, lead, status, refusal=refusal, typed=_typed(request))
    return redirect(f"{request.path}?answered")


def _show(request: HttpRequest, link: NoteLink, lead: LeadView, status: int = 200, **more: Any) -> HttpResponse:
    """With `answers`, even none, it shows the next plain question, whatever the reader has said."""
    asking, given = threads.asking(lead), request.GET.get("answers")
    if not asking or request.GET.get("note") != str(asking.note.pk):
        given = None  # They were about an earlier note.
    elif asking.reading and request.GET.get("saw") != str(asking.reading.pk):
        asking = replace(asking, reading=None)  # It came after they began, so their answer says nothing of it.
    ask = plain_questions.after(given or "")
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
        response = render(request, "briefings/note_box.html", context, status=status)
    if waiting:
        response["Refresh"] = "1"  # The page has no box meanwhile, so nothing typed is lost.
    return response


def _typed(request: HttpRequest) -> str:
    return request.POST.get("text", "").replace("\r\n", "\n")  # The browser's line ends, not the writer's.


urlpatterns = [path("note/<slug:token>/", note_box)]
