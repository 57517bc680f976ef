from django.db import models
from django.db.models import QuerySet

from rulings.base.time import ActiveHours
from rulings.fields import JSONText
from rulings.people.models import Role, User


class Preferences(models.Model):
    """The owner's choice of quiet hours and of who gets mail. There is one row, or none until that is changed."""

    quiet_from = models.TimeField(null=True, blank=True)
    quiet_until = models.TimeField(null=True, blank=True)
    unmailed = models.ManyToManyField(
        User, related_name="+", help_text="Kept as exceptions, so that a new operator gets mail."
    )

    class Meta:
        verbose_name_plural = "preferences"

    def __str__(self) -> str:
        return "alert preferences"

    @classmethod
    def current(cls) -> "Preferences":
        return cls.objects.first() or cls(pk=1)

    @property
    def quiet_hours(self) -> ActiveHours | None:
        if self.quiet_from is None or self.quiet_until is None:
            return None
        return ActiveHours.model_validate({"from": f"{self.quiet_from:%H:%M}", "to": f"{self.quiet_until:%H:%M}"})

    @staticmethod
    def mailable() -> QuerySet[User]:
        able_to_act = User.objects.filter(is_active=True, role__in=[Role.OWNER, Role.OPERATOR])
        return able_to_act.exclude(email="").order_by("username")

    def mailed(self) -> QuerySet[User]:
        return self.mailable().exclude(pk__in=self.unmailed.all())


class Alert(models.Model):
    """One message, about everything that was due at one moment."""

    at = models.DateTimeField(db_index=True)
    urgent = models.BooleanField(help_text="It tells of an S3.")
    lines = JSONText()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.lines[0]["text"] + (", and more" if len(self.lines) > 1 else "")


class Mention(models.Model):
    """The record that people were told of one stage of one notice. It is deleted some time after the notice ends."""

    key = models.TextField()
    stage = models.TextField()
    words = models.TextField()
    at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_mention_per_stage", fields=["key", "stage"])]

    def __str__(self) -> str:
        return f"{self.key}, {self.stage}"


class Copy(models.Model):
    """One alert on its way to one channel or one address."""

    class State(models.TextChoices):
        WAITING = "waiting"
        UNCONFIRMED = "unconfirmed"  # From the moment that sending starts, so a crash leaves the truth.
        SENT = "sent"
        FAILED = "failed"
        POSTED = "posted", "See Deliveries"  # What becomes of mail is in its own ledger.

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="copies")
    by_mail = models.BooleanField()
    to = models.CharField(max_length=254)
    state = models.CharField(max_length=16, choices=State, default=State.WAITING, db_index=True)
    due_at = models.DateTimeField()
    tries = models.PositiveSmallIntegerField(default=0)
    trouble = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "copies"
        constraints = [models.UniqueConstraint(name="one_copy_per_destination", fields=["alert", "by_mail", "to"])]

    def __str__(self) -> str:
        return f"alert {self.alert_id} to {self.to}"
