"""The tools that take a change from an item to a merge. No agent may call one, or it could verify its own work."""

from typing import Annotated, Any

from django.db import transaction
from pydantic import BaseModel, Field

from loops.code.repos import autonomy, candidates, gates, items, merging, verifying
from loops.code.repos.git import SECONDS, Mirror
from loops.code.repos.models import Finding, Item, Review
from loops.code.repos.spec import Branch
from loops.code.repos.steps import MOST_FINDINGS
from loops.engine.values import safe_text, shorten
from loops.sandbox.tools import Script, ask_unless_sandboxed
from loops.tools import Call, tool

A_DAY = 86_400  # Every command has a time limit of its own, and so has the run.


class Claim(BaseModel):
    claim: str = Field(min_length=1, max_length=2000)
    reproduction: Script


@tool(effect="idempotent", for_agents=False)
def begin_repair(repo: str, item: Annotated[str, Field(max_length=200)], call: Call, task: str = "") -> dict[str, Any]:
    """Give an item's task, whether it is still open, and the loop's autonomy. A new `task:NAME` is made from `task`."""
    spec = merging.repo_named(repo)
    if task.strip() and item.startswith("task:") and item.isprintable():
        words = safe_text(task.strip())
        fields = {"kind": Item.Kind.TASK, "title": words.splitlines()[0][:200], "text": words}
        Item.objects.get_or_create(repo=repo, key=item, defaults=fields)
    found, forge = items.get(repo, item), merging.forge_of(spec, call)
    level = autonomy.level_of(merging.run_of(call).loops, repo)
    about = [] if task.strip() == found.text else [found.title, shorten(found.text, 8000)]
    return {
        "open": not found.closed_at and (not forge or forge.is_open(found)),
        "level": level.number,
        "why": level.why,
        "task": "\n\n".join(filter(None, [*about, task])),
        "checks": spec.checks,
        "by_cli": spec.worker is not None,
    }


@tool(effect="idempotent", timeout=A_DAY, asks=ask_unless_sandboxed, for_agents=False)
def check_base(repo: str, call: Call, branch: Branch | None = None) -> dict[str, Any]:
    """Run a repository's checks on a branch as it stands. Gives `passed`, `feedback` and the `commit`."""
    spec = merging.repo_named(repo)
    branch, base = Mirror(spec).fetch(branch)
    failed = verifying.failures(verifying.run_checks(spec, branch, base, call))
    return {"passed": not failed, "feedback": "\n\n".join(failed), "commit": base}


@tool(effect="idempotent", timeout=A_DAY, asks=ask_unless_sandboxed, for_agents=False)
def check_candidate(candidate: str | None, call: Call) -> dict[str, Any]:
    """Run the checks on a clean copy of a candidate, with the base's check files. Gives `passed` and `feedback`."""
    if candidate is None:
        return {"passed": False, "feedback": "No file was changed."}
    found = candidates.get_open(candidate)
    if forbidden := gates.judge(found, merging.run_of(call).loops).forbidden:
        return {"passed": False, "feedback": "\n".join([*forbidden, "Undo that part of the change."])}
    verifying.verify(found, call)
    feedback = [verifying.dependency_warning(found), *verifying.failures(found.checks)]
    return {"passed": found.passed, "feedback": "\n\n".join(filter(None, feedback))}


@tool(
    effect="idempotent",
    timeout=A_DAY,
    asks=lambda args, run_id: ask_unless_sandboxed(args, run_id) if args["findings"] else None,
    for_agents=False,
)
def try_findings(
    candidate: str,
    model: Annotated[str, Field(max_length=64)],
    question: str,
    findings: Annotated[list[Claim], Field(max_length=MOST_FINDINGS)],
    call: Call,
) -> dict[str, Any]:
    """Run the reproductions of one review, and record it. The `review` step calls this."""
    found = candidates.get_open(candidate)
    if not (review := found.reviews.filter(key=call.key).first()):
        repo = merging.repo_of(found)
        rows = [verifying.try_finding(safe_text(each.claim), each.reproduction, found, repo, call) for each in findings]
        with transaction.atomic():
            review = Review.objects.create(candidate=found, key=call.key, model=model, question=safe_text(question))
            review.findings.add(*rows, bulk=False)
    standing = [_as_feedback(finding) for finding in review.findings.filter(stands=True)]
    return {"standing": standing, "refuted": len(findings) - len(standing)}


@tool(effect="idempotent", timeout=3 * SECONDS, asks=merging.ask_unless_the_merge_will, for_agents=False)
def publish_candidate(candidate: str, call: Call) -> str | None:
    """Open a pull request for a verified candidate, and give its address. Null if it is left to the merge."""
    return merging.publish_or_leave_to_the_merge(candidates.get_open(candidate), call)


@tool(effect="idempotent", timeout=3 * SECONDS, asks=merging.ask_to_merge, for_agents=False)
def merge_candidate(candidate: str, call: Call) -> dict[str, Any]:
    """Merge a verified candidate. Gives `merged`, which is false if its base has moved, and the `commit`."""
    commit = merging.merge(candidates.get(candidate), call)
    return {"merged": commit is not None, "commit": commit}


@tool(effect="idempotent", timeout=3 * SECONDS, for_agents=False)
def rebase_candidate(repo: str, item: str, call: Call) -> str | None:
    """Make an item's candidate anew on its branch's tip, with no checks, reviews or approval. Null on a conflict."""
    candidate = merging.rebase(items.get(repo, item), merging.run_of(call))
    return candidate.name if candidate else None


@tool(effect="idempotent", for_agents=False)
def give_up_on_item(repo: str, item: str, why: str, call: Call, discard: bool = False) -> None:
    """Hand an item to a person. With `discard`, its candidate is cancelled too."""
    found, why = items.get(repo, item), safe_text(shorten(why, 2000))
    items.escalate(found, why)
    if discard:
        candidates.cancel(found, why)
        merging.close_pulls(found, merging.repo_named(repo), call)


def _as_feedback(finding: Finding) -> str:
    output = shorten(finding.output, verifying.LONGEST_FEEDBACK)
    return f"A reviewer found: {finding.claim}\nThis shows it:\n{finding.reproduction}\nIt gave:\n{output}"
