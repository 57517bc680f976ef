"""PR Babysitter: what stands between a pull request and its merge. Code can tell, so no model is asked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from loops.code.github import syncing
from loops.code.github.client import GitHub
from loops.code.github.payloads import Comment
from loops.code.repos.models import Item
from loops.code.repos.spec import RepoSpec
from loops.code.upkeep import sweeping
from loops.code.upkeep.models import Visit, watched_items
from loops.engine.models import Run
from loops.engine.values import digest, shorten
from loops.tools import Call

LONGEST_TASK = 12_000
TRUSTED_REVIEWERS = {"OWNER", "MEMBER", "COLLABORATOR"}  # Anyone at all can review a public pull request.
# These name no branch and no check, since in a comment those could mention people or be links.
COMMENTS = {
    "conflicts": "This pull request conflicts with its base branch. Please merge or rebase.",
    "failing": "Checks fail on this pull request, and Loopcourt cannot rerun or repair them. Please have a look.",
}


class PullReview(Comment):
    author_association: str = ""
    commit_id: str | None = None


class PullStatus(NamedTuple):
    state: str
    priority: str
    reason: str
    next_action: str


def status_of(facts: dict[str, Any], reviews: Sequence[PullReview]) -> PullStatus | None:
    """Return how a pull request stands, or None while it is a draft or its checks are running."""
    if facts.get("draft"):
        return None
    if facts.get("conflicts"):
        base = facts["base"]
        return PullStatus("conflicts", "high", f"It conflicts with {base}.", f"Merge or rebase on {base}.")
    if any(check["conclusion"] == "pending" for check in facts.get("checks", {}).values()):
        return None
    if failing := facts.get("failing"):
        names = sweeping.name_tests(failing)
        return PullStatus("failing", "high", f"These checks fail: {names}.", "Rerun them, then repair.")
    if asking := [review for review in reviews if review.state == "CHANGES_REQUESTED"]:
        who = ", ".join(review.author for review in asking)
        if any(review.commit_id == facts["head"] for review in asking):
            return PullStatus("changes", "medium", f"Changes were requested by {who}.", "Make the changes.")
        return PullStatus("waiting", "low", f"It has changed since the review by {who}.", "Ask for another review.")
    if reviews:
        return PullStatus("ready", "medium", "It is approved, and no check fails.", "Merge it.")
    return PullStatus("waiting", "low", "No check fails, and nobody has approved it.", "Ask for a review.")


def due(repo: RepoSpec, run: Run, call: Call) -> list[Item]:
    """Return the pull requests that there is something new to say of. Off GitHub, return the failing checks."""
    if not repo.github:
        return sweeping.due(repo, run, call)
    pulls = watched_items(repo.name, Item.Kind.PULL)[: syncing.MOST_LOOKED_INTO]
    return [pull for pull in pulls if _plan(repo, pull, run, call)]


def take(repo: RepoSpec, pull: Item, run: Run, call: Call) -> dict[str, Any] | None:
    return _plan(repo, pull, run, call) if syncing.confirm_open(pull, call) else None


def _plan(repo: RepoSpec, pull: Item, run: Run, call: Call) -> dict[str, Any] | None:
    """Return what this loop may say and do about a pull request, or None if it has said that already."""
    if pull.escalated_at or pull.held_by_id not in (None, *run.family):
        return None
    github, facts = GitHub(repo, call), pull.facts
    reviews = _last_decisions(github.listing(PullReview, f"pulls/{facts['number']}/reviews").entries)
    if not (status := status_of(facts, reviews)):
        return None
    acts = sweeping.may_act(run, repo.name)
    asked = [review for review in reviews if review.state == "CHANGES_REQUESTED"] if status.state == "changes" else []
    failures = _failures(pull) if acts and status.state == "failing" else []
    seen = digest(status, acts, [review.html_url for review in asked], [sweeping.digest_of(each) for each in failures])
    if not Visit.is_news(Visit.job_name("babysit", run), pull, seen):
        return None
    repairs = acts and asked and not facts["fork"]  # A fork's branch is not ours to push to.
    comments = acts and status.state in ("conflicts", "failing") and not failures
    return {
        **status._asdict(),
        "digest": seen,
        "number": facts["number"],
        "branch": facts["branch"],
        "failures": [failure.key for failure in failures],
        "task": _task(github, facts["number"], asked) if repairs else "",
        "comment": COMMENTS[status.state] if comments else "",
    }


def _last_decisions(reviews: Sequence[PullReview]) -> list[PullReview]:
    """Return each trusted reviewer's last decision. A mere comment does not withdraw one."""
    counted = (each for each in reviews if each.author_association in TRUSTED_REVIEWERS)
    last = {each.author: each for each in counted if each.state in ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")}
    return [review for review in last.values() if review.state != "DISMISSED"]


def _failures(pull: Item) -> list[Item]:
    here = pull.facts["branch"], pull.facts["head"]
    found = [] if pull.facts["fork"] else watched_items(pull.repo, Item.Kind.FAILURE)
    return [item for item in found if (item.facts.get("branch"), item.facts.get("head")) == here]


def _task(github: GitHub, number: int, asked: list[PullReview]) -> str:
    reviewers = {review.author for review in asked}
    on_lines = [
        each for each in github.listing(Comment, f"pulls/{number}/comments").entries if each.author in reviewers
    ]
    said = [*(review.body for review in asked), *(f"On {each.path}: {each.body}" for each in on_lines)]
    return shorten("\n\n".join(["Make the changes that its reviewers ask for:", *filter(None, said)]), LONGEST_TASK)
