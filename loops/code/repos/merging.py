"""Whether a candidate may land, who must agree, and publishing, merging or rebasing it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from django.db import transaction
from django.utils import timezone

from loops.code.repos import autonomy, candidates, gates, git, items, verifying
from loops.code.repos.git import Mirror
from loops.code.repos.models import Candidate, Finding, Item
from loops.code.repos.spec import RepoSpec
from loops.code.repos.steps import LONGEST_DIFF
from loops.engine import store
from loops.engine.loop_spec import LoopSpec, every_step
from loops.engine.models import Pause, Run
from loops.engine.pauses import MERGE
from loops.engine.steps.actions import ToolStep, ToolUse
from loops.tools import Call, ToolError
from loops.tools.base import NothingHappened
from rulings.base.errors import Refused
from rulings.base.extensions import Registry
from rulings.law import book
from rulings.law.rules import Attempt

STARTS_CI = "Opening a pull request pushes this change, and the repository's CI runs it with its secrets."


class Forge(Protocol):
    """The service that hosts a repository, such as GitHub. Each method raises `ToolError` if it refuses."""

    def is_open(self, item: Item) -> bool:
        """Ask the service whether the item is still open."""

    def open_pull(self, head: str, base: str, title: str, body: str) -> tuple[int, str]:
        """Open a pull request from the pushed branch `head`, unless one is open. Return its number and link."""

    def merge_pull(self, number: int, head: str) -> str:
        """Merge a pull request if its head is this commit. Return what landed, even if that was earlier.

        This raises `TryLater` while checks that the service requires have yet to end.
        """

    def close_pull(self, number: int, why: str) -> None: ...

    def comment(self, item: Item, text: str) -> None: ...


FORGES: Registry[Callable[[RepoSpec, Call], Forge | None]] = Registry("forge")
"""The functions that each return a repository's `Forge`, if it is on their service."""


def ask_to_merge(args: dict[str, Any], run_id: int) -> str | None:
    """Return why a merge needs approval, if it does. Nobody is asked about one that would be refused."""
    candidate, loops = candidates.get(args["candidate"]), Run.objects.only("lineage").get(pk=run_id).loops
    repo = repo_of(candidate)
    return None if why_barred(candidate, repo, loops) else " ".join(_reasons_to_ask(candidate, repo, loops)) or None


def ask_to_publish(args: dict[str, Any], run_id: int) -> str | None:
    """Return why a pull request needs approval, if it does. It starts CI, so it needs what a merge needs."""
    candidate = candidates.get(args["candidate"])
    if candidate.pull or candidate.is_on_its_pulls_branch or not repo_of(candidate).github:
        return None
    why = ask_to_merge(args, run_id)
    return why and f"{STARTS_CI} {why}"


def ask_unless_the_merge_will(args: dict[str, Any], run_id: int) -> str | None:
    """Leave the asking to the loop's merge step, if it has one, which can handle a denial."""
    return None if _merge_steps(run_id) else ask_to_publish(args, run_id)


def publish_or_leave_to_the_merge(candidate: Candidate, call: Call) -> str | None:
    """Return the pull request's address, or None if the merge must wait and will open it."""
    if not (candidate.pull or _approver_of(candidate, call)) and _merge_will_wait(candidate, call):
        close_pulls(candidate.item, repo_of(candidate), call)
        return None
    return publish(candidate, call)


def publish(candidate: Candidate, call: Call) -> str | None:
    """Open the candidate's pull request, and return its address.

    Return None if there is no forge, or if the candidate repairs a pull request on that one's own branch.
    """
    repo = repo_of(candidate)
    if candidate.is_on_its_pulls_branch or not (forge := forge_of(repo, call)):
        return None
    _refuse_if_barred(candidate, repo, call)
    close_pulls(candidate.item, repo, call)
    if not candidate.pull:
        _refuse_unless_allowed(candidate, repo, call)
        candidates.confirm_unchanged(candidate, mirror := Mirror(repo))
        head, branch = git.commit_of(candidate, mirror), f"loopcourt/{candidate.pk}-{candidate.tree[:7]}"
        mirror.remote("push", "--quiet", "--", repo.git, f"+{head}:refs/heads/{branch}")
        body = f"Loopcourt's {candidate}, for `{candidate.item.key}`. It has passed the repository's checks."
        number, link = forge.open_pull(branch, candidate.branch, git.commit_title(candidate), body)
        candidate.pull = {"number": number, "link": link, "head": head}
        candidate.save(update_fields=["pull"])
    return candidate.pull["link"]


