"""Bringing a repository's items up to date with GitHub.

News comes by sync and by webhook, in any order, so each `store_` function lets the older lose to the newer.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from loops.code.github import ci
from loops.code.github.client import GitHub, ignoring
from loops.code.github.models import Answer, Contact, Verdict
from loops.code.github.payloads import Check, Issue, Pull, WorkflowRun
from loops.code.repos import items
from loops.code.repos.models import Candidate, Item
from loops.code.repos.spec import RepoSpec
from loops.engine import store
from loops.tools import Call, ToolError
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User

OF_ONE_HEAD = ("checks", "failing", "conflicts")  # The facts of a pull request that a push outdates.
FAILURES = "failure:ci:"
NOT_ALL_READ = "GitHub lists more than is read, so the least recently changed items are left as they were."
MOST_LOOKED_INTO = 50  # Pull requests, the latest changed first. Each takes three more requests.
MOST_CLOSINGS = 200  # In one sync. The next takes the rest.
KEPT = timedelta(days=7)  # Stored answers; and how long CI is asked about a published candidate.


class SyncResult(NamedTuple):
    open: int
    new: int
    closed: int
    whole: bool
    """Whether all was read. If not, nothing was closed for being absent."""


def sync(repo: RepoSpec, call: Call | None = None) -> SyncResult:
    """Read a repository's issues, pull requests and checks from GitHub, if it is there."""
    if repo.github is None:
        return SyncResult(0, 0, 0, whole=True)
    before = _open_keys(repo)
    try:
        whole = _read_all(GitHub(repo, call))
    except ToolError as error:
        Contact.objects.update_or_create(repo=repo.name, defaults={"problem": str(error)})
        raise
    problem = "" if whole else NOT_ALL_READ
    Contact.objects.update_or_create(repo=repo.name, defaults={"synced_at": timezone.now(), "problem": problem})
    Answer.objects.filter(at__lt=timezone.now() - KEPT).delete()
    after = _open_keys(repo)
    return SyncResult(len(after), len(after - before), len(before - after), whole)


def sync_now(by: User, repo: RepoSpec) -> SyncResult:
    require(by, Role.OPERATOR, "sync a repository")
    try:
        synced = sync(repo)
    except ToolError as error:
        raise Refused(str(error)) from None
    log(by, f"synced {repo.name} with GitHub", f"repo:{repo.name}")
    return synced


def confirm_open(item: Item, call: Call | None = None) -> bool:
    """Ask GitHub whether the item is still open, and refresh it. This raises if GitHub cannot say."""
    repo = store.named(RepoSpec, item.repo)
    if repo.github and item.key.startswith(FAILURES):
        github = GitHub(repo, call)
        for number in item.facts["pulls"]:
            _look_up(github, Item.Kind.PULL, number)
        _read_runs(github, branch=item.facts["branch"])
        _close_if_unwatched(github, item)
    elif repo.github and "number" in item.facts:
        _look_up(GitHub(repo, call), item.kind, item.facts["number"])
    item.refresh_from_db()
    return item.closed_at is None


@transaction.atomic
def store_issue(repo: str, issue: Issue, *, pushed: bool = False) -> None:
    """Store an issue or a pull request. `pushed` says that it came by webhook.

    GitHub's clock counts whole seconds, so in a tie a webhook does not reopen what is closed.
    """
    item = _lock_item(repo, issue.key, issue.kind)
    is_older = issue.updated_at < item.updated_at or (issue.updated_at == item.updated_at and pushed and item.closed_at)
    if item.pk and is_older and item.link == issue.html_url:  # The definition may have named another repository.
        return
    facts = issue.facts
    moved = facts.get("head", item.facts.get("head")) != item.facts.get("head")
    kept = {name: fact for name, fact in item.facts.items() if not (moved and name in OF_ONE_HEAD)}
    _update(
        item,
        title=issue.title,
        text=issue.body,
        link=issue.html_url,
        facts=kept | facts,
        updated_at=issue.updated_at,
        closed_at=None if issue.state == "open" else issue.closed_at or issue.updated_at,
    )


