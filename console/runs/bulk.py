"""Forms that act on many runs or pauses at once: how they name what the person saw, and how the result is reported."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.contrib import messages

from console.web.requests import Request
from loops.engine.pauses import BulkResult
from loops.engine.resuming import MOST_RUNS
from rulings.base import formats
from rulings.base.errors import Refused
from rulings.base.text import is_row_id

MOST_REASONS = 5
UNREADABLE = ("The form did not say what you saw, so nothing was done.", "Reload the page.")


def signature(halted: Iterable[Any]) -> str:
    """Name each halt as ID:RESUMES, so that a later halt of the same run is not mistaken for it."""
    return " ".join(f"{run.pk}:{run.resumes}" for run in halted)


def posted_marks(request: Request, field: str) -> dict[int, str]:
    """Read words of the form ID:MARK. Many share one field, since a form may have only 1,000 fields."""
    pairs = [word.partition(":") for word in " ".join(request.POST.getlist(field)).split()]
    if not all(is_row_id(pk) for pk, _, _ in pairs):
        raise Refused(*UNREADABLE)
    return {int(pk): mark for pk, _, mark in pairs}


def posted_halts(request: Request) -> dict[int, int]:
    """Read a posted `signature` back, as the count of resumes by the id of each run."""
    seen = posted_marks(request, "halts")
    if not (0 < len(seen) <= MOST_RUNS and all(map(is_row_id, seen.values()))):
        raise Refused(*UNREADABLE)
    return {pk: int(resumes) for pk, resumes in seen.items()}


def report(request: Request, result: BulkResult, did: str, noun: str) -> None:
    """Tell the person how many were done, and why the others were left."""
    if result.done:
        messages.success(request, f"{did} {formats.count(len(result.done), noun)}.")
    by_reason = defaultdict(list)
    for pk, why in sorted(result.left.items()):
        by_reason[why].append(pk)
    lines = [why if len(by_reason) == 1 else _with_count(why, ids, noun) for why, ids in by_reason.items()]
    if more := lines[MOST_REASONS:]:
        lines[MOST_REASONS:] = [f"And {len(more)} more."]
    if lines:
        messages.warning(request, "\n".join([f"Not {did.lower()}: {formats.count(len(result.left), noun)}.", *lines]))


def _with_count(why: str, ids: list[int], noun: str) -> str:
    return why if len(ids) == 1 and f" {ids[0]} " in why else f"{formats.count(len(ids), noun)}: {why}"
