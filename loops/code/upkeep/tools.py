"""The tools of the loops that look after repositories. They keep those loops' records, so no agent may call one."""

from typing import Annotated, Any, Literal

from django.db import transaction
from pydantic import BaseModel, Field

from loops.backlog import jobs
from loops.code.github import syncing
from loops.code.repos import items
from loops.code.repos.merging import repo_named, run_of
from loops.code.repos.models import Item
from loops.code.repos.repair_tools import A_DAY
from loops.code.repos.spec import RepoSpec
from loops.code.upkeep import babysitting, sweeping
from loops.code.upkeep.models import Failure, Visit, watched_items
from loops.engine import store, values
from loops.engine.models import Run
from loops.engine.values import shorten
from loops.sandbox.tools import ask_unless_sandboxed
from loops.tools import Call, ToolError, tool
from loops.tools.base import Arguments
from rulings.base.text import one_line

AN_HOUR = 3600
LONGEST_SENTENCE, LONGEST_TEXT = 300, 6000
RERUN_FACTS = {"checks", "attempt"}  # These change with every rerun, and `failing` has what matters in them.

Job = Literal["triage", "babysit", "sweep"]
RowId = Annotated[int, Field(ge=1, lt=2**63)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


TRIAGE = jobs.Job(
    "triage",
    noun="item",
    verb="triaged",
    outlook="A later round tries again.",
    taken_by="get_watchlist",
    taken=lambda call: [
        f"{call.arguments['repo']}/{key}" for key in call.result["items"] if call.arguments["job"] == "triage"
    ],
    finished_by="finish_item",
    finished=lambda call: [f"{call.arguments['repo']}/{call.arguments['item']}"],
)


class Line(BaseModel):
    priority: Literal["high", "medium", "low"]
    reason: str
    next_action: str


def _ask_if_it_runs_checks(args: Arguments, run_id: int) -> str | None:
    if "failure" in args:
        here = Failure.objects.filter(pk=args["failure"], ci_run=0).exists()
    else:
        here = any(repo.name == args["repo"] and sweeping.runs_own_checks(repo) for repo in store.all_of(RepoSpec))
    return ask_unless_sandboxed(args, run_id) if here else None


@tool(effect="read", for_agents=False)
def pick_repos(name: str = "", only_one: bool = False) -> list[str]:
    """The repository of that name, or else every one."""
    names = [store.get("repo", name).name] if name else [repo.name for repo in store.all_of(RepoSpec)]
    if only_one and len(names) != 1:
        raise ToolError(f"Give 'repo' one of: {', '.join(names)}." if names else "There is no repository. Connect one.")
    return names


@tool(effect="idempotent", timeout=A_DAY, asks=_ask_if_it_runs_checks, for_agents=False)
def get_watchlist(repo: str, job: Job, call: Call, most: Annotated[int, Field(ge=1, le=200)] = 50) -> dict[str, Any]:
    """Bring a repository's items up to date. Gives the `items` that are news to a job, and how many are `left` over."""
    spec = repo_named(repo)
    syncing.sync(spec, call)
    if sweeping.runs_own_checks(spec):
        sweeping.check_branch(spec, call)
    sweeping.close_settled_flakes(repo)
    find_due = {"triage": _due_for_triage, "babysit": babysitting.due, "sweep": sweeping.due}[job]
    due = find_due(spec, run_of(call), call)
    return {"items": [item.key for item in due[:most]], "left": len(due[most:])}


@tool(effect="idempotent", timeout=A_DAY, asks=ask_unless_sandboxed, for_agents=False)
def find_failing_checks(repo: str, call: Call) -> str | None:
    """Run a repository's checks, unless they have run on this commit. Gives the key of their item, if they fail."""
    item = sweeping.check_branch(repo_named(repo), call)
    return item.key if item else None


@tool(effect="idempotent", timeout=AN_HOUR, for_agents=False)
def take_for_triage(repo: str, item: str, call: Call) -> dict[str, Any] | None:
    """What there is to judge of an item. Null if it has been closed."""
    if not syncing.confirm_open(found := items.get(repo, item), call):
        return None
    return {"digest": values.digest(_for_triage(found)), "item": _for_triage(found)}


@tool(effect="idempotent", timeout=AN_HOUR, for_agents=False)
def take_pull(repo: str, item: str, call: Call) -> dict[str, Any] | None:
    """How a pull request stands, and what this loop may do about it. Null if it is closed, or that is no news."""
    if (pull := items.get(repo, item)).kind != Item.Kind.PULL:
        raise ToolError(f"{pull} is not a pull request. Give a key such as pull:7.")
    return babysitting.take(repo_named(repo), pull, run_of(call), call)


@tool(effect="idempotent", timeout=AN_HOUR, for_agents=False)
def take_failure(repo: str, item: str, call: Call) -> dict[str, Any]:
    """Read a failure's logs and test reports, unless there is a reason to `skip` it."""
    return sweeping.take(repo_named(repo), items.get(repo, item), run_of(call), call)


@tool(effect="once", timeout=A_DAY, asks=_ask_if_it_runs_checks, for_agents=False)
def rerun_checks(failure: RowId, call: Call) -> bool:
    """Run what failed again, on the same commit, unless somebody has. Never at L1."""
    found = _failure(failure)
    return sweeping.rerun(repo_named(found.item.repo), found, run_of(call), call)


@tool(effect="idempotent", timeout=AN_HOUR, polling=True, for_agents=False)
def judge_failure(failure: RowId, call: Call) -> dict[str, Any] | None:
    """Which tests are `real` failures and which `flaky`. Null until the rerun has ended."""
    found = _failure(failure)
    return sweeping.get_verdict(repo_named(found.item.repo), found, run_of(call), call)


@tool(effect="idempotent", for_agents=False)
def finish_item(repo: str, item: str, job: Job, digest: Digest, call: Call, line: Line | None = None) -> dict[str, str]:
    """Note that a job has dealt with an item as it stood. A `line` is filed as a report."""
    found, run, said = items.get(repo, item), run_of(call), {}
    with transaction.atomic():
        if line:
            said = {name: shorten(one_line(text), LONGEST_SENTENCE) for name, text in line}
            items.file_report(found, run, **said)
        if line or not found.escalated_at:  # When a person allows more attempts, it is due again.
            name = Visit.job_name(job, run, shared=not line)
            Visit.objects.update_or_create(item=found, job=name, defaults={"digest": digest})
    return {"repo": repo, "item": item, **said}


@tool(effect="read", for_agents=False)
def sum_up_round(repos: list[dict[str, Any] | None], errors: list[dict[str, Any]]) -> dict[str, Any]:
    """Gather each repository's `lines`. One item's error does not stop the others, but it does fail the round."""
    done = [each for each in repos if each]
    if errors := [*errors, *(error for each in done for error in each["errors"])]:
        raise ToolError(shorten(" ".join(dict.fromkeys(error["error"] for error in errors)), 2000))
    lines = [line for each in done for line in each["lines"] if line]
    return {"lines": lines, "left": sum(each["left"] for each in done)}


def _due_for_triage(repo: RepoSpec, run: Run, call: Call) -> list[Item]:
    """Return the items that have changed since this loop last triaged them, with the failures first."""
    visits = Visit.objects.filter(job=Visit.job_name("triage", run), item__repo=repo.name, item__closed_at=None)
    last = dict(visits.values_list("item", "digest"))
    watched = watched_items(repo.name, Item.Kind.FAILURE, Item.Kind.PULL, Item.Kind.ISSUE)
    changed = [item for item in watched if last.get(item.pk) != values.digest(_for_triage(item))]
    changed.sort(key=lambda item: item.kind != Item.Kind.FAILURE)
    return TRIAGE.in_turn(changed, lambda item: f"{repo.name}/{item.key}")


def _for_triage(item: Item) -> dict[str, Any]:
    facts = {name: fact for name, fact in item.facts.items() if name not in RERUN_FACTS}
    return {"kind": item.kind, "title": item.title, "text": shorten(item.text, LONGEST_TEXT), "facts": facts}


def _failure(pk: int) -> Failure:
    if failure := Failure.objects.select_related("item").filter(pk=pk).first():
        return failure
    raise ToolError(f"There is no failure {pk}. take_failure gives one.")
