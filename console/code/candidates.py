"""A candidate's page, and its patch cut into files and lines for that page."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST, require_safe

from console.web.display import revealed
from console.web.requests import Request, download
from loops.code.repos import candidates
from loops.code.repos.models import Candidate

OPEN_LINES = 300  # A file that would take the page past this many is folded.
MOST_LINES = 5_000


class FileDiff(NamedTuple):
    path: str
    notes: list[str]
    """What git says of the file's mode."""
    lines: list[tuple[str, str]]
    """Each line's first character, and the line as HTML."""
    added: int
    removed: int
    left_out: int
    folded: bool


def files(patch: bytes, changes: Sequence[dict[str, str]]) -> Iterator[FileDiff]:
    # Git writes a change of type as a deletion and an addition.
    paths = chain.from_iterable(repeat(each["path"], 2 if each["status"] == "T" else 1) for each in changes)
    parts = re.split(r"(?:\A|\n)diff --git .*", patch.decode(errors="replace").removesuffix("\n"))[1:]
    shown = unfolded = 0
    for part, name in zip(parts, chain(paths, repeat("?")), strict=False):
        header, hunk, body = part.partition("\n@@")
        lines = f"@@{body}".split("\n") if hunk else []
        notes = re.findall(r"^(?:(?:new|deleted) file(?= mode 100644)|.*mode \d+$|GIT binary patch)", header, re.M)
        kept = [(line[:1], _as_html(line)) for line in lines[: MOST_LINES - shown]]
        folded = unfolded + len(lines) > OPEN_LINES
        shown, unfolded = shown + len(kept), unfolded + (0 if folded else len(lines))
        added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
        yield FileDiff(name, notes, kept, added, removed, len(lines) - len(kept), folded)


def _as_html(line: str) -> str:
    """Return the line with its invisible characters shown. The bars keep indentation from counting as such."""
    return mark_safe(revealed("|" + line.removesuffix("\r") + "|")[1:-1])


@require_safe
def candidate(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(Candidate.objects.select_related("item"), pk=pk)
    context = {"candidate": found, "waiting": candidates.open_approvals(found)}
    return render(request, "code/candidates/candidate.html", context)


@require_safe
def patch(request: Request, pk: int) -> HttpResponse:
    return download(bytes(get_object_or_404(Candidate, pk=pk).patch), "text/plain", f"candidate-{pk}.patch")


@require_POST
def read(request: Request, pk: int) -> HttpResponse:
    """Note who first read a diff. The page posts this when its lines come into view, which a prefetch never does."""
    candidates.note_read(request.user, get_object_or_404(Candidate.objects.defer("patch", "checks"), pk=pk))
    return HttpResponse(status=204)
