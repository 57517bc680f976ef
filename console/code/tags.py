"""The template tags that draw a loop's autonomy and a candidate's evidence on other areas' pages."""

from typing import Any

from django import template

from console.code.candidates import files
from loops.code.repos import autonomy, verifying
from loops.code.repos.models import Candidate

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
        "files": list(files(bytes(candidate.patch), candidate.changes)),
        "lacking_dependencies": verifying.lacking_dependencies(candidate),
        "reviews": candidate.reviews.prefetch_related("findings"),
    }
