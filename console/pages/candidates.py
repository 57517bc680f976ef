"""A candidate's diff, checks and findings: on its own page, and on that of its approval."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from console import patches
from console.requests import Request, download
from loops.repos import candidates, verifying
from loops.repos.models import Candidate


def evidence(candidate: Candidate | None) -> dict[str, Any]:
    """For `candidates/evidence.html`."""
    if candidate is None:
        return {}
    return {
        "candidate": candidate,
        "files": list(patches.files(bytes(candidate.patch), candidate.changes)),
        "lacking_dependencies": verifying.lacking_dependencies(candidate),
        "reviews": candidate.reviews.prefetch_related("findings"),
    }


@require_safe
def candidate(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(Candidate.objects.select_related("item"), pk=pk)
    context = {**evidence(found), "waiting": candidates.open_approvals(found)}
    return render(request, "candidates/candidate.html", context)


@require_safe
def patch(request: Request, pk: int) -> HttpResponse:
    return download(bytes(get_object_or_404(Candidate, pk=pk).patch), "text/plain", f"candidate-{pk}.patch")


@require_POST
def read(request: Request, pk: int) -> HttpResponse:
    """The page posts this when lines of the diff come into view, which a prefetch or a folded file never does."""
    candidates.note_read(request.user, get_object_or_404(Candidate.objects.defer("patch", "checks"), pk=pk))
    return HttpResponse(status=204)


urlpatterns = [
    path("candidates/<int:pk>/", candidate, name="candidate"),
    path("candidates/<int:pk>/patch/", patch, name="candidate-patch"),
    path("candidates/<int:pk>/read/", read, name="candidate-read"),
]
