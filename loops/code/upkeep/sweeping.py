"""CI Sweeper: finding failed checks, and telling by one rerun which failures are real and which are flaky.

A test that both passes and fails on one commit is flaky. No change can be shown to mend it, so a person gets it.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from loops.code.github import ci, syncing
from loops.code.github.client import GitHub
from loops.code.github.payloads import WorkflowRun
from loops.code.repos import autonomy, items, verifying
from loops.code.repos.git import Mirror
from loops.code.repos.models import Item
from loops.code.repos.spec import RepoSpec
from loops.code.upkeep import junit
from loops.code.upkeep.junit import Results, RunOutput
from loops.code.upkeep.models import Baseline, Failure, Visit, watched_items
from loops.engine.models import Run
from loops.engine.values import digest, safe_text, shorten
from loops.tools import Call, ToolError
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.base.text import one_line
from rulings.law.drafts import Draft
from rulings.proposals import filing
from rulings.proposals.models import Proposal

FLAKE_PREFIX = "task:flaky-"
MOST_NAMED = 10
LONGEST_TEXT = 8000


class RerunVerdict(NamedTuple):
    real: list[str]
    flaky: list[str]


def may_act(run: Run, repo: str) -> bool:
    return autonomy.level_of(run.loops, repo).number > 1


def digest_of(item: Item) -> str:
    return digest(*(item.facts.get(name) for name in ["head", "run", "failing"]))


def due(repo: RepoSpec, run: Run, call: Call) -> list[Item]:
    """Return the failures that the sweeper has yet to deal with."""
    _notice_reruns_by_others(repo, run, call)
    failures = watched_items(repo.name, Item.Kind.FAILURE)
    return [item for item in failures if ("run" in item.facts) == bool(repo.github) and not _why_skip(item, run)]


def take(repo: RepoSpec, item: Item, run: Run, call: Call) -> dict[str, Any]:
    """Read a failure's logs and reports for the sweeper, or say why it is skipped."""
    if item.kind != Item.Kind.FAILURE or "head" not in item.facts:
        raise ToolError(f"{item} is not a failure of the checks. For any other item, use the loop repair.")
    syncing.confirm_open(item, call)
    if why := _why_skip(item, run) or _superseded(repo, item, call):
        return {"skip": why}
    if holds := may_act(run, repo.name):
        items.hold(item, run)
    failure = _failure_of(repo, item, call)
    first = _first_run(failure)
    _escalate_flakes(first.results.retried, repo.name, failure.commit, item.link, run)
    return {
        "skip": None,
        "failure": failure.pk,
        "digest": digest_of(item),
        "acts": holds,
        "branch": item.facts["branch"],
        "evidence": f"{item.title}\n\n{first.describe()}",
    }


def rerun(repo: RepoSpec, failure: Failure, run: Run, call: Call) -> bool:
    """Rerun a failure, at most once whoever asks. Return whether this call did it."""
    if not may_act(run, repo.name):
        raise ToolError(f"At L1 a loop only reports, so {failure.item} is not rerun.")
    if failure.was_rerun or failure.verdict:
        return False
    if not failure.ci_run:
        second = junit.of_checks(repo, failure.item.facts["branch"], failure.commit, call)
        _store_verdict(failure, second, not second.results.failed, run)
    elif ci.get_run(repo, failure.ci_run, call).run_attempt == 1:
        ci.rerun(repo, failure.ci_run, call)
    else:
        return False  # A person has.
    Failure.objects.filter(pk=failure.pk).update(was_rerun=True)
    return True


def get_verdict(repo: RepoSpec, failure: Failure, run: Run, call: Call) -> dict[str, Any] | None:
    """Return which tests are real failures and which are flaky, or None until the rerun has ended."""
    if not failure.verdict and failure.ci_run:
        latest = ci.get_run(repo, failure.ci_run, call)
        if latest.status != "completed" or latest.run_attempt == 1:
            return None
        if latest.passed is None:
            items.escalate(failure.item, "Its rerun was cancelled, so the failure may be real or flaky.")
            return {"real": [], "flaky": [], "task": ""}
        earlier = failure.files if latest.run_attempt > failure.ci_attempt else []
        _store_verdict(failure, junit.of_ci_run(repo, failure.ci_run, call, but=earlier), latest.passed, run)
    if not failure.verdict:
        return None
    real, flaky = RerunVerdict(*failure.verdict)
    task = [f"This failed twice on one commit. Mend the cause: {name_tests(real)}"]
    task += [f"These are flaky, and a person has them. Change nothing for them: {name_tests(flaky)}"] if flaky else []
    task += [_first_run(failure).describe(real)] if failure.ci_run else []  # Otherwise it is the item's own text.
    return {"real": real[:100], "flaky": flaky[:100], "task": "\n\n".join(task) if real else ""}


