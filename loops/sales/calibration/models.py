from django.db import models
from django.utils import timezone

from loops.engine.values import digest
from loops.sales.calibration.control import Figures, kind_of, parameter_in_words
from loops.sales.calibration.sunday_note import SundayNote
from rulings.fields import JSONText


class Parameter(models.Model):
    """A weight that has moved. Every other is 1."""

    name = models.CharField(max_length=320, primary_key=True)
    value = models.FloatField()
    changed_at = models.DateTimeField()

    class Meta:
        constraints = [models.CheckConstraint(name="a_weight_is_positive", condition=models.Q(value__gt=0))]

    def __str__(self) -> str:
        return self.name


class CalibrationQuerySet(models.QuerySet["Calibration"]):
    def pending(self) -> "CalibrationQuerySet":
        return self.filter(state=Calibration.State.PENDING)

    def on_probation(self) -> "CalibrationQuerySet":
        return self.filter(state=Calibration.State.APPLIED, reverses=None)

    def in_effect(self) -> "CalibrationQuerySet":
        """Keep the changes that a person could revert."""
        return self.filter(state__in=[Calibration.State.APPLIED, Calibration.State.KEPT], reverses=None)


class Calibration(models.Model):
    """One move of one weight, with its evidence. What it proposes never changes: new verdicts make a new one."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPLIED = "applied"  # A change is then on probation. A reversal stays so.
        KEPT = "kept"
        REVERTED = "reverted"
        DISMISSED = "dismissed"
        SUPERSEDED = "superseded"

    parameter = models.CharField(max_length=320, db_index=True)
    old = models.FloatField()
    new = models.FloatField()
    reverses = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="reversals")
    evidence = JSONText(default=list, help_text="The keys of the parameter's own fresh verdicts.")
    peer_evidence = JSONText(default=list)
    counted = JSONText(help_text="See `figures`.")
    made_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=16, choices=State, default=State.PENDING, db_index=True)
    applied_by = models.CharField(max_length=150, blank=True, help_text="A person, or a ruling.")
    applied_at = models.DateTimeField(null=True, blank=True)
    closed_by = models.CharField(max_length=150, blank=True, help_text="Who kept, reverted or dismissed it.")
    closed_at = models.DateTimeField(null=True, blank=True)
    why = models.TextField(blank=True, help_text="Why it was closed.")

    objects = CalibrationQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                name="one_pending_per_parameter", fields=["parameter"], condition=models.Q(state="pending")
            ),
            models.UniqueConstraint(
                name="one_probation_per_parameter",
                fields=["parameter"],
                condition=models.Q(state="applied", reverses=None),
            ),
            models.CheckConstraint(
                name="somebody_applied_it",
                condition=~models.Q(state__in=["applied", "kept", "reverted"])
                | models.Q(applied_at__isnull=False) & ~models.Q(applied_by=""),
            ),
        ]

    def __str__(self) -> str:
        return f"calibration {self.pk}"

    def get_absolute_url(self) -> str:
        return f"/calibrations/{self.pk}/"

    @property
    def figures(self) -> Figures:
        return Figures(**self.counted)

    @property
    def judged_against(self) -> float:
        """The weight that the miss is measured from. For a reversal, that is the one before the change."""
        return self.reverses.old if self.reverses else self.old

    @property
    def digest(self) -> str:
        return digest(self.parameter, f"{self.old:f} {self.new:f}", self.reverses_id, self.evidence, self.counted)

    @property
    def movement(self) -> str:
        return f"{parameter_in_words(self.parameter)} from {self.old:.2f} to {self.new:.2f}"

    @property
    def action(self) -> str:
        verb = "Put back" if self.reverses_id else "Raise" if self.new > self.old else "Lower"
        return f"{verb} {self.movement}"

    @property
    def sentence(self) -> str:
        if not (self.figures.verdicts and self.figures.peers):  # A person needs no evidence to revert.
            return f"{self.action}."
        since = "since the change, " if self.reverses_id else ""
        return f"{self.action}: {since}{self.figures.in_words(self.parameter)}."

    @property
    def effect(self) -> str:
        what = "meeting this criterion counts" if kind_of(self.parameter) == "fit" else "its signals count"
        change = self.new / self.old - 1
        return f"With this change, {what} {abs(change):.0%} {'more' if change > 0 else 'less'} in a lead's score."


class WeekQuerySet(models.QuerySet["Week"]):
    def with_a_clear_gate(self) -> "WeekQuerySet":
        return self.exclude(clear_gates={})

    def latest_note(self) -> SundayNote | None:
        week = self.filter(report__isnull=False).first()
        return week.note if week else None


class Week(models.Model):
    """One weekly cycle, from Monday to Sunday in the console's zone."""

    sunday = models.DateField(primary_key=True)
    reviewed_at = models.DateTimeField(help_text="When the damper last ran.")
    calibrated_at = models.DateTimeField(null=True, blank=True, help_text="When the driver last ran.")
    clear_gates = JSONText(default=dict, help_text="The figures of each parameter whose gate was clear.")
    report = JSONText(null=True, blank=True, help_text="The Sunday note, as code computed it.")

    objects = WeekQuerySet.as_manager()

    class Meta:
        ordering = ["-sunday"]

    def __str__(self) -> str:
        return f"the week to {self.sunday}"

    def get_absolute_url(self) -> str:
        return f"/sunday/{self.sunday}/"

    @property
    def note(self) -> SundayNote | None:
        return SundayNote.model_validate(self.report) if self.report else None

    @property
    def cleared(self) -> list[tuple[str, Figures, str]]:
        """Each parameter whose gate was clear, with its figures and their wording, the most judged first."""
        gates = [(name, Figures(**counted)) for name, counted in self.clear_gates.items()]
        gates.sort(key=lambda gate: -gate[1].verdicts)
        return [(name, figures, figures.in_words(name)) for name, figures in gates]


class Narration(models.Model):
    """A model's retelling of one version of a week's note, or the reason that there is none."""

    week = models.ForeignKey(Week, models.CASCADE, related_name="narrations")
    version = models.CharField(max_length=32, help_text="A digest of the note's text.")
    text = models.TextField(blank=True)
    why_not = models.TextField(blank=True)
    run = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_narration_per_version", fields=["week", "version"])]

    def __str__(self) -> str:
        return f"the narration of {self.week_id}"
