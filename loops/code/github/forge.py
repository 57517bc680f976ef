"""GitHub as the place where candidates are published and merged."""

import re

from loops.code.github import syncing
from loops.code.github.client import GitHub, GitHubError
from loops.code.github.payloads import Pull
from loops.code.repos.merging import Forge
from loops.code.repos.models import Candidate, Item
from loops.code.repos.spec import RepoSpec
from loops.engine.case_law import check_host
from loops.tools import Call
from loops.tools.base import TryLater

# As in 'Required status check "test" is expected.' and '2 of 2 required status checks are in progress.'
CHECKS_PENDING = re.compile(r"required status check.*\b(expected|in progress|queued|pending)\b", re.IGNORECASE)
CHECKS_FAILED = re.compile(r"\b(is|are|\d+) (failing|errored|cancelled)\b")


def find(repo: RepoSpec, call: Call) -> Forge | None:
    return GitHubForge(GitHub(repo, call)) if repo.github else None


class GitHubForge:
    """A repository on GitHub. Opening and merging look before they write, so a lost answer can be retried."""

    def __init__(self, github: GitHub) -> None:
        self.github = github

    def is_open(self, item: Item) -> bool:
        # Also for a task, which takes no request: a branch must not be pushed for a pull request that is forbidden.
        check_host(self.github.root.raw_host.decode(), self.github.call)
        return syncing.confirm_open(item, self.github.call)

    def open_pull(self, head: str, base: str, title: str, body: str) -> tuple[int, str]:
        owner = self.github.spec.repository.partition("/")[0]
        listed = self.github.listing(Pull, "pulls", state="open", head=f"{owner}:{head}").entries
        if not (pull := next((each for each in listed if (each.head.ref, each.base.ref) == (head, base)), None)):
            made = self.github.write("POST", "pulls", {"head": head, "base": base, "title": title, "body": body})
            pull = Pull.model_validate(made)
        return pull.number, pull.html_url

    def merge_pull(self, number: int, head: str) -> str:
        pull = self._pull(number)
        if pull.head.sha != head:
            raise GitHubError(f"Someone has pushed to #{number} since it was verified. Run the loop again.")
        meant_for = Candidate.objects.filter(pull__contains=head, item__repo=self.github.repo.name)
        if branch := meant_for.exclude(branch=pull.base.ref).values_list("branch", flat=True).first():
            raise GitHubError(f"#{number} was verified for {branch}, and now goes to {pull.base.ref}. Change it back.")
        if pull.merged_at and pull.merge_commit_sha:
            return pull.merge_commit_sha
        about = self.github.about
        method = "squash" if about.allow_squash_merge else "merge" if about.allow_merge_commit else "rebase"
        try:
            # With `sha`, GitHub itself refuses a push that comes after the look above.
            return self.github.write("PUT", f"pulls/{number}/merge", {"sha": head, "merge_method": method})["sha"]
        except GitHubError as error:
            if error.status == 405 and CHECKS_PENDING.search(str(error)) and not CHECKS_FAILED.search(str(error)):
                raise TryLater(str(error)) from None
            raise

    def close_pull(self, number: int, why: str) -> None:
        if self._pull(number).state == "open":
            self.github.write("PATCH", f"pulls/{number}", {"state": "closed"})
            self.github.write("POST", f"issues/{number}/comments", {"body": why})

    def comment(self, item: Item, text: str) -> None:
        if number := item.facts.get("number"):  # A task or a failure has no page there.
            self.github.write("POST", f"issues/{number}/comments", {"body": text})

    def _pull(self, number: int) -> Pull:
        syncing.store_issue(self.github.repo.name, pull := self.github.get(Pull, f"pulls/{number}"))
        return pull
