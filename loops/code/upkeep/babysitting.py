"""PR Babysitter: what stands between a pull request and its merge. Code can tell, so no model is asked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from loops.code.github import syncing
from loops.code.github.client import GitHub
from loops.code.github.payloads import Comment
from loops.code.repos.models import Item
from loops.code.repos.spec import RepoSpec
from loops.code.upkeep import sweeping, triage
from loops.engine.models import Run
from loops.engine.values import digest, shorten
from loops.tools import Call

LONGEST_TASK = 12_000
WITH_A_SAY = {"OWNER", "MEMBER", "COLLABORATOR"}  # Anyone at all can review a public pull request.


class Review(Comment):
    author_association: str = ""
    commit_id: str | None = None


class Standing(NamedTuple):
    state: str
    priority: str
    reason: str
    next_action: str


def standing(facts: dict[str, Any], reviews: Sequence[Review]) -> Standing | None:
    """None while there is nothing to say: it is a draft, or its checks are running."""
    if facts.get("draft"):
        return None
    if facts.get("conflicts"):
        base = facts["base"]
        return Standing("conflicts", "high", f"It conflicts with {base}.", f"Merge or rebase on {base}.")
    if any(check["conclusion"] == "pending" for check in facts.get("checks", {}).values()):
        return None
    if failing := facts.get("failing"):
        return Standing("failing", "high", f"These checks fail: {sweeping.named(failing)}.", "Rerun them, then repair.")
    if asking := [review for review in reviews if review.state == "CHANGES_REQUESTED"]:
        who = ", ".join(review.author for review in asking)
        if any(review.commit_id == facts["head"] for review in asking):
            return Standing("changes", "medium", f"Changes were requested by {who}.", "Make the changes.")
        return Standing("waiting", "low", f"It has changed since the review by {who}.", "Ask for another review.")
    if reviews:
        return Standing("ready", "medium", "It is approved, and no check fails.", "Merge it.")
    return Standing("waiting", "low", "No check fails, and nobody has approved it.", "Ask for a review.")


def due(repo: RepoSpec, run: Run, call: Call) -> list[Item]:
    if not repo.github:
        return sweeping.due(repo, run, call)
    pulls = triage.open_items(repo.name, Item.Kind.PULL)[: syncing.MOST_LOOKED_INTO]
    return [pull for pull in pulls if _plan(repo, pull, run, call)]


def take(repo: RepoSpec, pull: Item, run: Run, call: Call) -> dict[str, Any] | None:
    return _plan(repo, pull, run, call) if syncing.confirm_open(pull, call) else None


def _plan(repo: RepoSpec, pull: Item, run: Run, call: Call) -> dict[str, Any] | None:
    if pull.escalated_at or pull.held_by_id not in (None, *run.family):
        return None
    github, facts = GitHub(repo, call), pull.facts
    reviews = _deciding(github.listing(Review, f"pulls/{facts['number']}/reviews").entries)
    if not (stands := standing(facts, reviews)):
        return None
    acts = sweeping.acts(run, repo.name)
    asked = [review for review in reviews if review.state == "CHANGES_REQUESTED"] if stands.state == "changes" else []
    failures = _failures(pull) if acts and stands.state == "failing" else []
    seen = digest(stands, acts, [review.html_url for review in asked], [sweeping.digest_of(each) for each in failures])
    if not triage.is_news(triage.job_of("babysit", run), pull, seen):
        return None
    repairs = acts and asked and not facts["fork"]  # A fork's branch is not ours to push to.
    tells = acts and stands.state in ("conflicts", "failing") and not failures
    return {
        **stands._asdict(),
        "digest": seen,
        "number": facts["number"],
        "branch": facts["branch"],
        "failures": [failure.key for failure in failures],
        "task": _task(github, facts["number"], asked) if repairs else "",
        "comment": _comment(stands) if tells else "",
    }


def _deciding(reviews: Sequence[Review]) -> list[Review]:
    """Each reviewer's last word. A mere comment does not withdraw it."""
    counted = (each for each in reviews if each.author_association in WITH_A_SAY)
    last = {each.author: each for each in counted if each.state in ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")}
    return [review for review in last.values() if review.state != "DISMISSED"]


def _failures(pull: Item) -> list[Item]:
    here = pull.facts["branch"], pull.facts["head"]
    found = [] if pull.facts["fork"] else triage.open_items(pull.repo, Item.Kind.FAILURE)
    return [item for item in found if (item.facts.get("branch"), item.facts.get("head")) == here]


def _task(github: GitHub, number: int, asked: list[Review]) -> str:
    reviewers = {review.author for review in asked}
    on_lines = [
        each for each in github.listing(Comment, f"pulls/{number}/comments").entries if each.author in reviewers
    ]
    said = [*(review.body for review in asked), *(f"On {each.path}: {each.body}" for each in on_lines)]
    return shorten("\n\n".join(["Make the changes that its reviewers ask for:", *filter(None, said)]), LONGEST_TASK)


def _comment(stands: Standing) -> str:
    """It names no branch and no check, since in a comment those could mention people or be links."""
    if stands.state == "conflicts":
        return "This pull request conflicts with its base branch. Please merge or rebase."
    return "Checks fail on this pull request, and Loopcourt cannot rerun or repair them. Please have a look."
