"""Trying a candidate version against a baseline: the verdict that the results give, and the owner's decision."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import median
from typing import Any, Literal

from django.db import models, transaction
from django.utils import timezone
from pydantic import Field

from loops.engine import applying, store
from loops.evals import figures, running
from loops.evals.models import Outcome, Result, Trial
from rulings import notices
from rulings.base import formats
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.base.specs import Spec, refusing_invalid
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User

Measure = Literal["seconds", "fresh_tokens", "cost"]
MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "seconds": ("time", formats.duration),
    "fresh_tokens": ("fresh tokens", lambda count: f"{round(count):,}"),
    "cost": ("cost", lambda nano: formats.usd(round(nano))),
}
LOSSES_NAMED = 5


class Rule(Spec):
    """When to adopt. Under any rule, the candidate must keep every mandatory check that the baseline kept."""

    no_more_pauses: bool = True
    saving: int | None = Field(25, ge=0, le=100)
    """The saving that is needed, in percent of the baseline's median. Null asks for none."""
    measures: list[Measure] = Field(["seconds", "fresh_tokens"], min_length=1, max_length=3)
    """A saving on any one of these will do."""

    def __str__(self) -> str:
        medians = " or ".join(f"median {MEASURES[measure][0]}" for measure in self.measures)
        parts = ["Every mandatory check kept"]
        parts += ["no more pauses for people"] if self.no_more_pauses else []
        parts += [] if self.saving is None else [f"{medians} down {self.saving}%"]
        return f"{'; '.join(parts)}."


class Recommendation(models.TextChoices):
    ADOPT = "adopt", "Adopt"
    DO_NOT_ADOPT = "do_not_adopt", "Do not adopt"
    NOT_ENOUGH_DATA = "not_enough_data", "Not enough data"


@dataclass(frozen=True)
class Clause:
    name: Literal["data", "checks", "pauses", "saving"]
    met: bool
    sentence: str


@dataclass(frozen=True)
class TrialVerdict:
    finding: Recommendation
    clauses: list[Clause]
    baseline_runs: int
    """The number of the baseline's runs that passed or failed."""
    candidate_runs: int


def judge_results(rule: Rule, baseline: Iterable[Result], candidate: Iterable[Result]) -> TrialVerdict:
    """Return the verdict that a rule gives on two sets of results. It reads no database."""
    old, new = list(baseline), list(candidate)
    runs = sum(result.counts for result in old), sum(result.counts for result in new)
    if lack := _lack_of_data(old, new):
        return TrialVerdict(Recommendation.NOT_ENOUGH_DATA, [Clause("data", False, lack)], *runs)
    clauses = [_checks_kept(old, new)]
    # Where neither version does the job, giving up sooner would look like a saving.
    done = {result.case for result in old + new if result.outcome == Outcome.PASSED}
    old, new = ([result for result in side if result.case in done] for side in (old, new))
    if rule.no_more_pauses:
        clauses.append(_no_more_pauses(old, new))
    if rule.saving is not None:
        clauses.append(_saving(rule.saving, rule.measures, old, new))
    return TrialVerdict(
        Recommendation.ADOPT if all(clause.met for clause in clauses) else Recommendation.DO_NOT_ADOPT, clauses, *runs
    )


def _lack_of_data(old: list[Result], new: list[Result]) -> str | None:
    both = figures.Figures(old + new)
    if both.pending:
        return f"{both.pending:,} of {formats.count(both.runs, 'run')} have yet to end."
    if both.errors:
        first = next(reason for result in old + new if not result.counts for reason in result.reasons or [""])
        return f"{both.errors:,} of {formats.count(both.runs, 'run')} met an error that is no version's fault. {first}"
    if not old or figures.by_case(old).keys() != figures.by_case(new).keys():
        return f"Both versions need runs of every case, and there are {_sample(old, new)}."
    if not both.passed:
        return f"Both versions fail every case, in {_sample(old, new)}. Mend the eval or the loop first."
    return None


def _sample(old: Sequence[Result], new: Sequence[Result]) -> str:
    return f"{formats.count(len(old), 'run')} of the baseline and {len(new):,} of the candidate"


def _passes(results: list[Result]) -> Iterator[tuple[str, int]]:
    """Yield how often each mandatory check of one case passed, and then how often the case as a whole did."""
    for same_check in zip(*(result.checks for result in results), strict=True):
        if same_check[0]["mandatory"]:
            yield f"'{same_check[0]['name']}'", sum(not mark["reasons"] for mark in same_check)
    yield "the case as a whole", sum(result.outcome == Outcome.PASSED for result in results)


def _checks_kept(old: list[Result], new: list[Result]) -> Clause:
    """Judge whether each check passes at least as often, so that one which the baseline mostly passes counts too."""
    losses, after = [], figures.by_case(new)
    for case, before in figures.by_case(old).items():
        lost = [
            f"in '{case}', {name} went from {was} of {len(before)} to {now} of {len(after[case])}"
            for (name, was), (_, now) in zip(_passes(before), _passes(after[case]), strict=True)
            if Fraction(now, len(after[case])) < Fraction(was, len(before))
        ]
        losses += lost[:-1] or lost  # The case as a whole is named only when no check explains it.
    if not losses:
        return Clause("checks", True, f"Every mandatory check that the baseline kept is kept, in {_sample(old, new)}.")
    more = f"; and {len(losses) - LOSSES_NAMED:,} more" if losses[LOSSES_NAMED:] else ""
    named = "; ".join(losses[:LOSSES_NAMED])
    return Clause("checks", False, f"Not every mandatory check is kept, in {_sample(old, new)}: {named}{more}.")