@transaction.atomic
def store_run(repo: str, run: WorkflowRun, main_branch: str) -> None:
    """Store a workflow run as its branch's one failure item, so that attempts add up over all its failed runs."""
    if run.status != "completed" or run.passed is None or run.head_repository_name != run.repository_name:
        return  # A fork's `main` is not ours.
    _store_verdict(repo, run.head_sha, f"run:{run.id}:{run.run_attempt}", run)
    item = _lock_item(repo, f"{FAILURES}{run.workflow_id}:{run.head_branch}"[:200], Item.Kind.FAILURE)
    if item.pk and (run.id, run.run_attempt) <= (item.facts["run"], item.facts["attempt"]):
        return
    if (run.passed and not item.pk) or (not run.passed and run.head_branch not in _watched_branches(repo, main_branch)):
        return
    if not run.passed and item.closed_at and item.facts["head"] != run.head_sha:  # It was green, so this is new.
        _update(item, attempts=0, escalated_at=None, escalation="")
    facts = {
        "run": run.id,
        "attempt": run.run_attempt,
        "workflow": run.name,
        "conclusion": run.conclusion,
        "branch": run.head_branch,
        "head": run.head_sha,
        "pulls": [pull.number for pull in run.pull_requests or [] if pull],
    }
    _update(
        item,
        title=f"{run.name or 'A workflow'} failed on {run.head_branch}",
        link=run.link,
        facts=item.facts | facts,
        updated_at=run.updated_at,
        closed_at=(item.closed_at or run.updated_at) if run.passed else None,
    )


@transaction.atomic
def store_checks(repo: str, commit: str, checks: Sequence[Check], *, whole: bool) -> None:
    """Store a commit's checks in the `checks` and `failing` facts of each pull request whose head it is."""
    advisory_lock(f"github:{repo}")
    for check in checks:
        _store_verdict(repo, commit, f"check:{check.id}", check)
    for item in _open_items(repo, "pull:"):
        if item.facts.get("head") != commit:
            continue
        known = {} if whole else dict(item.facts.get("checks", {}))
        for check in checks:
            earlier = known.get(check.name, {"id": -1, "passed": None})
            if (check.id, check.passed is not None) >= (earlier["id"], earlier["passed"] is not None):
                known[check.name] = {
                    "id": check.id,
                    "conclusion": check.conclusion or "pending",
                    "passed": check.passed,
                }
        failing = sorted(name for name, check in known.items() if check["passed"] is False)
        _update(item, facts=item.facts | {"checks": known, "failing": failing})


def contradicting_verdicts() -> QuerySet[Verdict]:
    """Return CI's failures on verified candidates, leaving out flaky checks that also passed on that commit."""
    same = {name: OuterRef(name) for name in ["candidate", "commit", "name"]}
    return Verdict.objects.filter(~Exists(Verdict.objects.filter(passed=True, **same)), passed=False)


def _read_all(github: GitHub) -> bool:
    repo = github.repo.name
    issues = github.listing(Issue, "issues", state="open", sort="updated", direction="desc")
    pulls = github.listing(Pull, "pulls", state="open", sort="updated", direction="desc")
    listed = [*(each for each in issues.entries if each.kind == Item.Kind.ISSUE), *pulls.entries]
    for each in listed:
        store_issue(repo, each)
    if whole := issues.whole and pulls.whole:
        # Absence is only a hint: when something closes between two pages, the rest move up and one is skipped.
        absent = sorted(key for key in _open_keys(github.repo) - {each.key for each in listed} if key.count(":") == 1)
        for item in Item.objects.filter(repo=repo, key__in=absent[:MOST_CLOSINGS]):
            _look_up(github, item.kind, item.facts["number"])
    for pull in pulls.entries[:MOST_LOOKED_INTO]:
        _look_up(github, Item.Kind.PULL, pull.number)
    _read_checks(github, {pull.head.sha for pull in pulls.entries[:MOST_LOOKED_INTO]})
    _read_runs(github, branch=_main_branch(github))  # By itself, or busy pull requests would crowd it out.
    _read_runs(github)
    for item in _open_items(repo, FAILURES) if whole else ():
        _close_if_unwatched(github, item)
    return whole


