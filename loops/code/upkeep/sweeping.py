"""From a failed run of the checks, by way of one rerun, to what is real and what is flaky."""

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
from loops.code.upkeep import junit, triage
from loops.code.upkeep.junit import Evidence, Results
from loops.code.upkeep.models import Baseline, Failure
from loops.engine.models import Run
from loops.engine.values import digest, safe_text, shorten
from loops.tools import Call, ToolError
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.law.drafts import Draft
from rulings.proposals import filing
from rulings.proposals.models import Proposal

# MERGED flakes: A test that both passes and fails on one commit is flaky. No change can be shown to mend it, so a
# person gets it.


PREFIX = "task:flaky-"
MOST_NAMED = 10


class Verdict(NamedTuple):
    real: list[str]
    flaky: list[str]


def judge(first: Results, second: Results, *, green: bool, whole: str) -> Verdict:
    """Of two runs of one commit. `green` is how the second ended, and `whole` stands in where no test is named."""
    flaky = {*first.retried, *second.retried}
    flaky |= first.failed.keys() & set(second.passed) | second.failed.keys() & set(first.passed)
    if green:
        return Verdict([], sorted(flaky | (first.failed.keys() or {whole})))
    if second.failed:
        return Verdict(sorted(second.failed.keys() - flaky), sorted(flaky))
    return Verdict(sorted(first.failed.keys() - flaky) or [whole], sorted(flaky))  # It is red, and no report says why.


def named(tests: list[str]) -> str:
    more = f" and {len(tests) - MOST_NAMED:,} more" if len(tests) > MOST_NAMED else ""
    return ", ".join(shorten(" ".join(safe_text(test).split()), 120) for test in tests[:MOST_NAMED]) + more


@transaction.atomic
def hand_over(tests: list[str], repo: str, commit: str, link: str, run: Run) -> None:
    """As an item of their own, since a rerun that passes closes the failure. No test gets a second."""
    advisory_lock("repository items")
    known = {test for item in _open(repo) for test in item.facts["tests"]}
    if not (tests := [test for test in tests if test not in known]):
        return
    seen = f"Both passed and failed on commit {commit[:7]}: {named(tests)}."
    facts = {"tests": tests, "proposal": _propose(tests, repo, seen, run)}
    fields = {"kind": Item.Kind.TASK, "title": f"Flaky: {named(tests)}"[:200], "text": seen, "link": link}
    anew = {"facts": facts, "updated_at": timezone.now(), "closed_at": None}
    item, _ = Item.objects.update_or_create(repo=repo, key=PREFIX + digest(tests)[:12], defaults=fields | anew)
    proposed = f" Proposal {facts['proposal']} asks for quarantine." if facts["proposal"] else ""
    items.escalate(item, f"Flaky, so it is not repaired. {seen}{proposed}")
    items.file_report(item, run, "medium", seen, "Quarantine it, and have a person find the cause.")


def prune(repo: str) -> None:
    """A flake has had its person once the proposal is answered, or the escalation is lifted."""
    for item in _open(repo):
        if not item.escalated_at or Proposal.objects.filter(pk=item.facts["proposal"]).exclude(answer="").exists():
            Item.objects.filter(pk=item.pk).update(closed_at=timezone.now(), escalated_at=None, escalation="")


def _open(repo: str) -> list[Item]:
    found = Item.objects.filter(repo=repo, key__startswith=PREFIX, closed_at=None)
    return [item for item in found if "tests" in item.facts]


def _propose(tests: list[str], repo: str, seen: str, run: Run) -> int | None:
    # A ruling's text reaches models as the owner's word. Names come from a test report, so they stay in quotes.
    text = f"In {repo}, these flaky tests are in quarantine, and no loop is to change code for them: {named(tests)!r}."
    case = filing.ProposalDraft(
        f"Quarantine {named(tests)}"[: filing.LONGEST_TITLE], seen, [run.subject], Draft(text=text)
    )
    with suppress(Refused):  # The owner has answered it, or has too many waiting. The escalation still tells them.
        return filing.file(case, run.loops[0], run.pk).pk
    return None


