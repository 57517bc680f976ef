from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from loops.engine.models import Definition, Run, Version
from rulings.base.errors import Refused
from rulings.fields import JSONText


class Outcome(models.TextChoices):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"  # Something other than the version ended the run, so it says nothing of the version.


class Evaluation(models.Model):
    """One version of an eval, run on one version of its loop."""

    eval_version = models.ForeignKey(Version, models.PROTECT, related_name="+")
    loop_version = models.ForeignKey(Version, models.PROTECT, related_name="evaluations")
    repeats = models.PositiveSmallIntegerField()
    started_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"evaluation {self.pk}"

    @property
    def name(self) -> str:
        return self.eval_version.definition.name

    @property
    def is_finished(self) -> bool:
        return not self.results.filter(outcome=Outcome.PENDING).exists()


class Result(models.Model):
    """One run of one case. The figures include those of the loops that it called."""

    evaluation = models.ForeignKey(Evaluation, models.CASCADE, related_name="results")
    run = models.OneToOneField(Run, models.PROTECT, related_name="result")
    case = models.CharField(max_length=200)
    repeat = models.PositiveSmallIntegerField(help_text="From 1.")
    held_out = models.BooleanField(default=False)

    outcome = models.CharField(max_length=8, choices=Outcome, default=Outcome.PENDING)
    reasons = JSONText(default=list, help_text="Why it failed, or what the error was, in sentences.")
    checks = JSONText(default=list, help_text="Each as `{name, mandatory, reasons}`. One with no reasons passed.")
    cost = models.BigIntegerField(default=0, help_text="In nano-dollars.")
    seconds = models.FloatField(default=0, help_text="Of work, not of waiting.")
    fresh_tokens = models.BigIntegerField(default=0, help_text="Uncached input, and output.")
    pauses = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(name="one_result_per_repeat", fields=["evaluation", "case", "repeat"])]

    def __str__(self) -> str:
        return f"{self.case} #{self.repeat}"

    @property
    def counts(self) -> bool:
        """Whether the run passed or failed, and so says something of the version."""
        return self.outcome in (Outcome.PASSED, Outcome.FAILED)


class Score(models.Model):
    """How one real run did on one of its loop's checks."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="scores")
    name = models.TextField(help_text="The check's.")
    mandatory = models.BooleanField()
    passed = models.BooleanField()
    reasons = JSONText(default=list)
    needs_a_look = models.BooleanField(default=False, help_text="The run succeeded regardless, and nobody has seen it.")

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(name="scores_to_look_at", fields=["run"], condition=Q(needs_a_look=True))]

    def __str__(self) -> str:
        return self.name


class Trial(models.Model):
    """One eval on two versions, under a rule that was fixed before either ran."""

    class Decision(models.TextChoices):
        ADOPTED = "adopted"
        DECLINED = "declined"
        ROLLED_BACK = "rolled_back"

    baseline = models.OneToOneField(Evaluation, models.PROTECT, related_name="baseline_of")
    candidate = models.OneToOneField(Evaluation, models.PROTECT, related_name="candidate_of")
    rule = JSONText(editable=False, help_text="Every field, so that a new default cannot change an old verdict.")
    current_at_start = models.PositiveIntegerField(help_text="The number of the loop's current version.")
    started_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    decision = models.CharField(max_length=16, choices=Decision, blank=True)
    decided_by = models.CharField(max_length=150, blank=True)
    decided_at = models.DateTimeField(null=True, blank=True)
    against_verdict = models.BooleanField(default=False, help_text="It was adopted without a verdict of adopt.")
    replaced = models.ForeignKey(
        Version, models.PROTECT, null=True, blank=True, related_name="+", help_text="What a roll-back goes back to."
    )

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.CheckConstraint(
                name="a_trial_decision_has_a_time",
                condition=Q(decision="", decided_at=None) | (~Q(decision="") & Q(decided_at__isnull=False)),
            )
        ]

    def __str__(self) -> str:
        return f"trial {self.pk}"

    def save(self, *args: Any, **options: Any) -> None:
        if self.pk and Trial.objects.get(pk=self.pk).rule != self.rule:
            raise Refused("A trial's rule is fixed when it starts.", "Start another trial.")
        super().save(*args, **options)

    def get_absolute_url(self) -> str:
        return f"/trials/{self.pk}/"

    @property
    def loop(self) -> Definition:
        return self.candidate.loop_version.definition

    @property
    def is_finished(self) -> bool:
        return self.baseline.is_finished and self.candidate.is_finished