def close_pulls(item: Item, repo: RepoSpec, call: Call) -> None:
    """Close the pull requests of the item's cancelled candidates."""
    if forge := _forge_above_l1(repo, call):
        for stale in item.candidates.filter(state=Candidate.State.CANCELLED).defer("patch", "checks"):
            with suppress(ToolError):  # It is tried again next time.
                if stale.pull:
                    forge.close_pull(stale.pull["number"], "Loopcourt has cancelled this candidate.")
                    Candidate.objects.filter(pk=stale.pk).update(pull=None)


def merge(candidate: Candidate, call: Call) -> str | None:
    """Land the candidate and return the commit, or None if its base has moved. It is safe to repeat.

    All is decided again here, since rulings and checks may have changed while an approval waited.
    """
    if candidate.state == Candidate.State.MERGED:
        return candidate.landed_as
    repo = repo_of(candidate)
    mirror, approver = Mirror(repo), _approver_of(candidate, call)
    _, tip = mirror.fetch(candidate.branch)
    candidates.confirm_unchanged(candidate, mirror)
    if not (commit := git.landed_as(candidate, mirror, tip)):
        _refuse_if_barred(candidate, repo, call)
        _refuse_unless_allowed(candidate, repo, call)
        if tip != candidate.base:
            return None
        if call.abandoned.is_set():
            raise NothingHappened
        commit = _land(candidate, mirror, call)
    as_verified = mirror.text("rev-parse", f"{commit}^{{tree}}") == candidate.tree
    with transaction.atomic():
        now = timezone.now()
        landed = {"landed_as": commit, "approved_by": approver, "closed_at": now, "why": ""}
        Candidate.objects.filter(pk=candidate.pk).update(state=Candidate.State.MERGED, **landed)
        if as_verified:
            Item.objects.filter(pk=candidate.item_id, kind=Item.Kind.TASK, closed_at=None).update(closed_at=now)
        else:  # A forge pins the head, and not the base. The item stays open, or nobody would hear of it.
            items.escalate(candidate.item, f"{candidate.branch} moved during the merge, so {commit[:7]} is unverified.")
    if candidate.item.kind == Item.Kind.ISSUE and (forge := _forge_above_l1(repo, call)):
        with suppress(ToolError):  # The merge has happened, and must not be reported as a failure.
            forge.comment(candidate.item, f"A change for this has landed as {commit}.")
    return commit


def rebase(item: Item, run: Run) -> Candidate | None:
    """Return the item's candidate on the tip of its branch, or None if the change no longer applies.

    A rebased candidate is a new one, with none of the old one's checks, reviews or approvals.
    """
    items.hold(item, run)
    if not (old := item.candidates.filter(state=Candidate.State.OPEN).first()):
        return None
    mirror = Mirror(repo_of(old))
    if (tip := mirror.fetch(old.branch)[1]) == old.base:
        return old
    candidates.confirm_unchanged(old, mirror)
    tree = git.rebased_tree(old, mirror, tip)
    if not (tree and (changes := mirror.changes(tip, tree))):
        candidates.cancel(item, f"{old.branch} moved on, and the change no longer applies to it.")
        return None
    change = {"tree": tree, "patch": mirror.patch(tip, tree), "changes": [each._asdict() for each in changes]}
    with transaction.atomic():
        candidates.cancel(item, f"{old.branch} moved on, so it was rebased.")
        same = {name: getattr(old, name) for name in ["item", "branch", "title", "summary", "run_id", "path"]}
        return Candidate.objects.create(base=tip, **same, **change)


def run_of(call: Call) -> Run:
    return Run.objects.defer("input", "output").get(pk=call.run_id)


def forge_of(repo: RepoSpec, call: Call) -> Forge | None:
    return next(filter(None, (find(repo, call) for find in FORGES.values())), None)


def repo_of(candidate: Candidate) -> RepoSpec:
    return repo_named(candidate.item.repo)


def repo_named(name: str) -> RepoSpec:
    """Return a repository's spec. It raises `ToolError`, which the engine also expects of a tool's `asks`."""
    try:
        return store.named(RepoSpec, name)
    except Refused as error:
        raise ToolError(str(error)) from None


def why_barred(candidate: Candidate, repo: RepoSpec, loops: tuple[str, ...]) -> str | None:
    """Return why the candidate cannot land, whoever approves it, or None if nothing bars it."""
    if candidate.state != Candidate.State.OPEN:
        return f"It is {candidate.state}. {candidate.why}".strip()
    if (level := autonomy.level_of(loops, repo.name)).number == 1:
        return f"At L1 a loop only reports. {level.why}"
    if forbidden := gates.judge(candidate, loops).forbidden:
        return " ".join(forbidden)
    if candidate.item.closed_at:
        return f"{candidate.item} has been closed."
    if not candidate.passed:
        return "It has not passed the repository's checks."
    if candidate.checked_by != verifying.fingerprint(repo):
        return "The repository's checks have changed since it passed them. Run the loop again."
    if finding := Finding.objects.filter(review__candidate=candidate, stands=True).first():
        return f"A reviewer's finding stands: {finding.claim}"
    return None