# MERGED sweeping: From a failed run of the checks, by way of one rerun, to what is real and what is flaky.


def acts(run: Run, repo: str) -> bool:
    return autonomy.level_of(run.loops, repo).number > 1


def digest_of(item: Item) -> str:
    return digest(*(item.facts.get(name) for name in ["head", "run", "failing"]))


def hindrance(item: Item, run: Run) -> str | None:
    if item.closed_at:
        return "It has been closed."
    if item.escalated_at:
        return f"It waits for a person. {item.escalation}"
    if item.held_by_id and item.held_by_id not in run.family:
        return f"Run {item.held_by_id} is working on it."
    if not triage.is_news(triage.job_of("sweep", run, shared=acts(run, item.repo)), item, digest_of(item)):
        return "It has been dealt with, and has not changed since."
    return None


def due(repo: RepoSpec, run: Run, call: Call) -> list[Item]:
    _notice_reruns_by_others(repo, run, call)
    failures = triage.open_items(repo.name, Item.Kind.FAILURE)
    return [item for item in failures if ("run" in item.facts) == bool(repo.github) and not hindrance(item, run)]


def take(repo: RepoSpec, item: Item, run: Run, call: Call) -> dict[str, Any]:
    if item.kind != Item.Kind.FAILURE or "head" not in item.facts:
        raise ToolError(f"{item} is not a failure of the checks. For any other item, use the loop repair.")
    syncing.confirm_open(item, call)
    if why := hindrance(item, run) or _superseded(repo, item, call):
        return {"skip": why}
    if may_act := acts(run, repo.name):
        items.hold(item, run)
    failure = _failure_of(repo, item, call)
    first = _first(failure)
    hand_over(first.results.retried, repo.name, failure.commit, item.link, run)
    return {
        "skip": None,
        "failure": failure.pk,
        "digest": digest_of(item),
        "acts": may_act,
        "branch": item.facts["branch"],
        "evidence": f"{item.title}\n\n{first.told()}",
    }


def rerun(repo: RepoSpec, failure: Failure, run: Run, call: Call) -> bool:
    """At most once for a failure, whoever asks. Gives whether this call did it."""
    if not acts(run, repo.name):
        raise ToolError(f"At L1 a loop only reports, so {failure.item} is not rerun.")
    if failure.was_rerun or failure.verdict:
        return False
    if not failure.ci_run:
        second = junit.of_checks(repo, failure.item.facts["branch"], failure.commit, call)
        _decide(failure, second, not second.results.failed, run)
    elif ci.run(repo, failure.ci_run, call).run_attempt == 1:
        ci.rerun(repo, failure.ci_run, call)
    else:
        return False  # A person has.
    Failure.objects.filter(pk=failure.pk).update(was_rerun=True)
    return True


def verdict(repo: RepoSpec, failure: Failure, run: Run, call: Call) -> dict[str, Any] | None:
    """None until the rerun has ended."""
    if not failure.verdict and failure.ci_run:
        latest = ci.run(repo, failure.ci_run, call)
        if latest.status != "completed" or latest.run_attempt == 1:
            return None
        if latest.passed is None:
            items.escalate(failure.item, "Its rerun was cancelled, so the failure may be real or flaky.")
            return {"real": [], "flaky": [], "task": ""}
        earlier = failure.files if latest.run_attempt > failure.ci_attempt else []
        _decide(failure, junit.of_ci_run(repo, failure.ci_run, call, but=earlier), latest.passed, run)
    if not failure.verdict:
        return None
    real, flaky = Verdict(*failure.verdict)
    task = [f"This failed twice on one commit. Mend the cause: {named(real)}"]
    task += [f"These are flaky, and a person has them. Change nothing for them: {named(flaky)}"] if flaky else []
    task += [_first(failure).told(real)] if failure.ci_run else []  # Otherwise it is the item's own text.
    return {"real": real[:100], "flaky": flaky[:100], "task": "\n\n".join(task) if real else ""}


