from django.db import models

from loops.engine.models import Definition, Version


class ReadyMadeLoop(models.Model):
    """A loop that came with Loopcourt, and how it stands to the release that is running."""

    loop = models.OneToOneField(Definition, models.CASCADE, primary_key=True, related_name="ready_made")
    base = models.ForeignKey(
        Version, models.PROTECT, related_name="+", help_text="Its last version that was as some release had it."
    )
    release = models.CharField(
        max_length=64, blank=True, help_text="The digest of the packs that it was compared with. Empty if that is due."
    )
    outdated = models.BooleanField(default=False, help_text="That release has a newer one than its base.")
    problem = models.TextField(blank=True, help_text="Why the newer one could not be applied.")

    def __str__(self) -> str:
        return self.loop.name
