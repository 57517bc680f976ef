from django.db import models
from django.utils import timezone

from loops.engine.models import Run
from rulings.fields import JSONText


class Plan(models.Model):
    """One attempt at describing the market. Nothing in it has any effect until the owner adopts it."""

    interview = models.OneToOneField(Run, models.SET_NULL, null=True, blank=True, related_name="+")
    site_error = models.TextField(blank=True, help_text="Why the website could not be read.")
    suggestions = JSONText(default=dict, help_text="Answers that the website suggests, by the question's step.")
    market = JSONText(default=dict, help_text="Empty until there is a draft.")
    rulings = JSONText(default=list)
    revision = models.PositiveIntegerField(default=0, help_text="Of the draft, from 1.")
    trying = models.ForeignKey(Run, models.SET_NULL, null=True, blank=True, related_name="+")
    changed_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True, blank=True, help_text="When it was adopted or discarded.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"plan {self.pk}"

    @property
    def is_being_tried(self) -> bool:
        return self.trying is not None and self.trying.is_live


class Attempt(models.Model):
    """What came of fetching one of a plan's searches."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="attempts")
    url = models.CharField(max_length=2000)
    items = models.PositiveIntegerField(default=0, help_text="On its first page.")
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_attempt_per_search", fields=["plan", "url"])]

    def __str__(self) -> str:
        return self.url