@transaction.atomic
def _decide(failure: Failure, second: Evidence, green: bool, run: Run) -> None:
    item = failure.item
    whole = f"the workflow {item.facts.get('workflow')}"
    found = judge(_first(failure).results, second.results, green=green, whole=whole)
    failure.verdict = list(found)
    failure.results = [failure.results[0] | second.results.failed, [], []]  # The names that passed have served.
    failure.save(update_fields=["verdict", "results"])
    hand_over(found.flaky, item.repo, failure.commit, item.link, run)
    if green and not failure.ci_run:
        Item.objects.filter(pk=item.pk, closed_at=None).update(closed_at=timezone.now())


def _failure_of(repo: RepoSpec, item: Item, call: Call) -> Failure:
    which = {"item": item, "commit": item.facts["head"], "ci_run": item.facts.get("run", 0)}
    if failure := Failure.objects.filter(**which).first():
        return failure
    log, results, files = junit.of_item(repo, item, call)
    read = {"ci_attempt": item.facts.get("attempt", 1), "files": list(files), "log": log}
    return Failure.objects.get_or_create(**which, defaults={**read, "results": list(results)})[0]


def _first(failure: Failure) -> Evidence:
    return Evidence(failure.log, Results(*failure.results))


def _superseded(repo: RepoSpec, item: Item, call: Call) -> str | None:
    """A later commit may have mended it already, and a rerun can cancel that commit's run."""
    if "run" not in item.facts:
        return None
    listing = GitHub(repo, call).listing
    runs = listing(WorkflowRun, "actions/runs", under="workflow_runs", pages=1, branch=item.facts["branch"]).entries
    workflow = next((run.workflow_id for run in runs if run.id == item.facts["run"]), None)
    if any(run.workflow_id == workflow and run.id > item.facts["run"] and run.status != "completed" for run in runs):
        return "A later run has not ended."
    return None


def _notice_reruns_by_others(repo: RepoSpec, run: Run, call: Call) -> None:
    """A person's rerun that passes closes the item, and is as good a proof of a flake as ours."""
    undecided = Failure.objects.filter(item__repo=repo.name, item__closed_at__isnull=False, verdict=None)
    for failure in undecided.select_related("item"):
        facts = failure.item.facts
        if repo.github and (facts.get("run"), facts.get("conclusion")) == (failure.ci_run, "success"):
            verdict(repo, failure, run, call)
        else:
            failure.delete()


# MERGED baselines: Where no CI tells of them, a repository's failing checks are found by running them, once for each
# commit.


LONGEST_TEXT = 8000


def failing(repo: str) -> QuerySet[Item]:
    found = Item.objects.filter(repo=repo, kind=Item.Kind.FAILURE, closed_at=None)
    return found.exclude(key__startswith="failure:ci:")


def are_watched(repo: RepoSpec) -> bool:
    """On GitHub, only until a failure that was found here has been seen to end."""
    return repo.github is None or failing(repo.name).exists()


def refresh(repo: RepoSpec, call: Call) -> Item | None:
    """Gives the item of the failing checks, if they fail."""
    branch, commit = Mirror(repo).fetch()
    checked = digest(branch, commit, verifying.fingerprint(repo))
    if not Baseline.objects.filter(repo=repo.name, digest=checked).exists():
        results = verifying.run_checks(repo, branch, commit, call)
        with transaction.atomic():
            advisory_lock("repository items")
            _take(repo, branch, commit, results)
            Baseline.objects.update_or_create(repo=repo.name, defaults={"digest": checked})
    return failing(repo.name).first()


def _take(repo: RepoSpec, branch: str, commit: str, results: list[verifying.Result]) -> None:
    now, key = timezone.now(), f"failure:{branch}"[:200]
    failed = [result["command"] for result in results if result["exit_code"]]
    failing(repo.name).exclude(key=key if failed else "").update(closed_at=now)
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
