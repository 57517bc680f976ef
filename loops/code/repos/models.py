"""Items of work in a repository, and the changes, reviews and reports that loops make for them.

Rows refer to their repository by name. A change is kept as a patch, so that any worker can rebuild it.
"""

from django.db import models
from django.utils import timezone

from loops.engine.models import Run
from rulings.fields import JSONText


class Item(models.Model):
    """Something in a repository that may need work."""

    class Kind(models.TextChoices):
        ISSUE = "issue"
        PULL = "pull", "Pull request"
        FAILURE = "failure"  # Of the checks, here or in CI.
        TASK = "task"  # What a person or another loop asked for.

    repo = models.CharField(max_length=64)
    key = models.CharField(max_length=200, help_text="Led by its kind: `issue:12`, `pull:7`, `failure:main`.")
    kind = models.CharField(max_length=16, choices=Kind)
    title = models.TextField(blank=True)
    text = models.TextField(blank=True)
    link = models.TextField(blank=True)
    facts = JSONText(default=dict, help_text="What else its source says: labels, author, branch, head.")
    first_seen_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, help_text="By its source's clock.")
    closed_at = models.DateTimeField(null=True, blank=True)

    held_by = models.ForeignKey(Run, models.SET_NULL, null=True, blank=True, related_name="+")
    attempts = models.PositiveIntegerField(default=0, help_text="By any run, since a person last allowed more.")
    escalated_at = models.DateTimeField(null=True, blank=True)
    escalation = models.TextField(blank=True, help_text="Why it needs a person.")

    class Meta:
        ordering = ["repo", "id"]
        constraints = [models.UniqueConstraint(name="one_repo_item_per_key", fields=["repo", "key"])]

    def __str__(self) -> str:
        return f"{self.repo} {self.key}"

    def get_absolute_url(self) -> str:
        return f"/repos/{self.repo}/items/{self.pk}/"


class Candidate(models.Model):
    """A finished change. Its checks, reviews and approvals hold for this base and this tree alone."""

    class State(models.TextChoices):
        OPEN = "open"
        CANCELLED = "cancelled"  # A repair or a rebase made another.
        MERGED = "merged"

    item = models.ForeignKey(Item, models.PROTECT, related_name="candidates")
    branch = models.CharField(max_length=200)
    base = models.CharField(max_length=64)
    tree = models.CharField(max_length=64)
    patch = models.BinaryField()
    changes = JSONText(help_text="Each a `git.Change`.")
    title = models.TextField(blank=True, help_text="Its item's title at the freezing, for the commit's message.")
    summary = models.TextField(blank=True, help_text="What its implementer said of it.")
    run = models.ForeignKey(Run, models.PROTECT, related_name="candidates")
    path = models.TextField(help_text="Of the step that made it.")
    frozen_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=16, choices=State, default=State.OPEN)
    why = models.TextField(blank=True, help_text="Why it was cancelled.")
    closed_at = models.DateTimeField(null=True, blank=True)

    checks = JSONText(default=list, help_text="Each a `verifying.Result`.")
    checked_by = models.CharField(max_length=64, blank=True, help_text="A digest of the repository's checks then.")
    first_read_at = models.DateTimeField(null=True, blank=True, help_text="When a person first opened its diff.")
    first_read_by = models.CharField(max_length=150, blank=True)
    pull = JSONText(null=True, blank=True, help_text="Its pull request while that is open: number, link and head.")
    landed_as = models.CharField(max_length=64, blank=True, help_text="The commit.")
    approved_by = models.CharField(max_length=150, blank=True, help_text="Empty if it was merged unasked.")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(name="one_open_candidate", fields=["item"], condition=models.Q(state="open"))
        ]

    def __str__(self) -> str:
        return f"candidate {self.base[:7]}-{self.tree[:7]}"

    def get_absolute_url(self) -> str:
        return f"/candidates/{self.pk}/"

    @property
    def name(self) -> str:
        """The name by which tools know it. With the id in it, a change made twice inherits no approval."""
        return f"{self.pk}:{self.base}-{self.tree}"

    @property
    def is_on_its_pulls_branch(self) -> bool:
        """Whether it repairs a pull request on that one's own branch, and so needs no other pull request."""
        return self.item.kind == Item.Kind.PULL and self.branch == self.item.facts.get("branch")

    @property
    def passed(self) -> bool:
        return bool(self.checks) and not any(check["exit_code"] for check in self.checks)


class Review(models.Model):
    """One reviewer's answer to one question about a candidate."""

    candidate = models.ForeignKey(Candidate, models.CASCADE, related_name="reviews")
    key = models.TextField(help_text="Of the call that recorded it.")
    model = models.CharField(max_length=64)
    question = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(name="one_review_per_call", fields=["candidate", "key"])]

    def __str__(self) -> str:
        return f"review {self.pk}"


class Finding(models.Model):
    """A reviewer's claim, and what came of running its reproduction."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="findings")
    claim = models.TextField()
    reproduction = models.TextField()
    stands = models.BooleanField(help_text="Otherwise it is refuted.")
    why = models.TextField()
    output = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"finding {self.pk}"


class Attempt(models.Model):
    """The work done so far in one working copy, from which its disposable folder can be made again."""

    item = models.ForeignKey(Item, models.PROTECT, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    path = models.TextField()
    branch = models.CharField(max_length=200)
    base = models.CharField(max_length=64)
    patch = models.BinaryField(default=b"")
    counts = models.BooleanField(
        default=True, help_text="Towards its item's attempts. Not while its model is at fault."
    )
    began_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"attempt {self.pk}"


class Report(models.Model):
    """What a loop made of an item, and what it would do. People mark it, and that is how a loop earns autonomy."""

    class Priority(models.TextChoices):
        HIGH = "high"
        MEDIUM = "medium"
        LOW = "low"

    item = models.ForeignKey(Item, models.PROTECT, related_name="reports")
    loop = models.CharField(max_length=64, help_text="That of the root run.")
    run = models.ForeignKey(Run, models.PROTECT, related_name="+")
    priority = models.CharField(max_length=8, choices=Priority)
    reason = models.TextField()
    next_action = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    right = models.BooleanField(null=True, blank=True)
    marked_by = models.CharField(max_length=150, blank=True)
    marked_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(name="one_report_per_item_and_run", fields=["item", "run"])]

    def __str__(self) -> str:
        return f"report {self.pk}"


class Hold(models.Model):
    """A loop's latest S3 halt, which keeps it at L1 until the owner rules on its autonomy again."""

    loop = models.CharField(max_length=64, unique=True, help_text="That of the root run.")
    run = models.BigIntegerField()
    reason = models.CharField(max_length=32)
    at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"hold on {self.loop}"