def _no_more_pauses(old: list[Result], new: list[Result]) -> Clause:
    was, now = (sum(result.pauses for result in side) for side in (old, new))
    met = Fraction(now, len(new)) <= Fraction(was, len(old))
    how = "no more" if met else "more"
    sentence = f"People are asked {how} often: {was:,} pauses became {now:,}, in {_sample(old, new)}."
    return Clause("pauses", met, sentence)


def _saving(percent: int, measures: Sequence[Measure], old: list[Result], new: list[Result]) -> Clause:
    met, changes = False, []
    for measure in measures:
        name, words = MEASURES[measure]
        was, now = (median(Fraction(getattr(result, measure)) for result in side) for side in (old, new))
        saved = 100 * (was - now) / was if was else Fraction(-100 if now else 0)
        met |= saved >= percent
        # Rounded towards zero, so that a saving which falls short never reads as enough.
        change = f" ({'down' if saved > 0 else 'up'} {abs(int(saved))}%)" if was and saved else ""
        changes.append(f"median {name} went from {words(float(was))} to {words(float(now))}{change}")
    did = "is" if met else "is not"
    sentence = f"The saving of {percent}% {did} made: {' and '.join(changes)}, in {_sample(old, new)}."
    return Clause("saving", met, sentence)


@transaction.atomic
def start(
    by: User,
    eval_name: str,
    baseline: int | None,
    candidate: int,
    rule: Rule | Mapping[str, Any] | None = None,
    repeats: int | None = None,
) -> Trial:
    """Start a trial of two versions, given by number. The baseline is by default the loop's current version."""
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


def verdict(trial: Trial) -> TrialVerdict:
    return judge_results(rule_of(trial), trial.baseline.results.all(), trial.candidate.results.all())


@transaction.atomic
def adopt(by: User, trial: Trial, seen: int | None = None) -> Trial:
    """Make the candidate current, provided that version `seen` (by default, the one at the start) still is."""
    require(by, Role.OWNER, "adopt a version")
    trial = _locked_and_undecided(trial)
    candidate, current = trial.candidate.loop_version, store.get("loop", trial.loop.name).current
    if current != candidate:
        applying.adopt_version(by, candidate, trial.current_at_start if seen is None else seen)
    finding = verdict(trial).finding
    trial.replaced = trial.baseline.loop_version if current == candidate else current
    trial.against_verdict = finding != Recommendation.ADOPT
    how = "against" if trial.against_verdict else "following"
    return _decide(
        by, trial, Trial.Decision.ADOPTED, f"adopted {candidate} {how} the verdict of {trial}: {finding.label}"
    )


@transaction.atomic
def decline(by: User, trial: Trial) -> Trial:
    require(by, Role.OWNER, "decline a version")
    trial = _locked_and_undecided(trial)
    return _decide(by, trial, Trial.Decision.DECLINED, f"declined {trial.candidate.loop_version} after {trial}")


@transaction.atomic
def roll_back(by: User, trial: Trial) -> Trial:
    """Go back to the version that the adoption replaced, provided that the adopted one is still current."""
    require(by, Role.OWNER, "roll a version back")
    trial = _locked(trial)
    if trial.decision != Trial.Decision.ADOPTED or not trial.replaced:
        raise Refused(f"Trial {trial.pk} has no adoption in force, so there is nothing to roll back.")
    applying.adopt_version(by, trial.replaced, trial.candidate.loop_version.number)
    return _decide(by, trial, Trial.Decision.ROLLED_BACK, f"rolled {trial} back to {trial.replaced}")


def _locked(trial: Trial) -> Trial:
    advisory_lock("definitions")
    return Trial.objects.get(pk=trial.pk)


def _locked_and_undecided(trial: Trial) -> Trial:
    trial = _locked(trial)
    if trial.decision:
        raise Refused(f"{trial.decided_by} has already {trial.get_decision_display().lower()} {trial}.")
    if not trial.is_finished:
        raise Refused(f"Trial {trial.pk} has runs that have not ended.", "Wait for them, or stop them.")
    return trial


def _decide(by: User, trial: Trial, decision: Trial.Decision, did: str) -> Trial:
    trial.decision, trial.decided_by, trial.decided_at = decision, by.username, timezone.now()
    trial.save()
    log(by, did, trial.loop.subject)
    return trial


@notices.only_if(lambda now: Trial.objects.filter(decision=""))
def undecided_trial_notices() -> Iterator[Notice]:
    unfinished = Result.objects.filter(outcome=Outcome.PENDING).values("evaluation")
    waiting = Trial.objects.filter(decision="", candidate__loop_version__definition__current__isnull=False)
    waiting = waiting.exclude(baseline__in=unfinished).exclude(candidate__in=unfinished)
    facts = ["candidate__loop_version__definition__name", "candidate__loop_version__number"]
    for pk, since, loop, new, old in waiting.values_list("pk", "created_at", *facts, "baseline__loop_version__number"):
        sentence, detail = f"The trial of {loop} v{new} against v{old} has a verdict", "Adopt it or decline it."
        yield Notice(f"trial:{pk}", Severity.ATTENTION, sentence, f"/trials/{pk}/", since, detail)
