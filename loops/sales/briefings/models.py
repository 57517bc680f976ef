from django.db import models
from django.utils import timezone

from rulings.people.models import User


class Recipient(models.Model):
    """Someone whom the owner named to get the Monday mails."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="briefed")

    def __str__(self) -> str:
        return str(self.user)


class NoteLink(models.Model):
    """One person's way to one lead's note box. Its token is a signature of this row, and is kept nowhere in it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="note_links")
    lead = models.CharField(max_length=300)
    expires_at = models.DateTimeField()
    writes = models.PositiveIntegerField(default=0)
    writes_since = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.user}'s link to {self.lead}"