def runs_own_checks(repo: RepoSpec) -> bool:
    """Return whether the checks are run here: always without GitHub, and else until a failure here ends."""
    return repo.github is None or _local_failures(repo.name).exists()


def check_branch(repo: RepoSpec, call: Call) -> Item | None:
    """Run the checks on the repository's branch, once for each commit. Return their item if they fail."""
    branch, commit = Mirror(repo).fetch()
    checked = digest(branch, commit, verifying.fingerprint(repo))
    if not Baseline.objects.filter(repo=repo.name, digest=checked).exists():
        results = verifying.run_checks(repo, branch, commit, call)
        with transaction.atomic():
            advisory_lock("repository items")
            _store_failures(repo, branch, commit, results)
            Baseline.objects.update_or_create(repo=repo.name, defaults={"digest": checked})
    return _local_failures(repo.name).first()


def close_settled_flakes(repo: str) -> None:
    """Close the items of flaky tests whose proposal is answered, or whose escalation is lifted."""
    for item in _open_flakes(repo):
        if not item.escalated_at or Proposal.objects.filter(pk=item.facts["proposal"]).exclude(answer="").exists():
            Item.objects.filter(pk=item.pk).update(closed_at=timezone.now(), escalated_at=None, escalation="")


def judge(first: Results, second: Results, *, green: bool, whole: str) -> RerunVerdict:
    """Compare two runs of one commit. `green` says that the second passed, and `whole` stands in for unnamed tests."""
    flaky = {*first.retried, *second.retried}
    flaky |= first.failed.keys() & set(second.passed) | second.failed.keys() & set(first.passed)
    if green:
        return RerunVerdict([], sorted(flaky | (first.failed.keys() or {whole})))
    if second.failed:
        return RerunVerdict(sorted(second.failed.keys() - flaky), sorted(flaky))
    # The rerun is red, and no report says why.
    return RerunVerdict(sorted(first.failed.keys() - flaky) or [whole], sorted(flaky))


def name_tests(tests: list[str]) -> str:
    more = f" and {len(tests) - MOST_NAMED:,} more" if len(tests) > MOST_NAMED else ""
    return ", ".join(shorten(one_line(safe_text(test)), 120) for test in tests[:MOST_NAMED]) + more


def _why_skip(item: Item, run: Run) -> str | None:
    if item.closed_at:
        return "It has been closed."
    if item.escalated_at:
        return f"It waits for a person. {item.escalation}"
    if item.held_by_id and item.held_by_id not in run.family:
        return f"Run {item.held_by_id} is working on it."
    if not Visit.is_news(Visit.job_name("sweep", run, shared=may_act(run, item.repo)), item, digest_of(item)):
        return "It has been dealt with, and has not changed since."
    return None


@transaction.atomic
def _store_verdict(failure: Failure, second: RunOutput, green: bool, run: Run) -> None:
    item = failure.item
    whole = f"the workflow {item.facts.get('workflow')}"
    found = judge(_first_run(failure).results, second.results, green=green, whole=whole)
    failure.verdict = list(found)
    failure.results = [failure.results[0] | second.results.failed, [], []]  # The names that passed have served.
    failure.save(update_fields=["verdict", "results"])
    _escalate_flakes(found.flaky, item.repo, failure.commit, item.link, run)
    if green and not failure.ci_run:
        items.close(item)


def _failure_of(repo: RepoSpec, item: Item, call: Call) -> Failure:
    which = {"item": item, "commit": item.facts["head"], "ci_run": item.facts.get("run", 0)}
    if failure := Failure.objects.filter(**which).first():
        return failure
    log, results, files = junit.of_item(repo, item, call)
    read = {"ci_attempt": item.facts.get("attempt", 1), "files": list(files), "log": log}
    return Failure.objects.get_or_create(**which, defaults={**read, "results": list(results)})[0]


def _first_run(failure: Failure) -> RunOutput:
    return RunOutput(failure.log, Results(*failure.results))


