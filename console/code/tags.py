"""What `code/repos/autonomy.html` needs, so that a page gives it only two names."""

from contextlib import suppress
from typing import Any

from django import template

from console.code.candidates import files
from loops.code.github import webhooks
from loops.code.github.models import Contact
from loops.code.repos import autonomy, verifying
from loops.code.repos.models import Candidate
from loops.code.repos.spec import RepoSpec
from loops.engine.definitions import store
from rulings.base.errors import Refused
from rulings.workspace import secrets

register = template.Library()
register.simple_tag(autonomy.progress_of, name="standing_of")


@register.simple_tag
def repos_with_a_standing(loop: str) -> list[str]:
    """Those on which it has reported, and those in which it is held."""
    held = (repo for hold, repos in autonomy.holds_in_effect() if hold.loop == loop for repo in repos)
    return sorted({*autonomy.repos_of(loop), *held})


@register.simple_tag
def bar_for_promotion() -> dict[str, int]:
    return {"days": autonomy.DAYS, "marked": autonomy.FEWEST_MARKED, "percent": autonomy.PERCENT_RIGHT}


# MERGED github:


@register.simple_tag(takes_context=True)
def github_of(context: template.Context, name: str) -> dict[str, Any] | None:
    if not (spec := store.named(RepoSpec, name).github):
        return None
    has_token = False
    with suppress(Refused):
        has_token = secrets.read(spec.token_env) is not None
    return {
        "spec": spec,
        "contact": Contact.objects.filter(repo=name).first(),
        "has_token": has_token,
        "has_secret": webhooks.has_secret(name),
        "address": context["request"].build_absolute_uri(webhooks.address(name)),
    }


@register.inclusion_tag("code/candidates/evidence.html")
def candidate_evidence(candidate: Candidate) -> dict[str, Any]:
    """Draw a candidate's diff, checks and findings, for its own page and for that of its approval."""
    return {
        "candidate": candidate,
        "files": list(files(bytes(candidate.patch), candidate.changes)),
        "lacking_dependencies": verifying.lacking_dependencies(candidate),
        "reviews": candidate.reviews.prefetch_related("findings"),
    }
