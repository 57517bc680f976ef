from django.db import models

from rulings.notices import Severity


class Finding(models.Model):
    """What a detector last saw. The row goes when the detector no longer sees it."""

    key = models.CharField(max_length=300, unique=True, help_text="The detector, and what it is about: `spend:digest`.")
    severity = models.PositiveSmallIntegerField(choices=Severity)
    sentence = models.TextField()
    advice = models.TextField()
    link = models.TextField()
    newest = models.BigIntegerField(default=0, help_text="Rises when there is new evidence.")
    since = models.DateTimeField()
    dismissed_by = models.CharField(max_length=150, blank=True)

    class Meta:
        ordering = ["-severity", "since", "key"]

    def __str__(self) -> str:
        return self.sentence

    @property
    def grade(self) -> Severity:
        return Severity(self.severity)


class Round(models.Model):
    """The latest time that the scheduler ran one of its periodic checks, and what it found, for pages to show."""

    class Watch(models.TextChoices):
        FINDINGS = "findings"
        CONTRACTS = "contracts"
        PING = "ping"

    watch = models.CharField(max_length=16, primary_key=True, choices=Watch)
    at = models.DateTimeField()
    looked_at = models.PositiveIntegerField(default=0, help_text="How many things.")
    trouble = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.watch} at {self.at}"
