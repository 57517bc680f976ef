"""Trying a candidate version against a baseline, and the owner's decision on it."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db import transaction
from django.utils import timezone

from loops.engine.definitions import applying, store
from loops.evals import running, verdicts
from loops.evals.models import Outcome, Result, Trial
from loops.evals.verdicts import Finding, Rule, Verdict
from rulings import notices
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.specs import refusing_invalid

Decision = Trial.Decision


@transaction.atomic
def start(
    by: User,
    eval_name: str,
    baseline: int | None,
    candidate: int,
    rule: Rule | Mapping[str, Any] | None = None,
    repeats: int | None = None,
) -> Trial:
    """The versions are given by number. With no baseline, it is the loop's current version."""
    require(by, Role.OPERATOR, "start a trial")
    with refusing_invalid("That rule cannot be used."):
        fixed = Rule.model_validate(rule or {})
    old, new = running.queue(by, eval_name, [baseline, candidate], repeats)
    if old.loop_version == new.loop_version:
        raise Refused(f"Version {candidate} is both the baseline and the candidate.", "Choose two different versions.")
    loop = new.loop_version.definition
    assert loop.current
    trial = Trial.objects.create(
        baseline=old,
        candidate=new,
        rule=fixed.model_dump(mode="json"),
        current_at_start=loop.current.number,
        started_by=by.username,
    )
    log(by, f"started {trial} of {new.loop_version} against v{old.loop_version.number}", loop.subject)
    return trial


def rule_of(trial: Trial) -> Rule:
    return Rule.model_validate(trial.rule)


def verdict(trial: Trial) -> Verdict:
    return verdicts.verdict(rule_of(trial), trial.baseline.results.all(), trial.candidate.results.all())


@transaction.atomic
def adopt(by: User, trial: Trial, seen: int | None = None) -> Trial:
    """`seen` is the number of the version that the owner knows to be current: by default, the one at the start."""
    require(by, Role.OWNER, "adopt a version")
    trial = _undecided(trial)
    candidate, current = trial.candidate.loop_version, store.get("loop", trial.loop.name).current
    if current != candidate:
        applying.adopt_version(by, candidate, trial.current_at_start if seen is None else seen)
    finding = verdict(trial).finding
    trial.replaced = trial.baseline.loop_version if current == candidate else current
    trial.against_verdict = finding != Finding.ADOPT
    how = "against" if trial.against_verdict else "following"
    return _decide(by, trial, Decision.ADOPTED, f"adopted {candidate} {how} the verdict of {trial}: {finding.label}")


@transaction.atomic
def decline(by: User, trial: Trial) -> Trial:
    require(by, Role.OWNER, "decline a version")
    trial = _undecided(trial)
    return _decide(by, trial, Decision.DECLINED, f"declined {trial.candidate.loop_version} after {trial}")


@transaction.atomic
def roll_back(by: User, trial: Trial) -> Trial:
    """Go back to the version that the adoption replaced, provided that the adopted one is still current."""
    require(by, Role.OWNER, "roll a version back")
    trial = _afresh(trial)
    if trial.decision != Decision.ADOPTED or not trial.replaced:
        raise Refused(f"Trial {trial.pk} has no adoption in force, so there is nothing to roll back.")
    applying.adopt_version(by, trial.replaced, trial.candidate.loop_version.number)
    return _decide(by, trial, Decision.ROLLED_BACK, f"rolled {trial} back to {trial.replaced}")


def _afresh(trial: Trial) -> Trial:
    take_turns("definitions")
    return Trial.objects.get(pk=trial.pk)


def _undecided(trial: Trial) -> Trial:
    trial = _afresh(trial)
    if trial.decision:
        raise Refused(f"{trial.decided_by} has already {trial.get_decision_display().lower()} {trial}.")
    if not trial.is_finished:
        raise Refused(f"Trial {trial.pk} has runs that have not ended.", "Wait for them, or stop them.")
    return trial


def _decide(by: User, trial: Trial, decision: Decision, did: str) -> Trial:
    trial.decision, trial.decided_by, trial.decided_at = decision, by.username, timezone.now()
    trial.save()
    log(by, did, trial.loop.subject)
    return trial


@notices.only_if(lambda now: Trial.objects.filter(decision=""))
def undecided() -> Iterator[Notice]:
    unfinished = Result.objects.filter(outcome=Outcome.PENDING).values("evaluation")
    waiting = Trial.objects.filter(decision="", candidate__loop_version__definition__current__isnull=False)
    waiting = waiting.exclude(baseline__in=unfinished).exclude(candidate__in=unfinished)
    facts = ["candidate__loop_version__definition__name", "candidate__loop_version__number"]
    for pk, since, loop, new, old in waiting.values_list("pk", "created_at", *facts, "baseline__loop_version__number"):
        sentence, detail = f"The trial of {loop} v{new} against v{old} has a verdict", "Adopt it or decline it."
        yield Notice(f"trial:{pk}", Severity.ATTENTION, sentence, f"/trials/{pk}/", since, detail)
