from django.db import models

from loops.engine.models import Run


class Leftover(models.Model):
    """One piece of work that a run took and did not finish. The row is deleted when some run finishes it."""

    job = models.CharField(max_length=32)
    subject = models.CharField(max_length=400, help_text="What the job was to be done to, such as an item's id.")
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", help_text="The last run that took it.")
    why = models.TextField()
    tried_at = models.DateTimeField()
    failures = models.PositiveIntegerField(default=0, help_text="Only those that seem to be its own fault.")
    due_at = models.DateTimeField(help_text="When it may next be tried.")
    dismissed = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_leftover_per_subject", fields=["job", "subject"])]

    def __str__(self) -> str:
        return f"{self.job} {self.subject}"
