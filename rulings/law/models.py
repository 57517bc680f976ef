"""The rulings, the head of their hash chain, and the citations of calls that they stood in the way of."""

from datetime import date, datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from django.db import models
from django.utils import timezone

from rulings.fields import JSONText
from rulings.law import rules


class Ruling(models.Model):
    """One decision of the owner. The database lets it be neither changed nor removed: see `guards`."""

    # A plain integer key is SQLite's rowid, which leaves REPLACE no second key to get in by.
    number = models.IntegerField(primary_key=True)
    text = models.TextField(help_text="In the owner's words, exactly.")
    author = models.CharField(max_length=150)
    recorded_at = models.DateTimeField()
    time_zone = models.CharField(max_length=64, help_text="The console's when it was recorded. Its dates are in it.")
    effective = models.DateField()
    until = models.DateField(null=True, blank=True, help_text="Its last day.")
    loops = JSONText(default=list, help_text="Names. With none, it covers every loop.")
    rule = JSONText(null=True, blank=True)
    supersedes = models.IntegerField(null=True, blank=True)
    repeals = models.IntegerField(null=True, blank=True)
    previous = models.CharField(max_length=64, help_text="The hash of the ruling before it.")
    hash = models.CharField(max_length=64)

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return f"Ruling {self.number}"

    def get_absolute_url(self) -> str:
        return f"/rulings/{self.number}/"

    @property
    def subject(self) -> str:
        return f"ruling:{self.number}"

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    @property
    def recorded_on(self) -> date:
        return self.recorded_at.astimezone(self.zone).date()

    @cached_property
    def starts_at(self) -> datetime:
        return max(self.recorded_at, datetime.combine(self.effective, time.min, self.zone))

    @cached_property
    def ends_at(self) -> datetime | None:
        return datetime.combine(self.until + timedelta(days=1), time.min, self.zone) if self.until else None

    @property
    def replaces(self) -> int | None:
        return self.supersedes or self.repeals

    @property
    def is_advisory(self) -> bool:
        return self.rule is None and not self.repeals

    @cached_property
    def enforced_rule(self) -> rules.Rule | None:
        return None if self.rule is None else rules.read_stored_rule(self.rule)

    def covers(self, lineage: tuple[str, ...]) -> bool:
        """Return whether it binds a loop or any that called it, so that none escapes a ruling by calling another."""
        return not self.loops or any(loop in self.loops for loop in lineage)


class Head(models.Model):
    """The last ruling's number and hash. They are kept apart, so that removing the last ruling shows."""

    id = models.IntegerField(primary_key=True, default=1)
    number = models.IntegerField()
    hash = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"{self.number}:{self.hash}"


class Citation(models.Model):
    """A record that a ruling stood in a call's way. It names the run by id, since case law knows no engine."""

    ruling = models.IntegerField(db_index=True)
    effect = models.CharField(max_length=8, choices=rules.Effect)
    at = models.DateTimeField(default=timezone.now)
    run = models.BigIntegerField()
    path = models.TextField()
    resumes = models.PositiveIntegerField(default=0, help_text="How often the run had been resumed by then.")
    loop = models.CharField(max_length=64)
    tool = models.CharField(max_length=200, blank=True, help_text="Empty for a model call.")
    why = models.TextField()

    class Meta:
        ordering = ["-id"]
        constraints = [
            # A waiting call is judged again on every walk, and is still one citation.
            models.UniqueConstraint(name="one_citation_per_call", fields=["run", "path", "resumes", "ruling", "effect"])
        ]

    def __str__(self) -> str:
        return f"Ruling {self.ruling} {self.effect} {self.tool or 'a model call'} in run {self.run}"