def _reasons_to_ask(candidate: Candidate, repo: RepoSpec, loops: tuple[str, ...]) -> list[str]:
    """Return the reasons why a person must approve the candidate. With none, it may merge unasked."""
    judgement = gates.judge(candidate, loops, _local_actions(candidate, repo))
    reasons = [*judgement.gates, *verifying.blind_spots(candidate, repo)]
    # Handing in the same files again must not be a way to draw a kinder review.
    same = Candidate.objects.filter(item=candidate.item_id, tree=candidate.tree)
    if finding := Finding.objects.filter(review__candidate__in=same, stands=True).first():
        reasons.append(f"Nothing in it has changed since a reviewer's finding stood: {finding.claim}")
    if not candidate.reviews.exists():
        reasons.append("It has not been reviewed.")
    elif len(candidate.patch) > LONGEST_DIFF:
        reasons.append("Its diff is too long for the reviewers to have seen all of it.")
    if autonomy.level_of(loops, repo.name).number < 3:
        return ["At L2 a person approves every change.", *reasons]
    return reasons or ([] if judgement.may_auto_merge else ["No auto_merge ruling covers all of its files."])


def _land(candidate: Candidate, mirror: Mirror, call: Call) -> str:
    if not (publish(candidate, call) and (forge := forge_of(mirror.repo, call))):
        return git.land(candidate, mirror)
    commit = forge.merge_pull(candidate.pull["number"], candidate.pull["head"])
    mirror.fetch(candidate.branch)
    return commit


def _forge_above_l1(repo: RepoSpec, call: Call) -> Forge | None:
    """Return the forge, unless the loop has fallen to L1 while it waited. It then does not even tidy up."""
    return forge_of(repo, call) if autonomy.level_of(run_of(call).loops, repo.name).number > 1 else None


def _refuse_if_barred(candidate: Candidate, repo: RepoSpec, call: Call) -> None:
    run = run_of(call)
    why = why_barred(candidate, repo, run.loops)
    if not why and (forge := forge_of(repo, call)) and not forge.is_open(candidate.item):
        why = f"{candidate.item} has been closed."
    if why:
        raise ToolError(f"The {candidate} cannot land. {why}")
    items.hold(candidate.item, run)


def _refuse_unless_allowed(candidate: Candidate, repo: RepoSpec, call: Call) -> None:
    """Raise unless a person has approved, or none has to. Every push comes after this check."""
    if not _approver_of(candidate, call) and (reasons := _reasons_to_ask(candidate, repo, run_of(call).loops)):
        raise ToolError(f"Nobody was asked to approve the {candidate}, so it goes nowhere. {' '.join(reasons)}")


def _local_actions(candidate: Candidate, repo: RepoSpec) -> list[str]:
    mirror = Mirror(repo)
    mirror.ensure(candidate.branch, candidate.base)
    return gates.action_folders(mirror.text("ls-tree", "-r", "-z", "--name-only", candidate.base).split("\0"))


def _approver_of(candidate: Candidate, call: Call) -> str:
    """Return who approved this call, or "". A candidate that an edit swapped in was approved by nobody."""
    decided = Pause.objects.filter(run=call.run_id, entry__path=call.path, entry__set_aside=False)
    pause = decided.filter(kind=Pause.Kind.APPROVAL, outcome=Pause.Outcome.APPROVED).last()
    return pause.decided_by if pause and pause.args["candidate"] == candidate.name else ""


def _merge_will_wait(candidate: Candidate, call: Call) -> bool:
    if not (steps := _merge_steps(call.run_id)):
        return False
    run, now, args = run_of(call), timezone.now(), {"candidate": candidate.name}
    attempt = Attempt(now, run.loops, tuple(run.family), MERGE, args)
    objections = book.current().in_force(now).objections(attempt)
    return bool(objections or any(step.approval for step in steps) or ask_to_merge(args, run.pk))


def _merge_steps(run_id: int) -> list[ToolUse]:
    version = Run.objects.select_related("version").defer("input", "output").get(pk=run_id).version
    steps = every_step(store.read(LoopSpec, version).steps)
    return [step.tool for step in steps if isinstance(step, ToolStep) and step.tool.name == MERGE]
