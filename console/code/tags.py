"""The template tags that draw a loop's autonomy and a candidate's evidence on other areas' pages."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

from django import template
from django.utils.safestring import mark_safe

from console.web.display import revealed
from loops.code.repos import autonomy, verifying
from loops.code.repos.models import Candidate

OPEN_LINES = 300  # A file that would take the page past this many is folded.
MOST_LINES = 5_000

register = template.Library()
register.simple_tag(autonomy.progress_of)


@register.simple_tag
def repos_with_autonomy(loop: str) -> list[str]:
    """Return the repositories on which the loop has reported, and those in which it is held."""
    held = (repo for hold, repos in autonomy.holds_in_effect() if hold.loop == loop for repo in repos)
    return sorted({*autonomy.repos_of(loop), *held})


@register.simple_tag
def bar_for_promotion() -> dict[str, int]:
    return {"days": autonomy.DAYS, "marked": autonomy.FEWEST_MARKED, "percent": autonomy.PERCENT_RIGHT}


@register.inclusion_tag("code/candidates/evidence.html")
def candidate_evidence(candidate: Candidate) -> dict[str, Any]:
    """Draw a candidate's diff, checks and findings, for its own page and for that of its approval."""
    return {
        "candidate": candidate,
        "files": list(split_patch(bytes(candidate.patch), candidate.changes)),
        "dependency_warning": verifying.dependency_warning(candidate),
        "reviews": candidate.reviews.prefetch_related("findings"),
    }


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


def split_patch(patch: bytes, changes: Sequence[dict[str, str]]) -> Iterator[FileDiff]:
    """Cut a git patch into its files and their lines, for a page."""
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
