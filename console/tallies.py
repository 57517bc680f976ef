"""Forms that act on many: how they name what the person saw, and how the result is told."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.contrib import messages

from console.requests import Request
from loops.engine.pauses import BulkResult
from loops.engine.resuming import MOST_RUNS
from rulings import formats
from rulings.errors import Refused
from rulings.text import is_row_id

MOST_REASONS = 5
UNREADABLE = ("The form did not say what you saw, so nothing was done.", "Reload the page.")


def signature(halted: Iterable[Any]) -> str:
    """Of runs, or of rows with their `pk` and `resumes`."""
    return " ".join(f"{run.pk}:{run.resumes}" for run in halted)


def seen_in(request: Request, field: str) -> dict[int, str]:
    """From words of the form ID:MARK. Many share a field, since a form may have only 1,000 fields."""
    pairs = [word.partition(":") for word in " ".join(request.POST.getlist(field)).split()]
    if not all(is_row_id(pk) for pk, _, _ in pairs):
        raise Refused(*UNREADABLE)
    return {int(pk): mark for pk, _, mark in pairs}


def halts_seen(request: Request) -> dict[int, int]:
    seen = seen_in(request, "halts")
    if not (0 < len(seen) <= MOST_RUNS and all(map(is_row_id, seen.values()))):
        raise Refused(*UNREADABLE)
    return {pk: int(resumes) for pk, resumes in seen.items()}


def tell(request: Request, tally: BulkResult, did: str, noun: str) -> None:
    if tally.done:
        messages.success(request, f"{did} {formats.count(len(tally.done), noun)}.")
    by_reason = defaultdict(list)
    for pk, why in sorted(tally.left.items()):
        by_reason[why].append(pk)
    lines = [why if len(by_reason) == 1 else _with_whose(why, ids, noun) for why, ids in by_reason.items()]
    if more := lines[MOST_REASONS:]:
        lines[MOST_REASONS:] = [f"And {len(more)} more."]
    if lines:
        messages.warning(request, "\n".join([f"Not {did.lower()}: {formats.count(len(tally.left), noun)}.", *lines]))


def _with_whose(why: str, ids: list[int], noun: str) -> str:
    return why if len(ids) == 1 and f" {ids[0]} " in why else f"{formats.count(len(ids), noun)}: {why}"
