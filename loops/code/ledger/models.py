"""The ledger's tables. No row says that a goal is ready or done: `graph` works that out from edges and evidence."""

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from loops.code.ledger import graph
from loops.engine.models import Run, State
from loops.engine.models.runs import LIVE
from rulings.base import formats
from rulings.fields import JSONText

UPKEEP_PERCENT = 10
"""The share of a job's tokens above which keeping the ledger costs too much."""


class Node(models.Model):
    class Kind(models.TextChoices):
        GOAL = "goal"
        CHECK = "check"

    key = models.CharField(max_length=64, unique=True)
    kind = models.CharField(max_length=8, choices=Kind)
    title = models.TextField()
    notes = models.TextField(blank=True)
    loop = models.CharField(max_length=64, blank=True, help_text="Works on a goal, or gathers a check's evidence.")
    input = models.TextField(blank=True, help_text="For that loop, as JSON.")
    expect = models.TextField(blank=True, help_text="Of a check: what must be true of its loop's run.")
    extra = JSONText(default=dict, help_text="The cells of a table's other columns, by heading.")
    position = models.PositiveIntegerField(help_text="In the table. Of two ready goals, the earlier is taken first.")
    added_by = models.CharField(max_length=150)
    touched_at = models.DateTimeField(default=timezone.now)

    tries = models.PositiveIntegerField(default=0, help_text="Jobs since a person last handed it to the loops.")
    handed_back = models.TextField(blank=True, help_text="Why no loop takes it until a person has looked.")

    class Meta:
        ordering = ["position", "id"]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return f"/ledger/{self.pk}/"

    @property
    def subject(self) -> str:
        return f"goal:{self.key}"

    @property
    def is_goal(self) -> bool:
        return self.kind == self.Kind.GOAL


class Edge(models.Model):
    source = models.ForeignKey(Node, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=8, choices=[(kind, kind) for kind in graph.KINDS])
    target = models.ForeignKey(Node, models.CASCADE, related_name="+")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(name="one_edge_of_a_kind", fields=["source", "kind", "target"]),
            models.UniqueConstraint(name="a_check_verifies_one_goal", fields=["source"], condition=Q(kind="verifies")),
            models.CheckConstraint(name="three_kinds_of_edge", condition=Q(kind__in=graph.KINDS)),
            models.CheckConstraint(name="an_edge_has_two_ends", condition=~Q(source=F("target"))),
        ]

    def __str__(self) -> str:
        return f"{self.source} {self.kind} {self.target}"


class Evidence(models.Model):
    """A run that code judged, or a person's word. What failed or was withdrawn stays on record."""

    node = models.ForeignKey(Node, models.CASCADE, related_name="evidence")
    passed = models.BooleanField()
    run = models.ForeignKey(Run, models.PROTECT, null=True, blank=True, related_name="+")
    attested_by = models.CharField(max_length=150, blank=True)
    words = models.TextField(help_text="What the person saw, or what code found.")
    at = models.DateTimeField(default=timezone.now)
    withdrawn_by = models.CharField(max_length=150, blank=True)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "evidence"
        constraints = [
            models.CheckConstraint(
                name="evidence_is_a_run_or_a_person",
                condition=Q(run=None) & ~Q(attested_by="") | Q(run__isnull=False, attested_by=""),
            ),
            models.UniqueConstraint(
                name="a_check_passes_once", fields=["node"], condition=Q(passed=True, withdrawn_by="")
            ),
        ]

    def __str__(self) -> str:
        return (
            f"Attested by {self.attested_by}: {self.words}" if self.attested_by else f"Run {self.run_id}: {self.words}"
        )


class JobQuerySet(models.QuerySet["Job"]):
    def holding(self) -> "JobQuerySet":
        """Return the jobs that hold their goal. The runs say so, which leaves no lock to release."""
        stirring = Q(root__state__in=LIVE) | Q(root__descendants__state=State.RUNNING)  # The last may be stopping.
        return self.filter(stirring, finished=False).distinct()


class Job(models.Model):
    """One child run on one goal. Its figures are taken when it ends."""

    goal = models.ForeignKey(Node, models.CASCADE, related_name="jobs")
    root = models.ForeignKey(Run, models.PROTECT, related_name="+")
    run = models.OneToOneField(Run, models.PROTECT, null=True, blank=True, related_name="+")
    began_at = models.DateTimeField(default=timezone.now)
    finished = models.BooleanField(default=False)
    counts = models.BooleanField(default=True, help_text="Towards its goal's tries. Not while its model is at fault.")

    measured = models.BooleanField(default=False)
    tokens = models.BigIntegerField(default=0)
    upkeep_tokens = models.BigIntegerField(default=0)
    restarts = models.PositiveIntegerField(default=0)
    interventions = models.PositiveIntegerField(default=0)
    repairs = models.PositiveIntegerField(default=0)
    warns = models.BooleanField(
        default=False, db_index=True, help_text="Its upkeep was high, and nobody has seen to it."
    )

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"job {self.pk}"

    @property
    def upkeep_in_words(self) -> str:
        return formats.percent(self.upkeep_tokens, self.tokens, threshold=UPKEEP_PERCENT) if self.tokens else ""


class Layout(models.Model):
    """All of the last imported file but its rows, so that an export gives it back. There is at most one."""

    before = models.TextField(blank=True)
    headings = JSONText()
    rules = JSONText(help_text="The cells of the line under the headings, which align the columns.")
    after = models.TextField(blank=True)
    newline = models.CharField(max_length=2)

    def __str__(self) -> str:
        return "the ledger's layout"