def _superseded(repo: RepoSpec, item: Item, call: Call) -> str | None:
    """Return a reason to wait if a later run is going. It may have mended this, and a rerun can cancel it."""
    if "run" not in item.facts:
        return None
    listing = GitHub(repo, call).listing
    runs = listing(WorkflowRun, "actions/runs", under="workflow_runs", pages=1, branch=item.facts["branch"]).entries
    workflow = next((run.workflow_id for run in runs if run.id == item.facts["run"]), None)
    if any(run.workflow_id == workflow and run.id > item.facts["run"] and run.status != "completed" for run in runs):
        return "A later run has not ended."
    return None


def _notice_reruns_by_others(repo: RepoSpec, run: Run, call: Call) -> None:
    """Judge the failures that a person's rerun has closed, which proves a flake as well as ours."""
    undecided = Failure.objects.filter(item__repo=repo.name, item__closed_at__isnull=False, verdict=None)
    for failure in undecided.select_related("item"):
        facts = failure.item.facts
        if repo.github and (facts.get("run"), facts.get("conclusion")) == (failure.ci_run, "success"):
            get_verdict(repo, failure, run, call)
        else:
            failure.delete()


def _local_failures(repo: str) -> QuerySet[Item]:
    found = Item.objects.filter(repo=repo, kind=Item.Kind.FAILURE, closed_at=None)
    return found.exclude(key__startswith="failure:ci:")


def _store_failures(repo: RepoSpec, branch: str, commit: str, results: list[verifying.Result]) -> None:
    now, key = timezone.now(), f"failure:{branch}"[:200]
    failed = [result["command"] for result in results if result["exit_code"]]
    _local_failures(repo.name).exclude(key=key if failed else "").update(closed_at=now)
    if not failed:
        return
    item, _ = Item.objects.get_or_create(repo=repo.name, key=key, defaults={"kind": Item.Kind.FAILURE})
    afresh = {"attempts": 0, "escalated_at": None, "escalation": ""} if item.closed_at else {}  # It was green between.
    if item.closed_at or item.facts.get("failing") != failed:
        Failure.objects.filter(item=item, commit=commit).delete()  # That was of other checks.
    Item.objects.filter(pk=item.pk).update(
        title=f"The checks fail on {branch}",
        text=shorten("\n\n".join(verifying.failures(results)), LONGEST_TEXT),
        facts={"branch": branch, "head": commit, "failing": failed},
        updated_at=now,
        closed_at=None,
        **afresh,
    )


@transaction.atomic
def _escalate_flakes(tests: list[str], repo: str, commit: str, link: str, run: Run) -> None:
    """Give flaky tests an item of their own, as a rerun that passes closes the failure. None gets two."""
    advisory_lock("repository items")
    known = {test for item in _open_flakes(repo) for test in item.facts["tests"]}
    if not (tests := [test for test in tests if test not in known]):
        return
    seen = f"Both passed and failed on commit {commit[:7]}: {name_tests(tests)}."
    facts = {"tests": tests, "proposal": _propose_quarantine(tests, repo, seen, run)}
    fields = {"kind": Item.Kind.TASK, "title": f"Flaky: {name_tests(tests)}"[:200], "text": seen, "link": link}
    anew = {"facts": facts, "updated_at": timezone.now(), "closed_at": None}
    item, _ = Item.objects.update_or_create(repo=repo, key=FLAKE_PREFIX + digest(tests)[:12], defaults=fields | anew)
    proposed = f" Proposal {facts['proposal']} asks for quarantine." if facts["proposal"] else ""
    items.escalate(item, f"Flaky, so it is not repaired. {seen}{proposed}")
    items.file_report(item, run, "medium", seen, "Quarantine it, and have a person find the cause.")


def _open_flakes(repo: str) -> list[Item]:
    found = Item.objects.filter(repo=repo, key__startswith=FLAKE_PREFIX, closed_at=None)
    return [item for item in found if "tests" in item.facts]


def _propose_quarantine(tests: list[str], repo: str, seen: str, run: Run) -> int | None:
    # A ruling's text reaches models as the owner's word. Names come from a test report, so they stay in quotes.
    names = name_tests(tests)
    text = f"In {repo}, these flaky tests are in quarantine, and no loop is to change code for them: {names!r}."
    case = filing.ProposalDraft(f"Quarantine {names}"[: filing.LONGEST_TITLE], seen, [run.subject], Draft(text=text))
    with suppress(Refused):  # The owner has answered it, or has too many waiting. The escalation still tells them.
        return filing.file(case, run.loops[0], run.pk).pk
    return None