def _look_up(github: GitHub, kind: str, number: int) -> None:
    home = github.about.html_url  # Asked first, so that a token that has lost its access does not look like a deletion.
    found = None
    with ignoring(404, 410):
        found = github.get(Pull, f"pulls/{number}") if kind == Item.Kind.PULL else github.get(Issue, f"issues/{number}")
    if found and found.html_url.startswith(f"{home}/"):
        store_issue(github.repo.name, found)
    elif item := Item.objects.filter(repo=github.repo.name, key=f"{kind}:{number}").first():
        items.close(item)  # Deleted, or moved to another repository.


def _read_checks(github: GitHub, heads: set[str]) -> None:
    since = timezone.now() - KEPT
    ours = Candidate.objects.filter(Q(frozen_at__gt=since) | Q(closed_at__gt=since), item__repo=github.repo.name)
    for pull, landed_as in ours.values_list("pull", "landed_as"):
        heads = heads | {pull["head"] if pull else "", landed_as} - {""}
    for commit in sorted(heads):
        with ignoring(403, 404, 422):  # A token need not see checks, and a commit can be gone.
            store_checks(github.repo.name, commit, ci.checks(github, commit), whole=True)


def _read_runs(github: GitHub, **query: str) -> None:
    runs = []
    with ignoring(404):  # A server may have no Actions.
        runs = github.listing(WorkflowRun, "actions/runs", under="workflow_runs", pages=1, **query).entries
    concluded = sorted((run for run in runs if run.passed is not None), key=lambda run: run.id)
    latest = {(run.workflow_id, run.head_repository_name, run.head_branch): run for run in concluded}
    for run in latest.values():
        store_run(github.repo.name, run, _main_branch(github))


def _close_if_unwatched(github: GitHub, failure: Item) -> None:
    if failure.facts["branch"] not in _watched_branches(failure.repo, _main_branch(github)):
        items.close(failure)


def _main_branch(github: GitHub) -> str:
    return github.repo.branch or github.about.default_branch


def _open_keys(repo: RepoSpec) -> set[str]:
    """Return the keys of the open items that came from GitHub."""
    found = Item.objects.filter(repo=repo.name, closed_at=None).values_list("key", "facts")
    return {key for key, facts in found if "number" in facts or key.startswith(FAILURES)}


def _open_items(repo: str, prefix: str) -> QuerySet[Item]:
    return Item.objects.filter(repo=repo, key__startswith=prefix, closed_at=None)


def _watched_branches(repo: str, main_branch: str) -> set[str]:
    pulls = _open_items(repo, "pull:").values_list("facts", flat=True)
    return {main_branch, *(facts["branch"] for facts in pulls if "branch" in facts and not facts.get("fork"))}


def _store_verdict(repo: str, commit: str, key: str, check: Check) -> None:
    if check.passed is None:
        return
    theirs = Candidate.objects.filter(Q(pull__contains=commit) | Q(landed_as=commit), item__repo=repo)
    for candidate in theirs.only("pk"):
        fields = {"commit": commit, "name": check.name, "link": check.link}
        Verdict.objects.get_or_create(candidate=candidate, key=key, passed=check.passed, defaults=fields)


def _lock_item(repo: str, key: str, kind: str) -> Item:
    advisory_lock(f"github:{repo}")
    return Item.objects.filter(repo=repo, key=key).first() or Item(repo=repo, key=key, kind=kind)


def _update(item: Item, **fields: Any) -> None:
    """Save only the fields that changed, since a run may be taking hold of the item meanwhile."""
    changed = [name for name, value in fields.items() if getattr(item, name) != value]
    for name in changed:
        setattr(item, name, fields[name])
    item.save(update_fields=changed if item.pk else None)
