"""What the loops remember between runs, so that they do nothing twice."""

from django.db import models

from loops.code.repos.models import Item
from loops.engine.models import Run
from rulings.fields import JSONText


class Visit(models.Model):
    """How an item stood when a job last dealt with it. The job comes back only once that has changed."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="+")
    job = models.CharField(max_length=100)
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_visit_per_item_and_job", fields=["item", "job"])]

    def __str__(self) -> str:
        return f"visit {self.pk}"

    @staticmethod
    def job_name(kind: str, run: Run, *, shared: bool = False) -> str:
        """Return a visit's `job`. Each loop makes its own reports, but what one has done is `shared` with all."""
        return kind if shared else f"{kind} by {run.loops[0]}"

    @classmethod
    def is_news(cls, job: str, item: Item, digest: str) -> bool:
        return not cls.objects.filter(job=job, item=item, digest=digest).exists()


class Baseline(models.Model):
    """The last run of a repository's checks on its own branch."""

    repo = models.CharField(max_length=64, unique=True)
    digest = models.CharField(max_length=64, help_text="Of the branch, its commit and the checks.")

    def __str__(self) -> str:
        return f"baseline of {self.repo}"


class Failure(models.Model):
    """One failed run of the checks. It is kept, since a rerun may replace the artifacts that it was read from."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="failures")
    commit = models.CharField(max_length=64)
    ci_run = models.BigIntegerField(default=0, help_text="Zero if the checks ran here.")
    ci_attempt = models.PositiveIntegerField(default=1)
    files = JSONText(default=list, help_text="The test reports that were read. A rerun's have other names.")
    log = models.TextField(blank=True)
    results = JSONText(help_text="A `junit.Results`.")
    was_rerun = models.BooleanField(default=False)
    verdict = JSONText(null=True, blank=True, help_text="A `flakes.Verdict`.")

    class Meta:
        constraints = [models.UniqueConstraint(name="one_failure_per_run", fields=["item", "commit", "ci_run"])]

    def __str__(self) -> str:
        return f"failure {self.pk}"


def watched_items(repo: str, *kinds: str) -> list[Item]:
    """Return the open items of these kinds, but for candidates' own pull requests, which belong to their runs."""
    found = Item.objects.filter(repo=repo, kind__in=kinds, closed_at=None).order_by("-updated_at", "-pk")
    return [item for item in found if not item.facts.get("branch", "").startswith("loopcourt/")]
