from django.db import models
from django.utils import timezone

from rulings.fields import JSONText


class Definition(models.Model):
    """A named loop, model, budget or other kind of thing that is written as YAML."""

    kind = models.CharField(max_length=32)
    name = models.CharField(max_length=64)
    current = models.OneToOneField(
        "Version", models.PROTECT, null=True, related_name="+", help_text="Empty once the definition is removed."
    )
    disabled_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["kind", "name"]
        constraints = [models.UniqueConstraint(name="one_definition_per_name", fields=["kind", "name"])]

    def __str__(self) -> str:
        return self.name

    @property
    def subject(self) -> str:
        return f"{self.kind}:{self.name}"


class Version(models.Model):
    definition = models.ForeignKey(Definition, models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    source = models.TextField(help_text="The YAML as it was written, comments included.")
    data = JSONText(help_text="What the YAML says, less its kind.")
    built_in_tools = JSONText(
        default=list, help_text="Names from a ready-made loop, which mean the built-in tool even if the owner has one."
    )
    candidate = models.BooleanField(default=False, help_text="It has never been the current one.")
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(name="one_version_per_number", fields=["definition", "number"])]

    def __str__(self) -> str:
        return f"{self.definition} v{self.number}"
