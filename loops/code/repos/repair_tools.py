"""The tools that take a change from an item to a merge. No agent may call one: the verifier is not the implementer."""

from dataclasses import replace
from typing import Annotated, Any

from django.db import transaction
from pydantic import BaseModel, Field

from loops.code.repos import autonomy, candidates, gates, items, merging, verifying, working_copies
from loops.code.repos.git import SECONDS, Mirror
from loops.code.repos.models import Finding, Item, Review
from loops.code.repos.spec import Account, Branch, WorkerSpec, account_of
from loops.code.repos.steps import MOST_FINDINGS
from loops.code.repos.verifying import tried
from loops.engine import admission
from loops.engine.values import safe_text, shorten
from loops.providers.messages import Usage
from loops.sandbox import bubblewrap
from loops.sandbox.tools import LONGEST, Script, concluded, unless_sandboxed
from loops.tools import Call, ToolError, tool
from rulings.base.formats import exact_usd
from rulings.workspace import secrets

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
    found, forge = items.get(repo, item), candidates.of(spec, call)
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


@tool(effect="idempotent", timeout=A_DAY, asks=unless_sandboxed, for_agents=False)
def check_base(repo: str, call: Call, branch: Branch | None = None) -> dict[str, Any]:
    """Run a repository's checks on a branch as it stands. Gives `passed`, `feedback` and the `commit`."""
    spec = merging.repo_named(repo)
    branch, base = Mirror(spec).fetch(branch)
    failed = verifying.failures(verifying.run_checks(spec, branch, base, call))
    return {"passed": not failed, "feedback": "\n\n".join(failed), "commit": base}


@tool(effect="idempotent", timeout=A_DAY, asks=unless_sandboxed, for_agents=False)
def check_candidate(candidate: str | None, call: Call) -> dict[str, Any]:
    """Run the checks on a clean copy of a candidate, with the base's check files. Gives `passed` and `feedback`."""
    if candidate is None:
        return {"passed": False, "feedback": "No file was changed."}
    found = candidates.still_open(candidate)
    if forbidden := gates.judge(found, merging.run_of(call).loops).forbidden:
        return {"passed": False, "feedback": "\n".join([*forbidden, "Undo that part of the change."])}
    verifying.verify(found, call)
    told = [verifying.lacking_dependencies(found), *verifying.failures(found.checks)]
    return {"passed": found.passed, "feedback": "\n\n".join(filter(None, told))}


@tool(
    effect="idempotent",
    timeout=A_DAY,
    asks=lambda args, run_id: unless_sandboxed(args, run_id) if args["findings"] else None,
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
    found = candidates.still_open(candidate)
    if not (review := found.reviews.filter(key=call.key).first()):
        repo = merging.repo_of(found)
        rows = [tried(safe_text(each.claim), each.reproduction, found, repo, call) for each in findings]
        with transaction.atomic():
            review = Review.objects.create(candidate=found, key=call.key, model=model, question=safe_text(question))
            review.findings.add(*rows, bulk=False)
    standing = [_told(finding) for finding in review.findings.filter(stands=True)]
    return {"standing": standing, "refuted": len(findings) - len(standing)}


@tool(effect="idempotent", timeout=3 * SECONDS, asks=merging.asks_unless_the_merge_will, for_agents=False)
def publish_candidate(candidate: str, call: Call) -> str | None:
    """Open a pull request for a verified candidate, and give its address. Null if it is left to the merge."""
    return merging.publish_or_leave_to_the_merge(candidates.still_open(candidate), call)


@tool(effect="idempotent", timeout=3 * SECONDS, asks=merging.asks, for_agents=False)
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


def _told(finding: Finding) -> str:
    output = shorten(finding.output, verifying.TOLD)
    return f"A reviewer found: {finding.claim}\nThis shows it:\n{finding.reproduction}\nIt gave:\n{output}"


# MERGED worker_tool: The `coding_cli` tool.


NOT_FOUND = 127  # The shell's exit code.


@tool(effect="once", timeout=2 * LONGEST + 60, asks=unless_sandboxed, for_agents=False, spends=True)
def coding_cli(prompt: Annotated[str, Field(min_length=1, max_length=500_000)], call: Call) -> dict[str, Any]:
    """Have the repository's `worker`, a coding CLI, work in the working copy."""
    copy = working_copies.needed(call)
    if not (worker := copy.repo.worker):
        raise ToolError(f"The repository {copy.repo.name} has no 'worker'. Give it one, or use an agent step.")
    key = _key_of(worker)
    with copy.using(call, to_run=True, to_change=True, secrets=key.values()) as place:
        left = {"LOOPCOURT_USD_LEFT": exact_usd(admission.usd_left(call.run_id))}
        access = replace(place.access, network=True, env=key | left)
        call.charge(Usage(), 0, +1)  # Unknown from now on, so that a crash cannot leave it at zero.
        ran = bubblewrap.run(
            worker.script, place.folder, access, seconds=worker.seconds, abandoned=call.abandoned, given=prompt
        )
        account = account_of(ran.output, worker.price)
        if worker.preset and ran.exit_code == NOT_FOUND and not account.usage.total:
            call.charge(Usage(), 0, -1)
            raise ToolError(f"{worker.preset} could not start. List its folder in 'sandbox.read'. {ran.output[-500:]}")
        call.charge(account.usage, account.cost or 0, 0 if account.cost is None else -1)
        ran = concluded(ran._replace(output=account.said), access, worker.seconds)
    return {"exit_code": ran.exit_code, "output": ran.output, "cost_usd": _dollars(account)}


def _key_of(worker: WorkerSpec) -> dict[str, str]:
    if not (name := worker.key_name):
        return {}
    if not (key := secrets.read(name)):
        raise ToolError(f"The worker's key {name} is not set. Put it in the environment, or paste it in Settings.")
    return {name: key}


def _dollars(account: Account) -> str | None:
    return None if account.cost is None else exact_usd(account.cost)
