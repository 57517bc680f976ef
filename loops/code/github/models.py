"""What is remembered of GitHub: syncs, stored answers, rate limits, webhook deliveries and CI's results."""

from django.db import models
from django.utils import timezone

from loops.code.repos.models import Candidate


class Contact(models.Model):
    """How talking to GitHub about one repository has gone."""

    repo = models.CharField(max_length=64, unique=True)
    synced_at = models.DateTimeField(null=True, blank=True)
    problem = models.TextField(blank=True, help_text="Why the last sync failed, or was not whole.")
    delivered_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.repo


class Answer(models.Model):
    """What an address last gave. Asking whether it has changed costs nothing of the rate limit."""

    digest = models.CharField(max_length=64, primary_key=True, help_text="Of the address.")
    etag = models.TextField()
    body = models.TextField()
    next_page = models.TextField(blank=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.etag


class Allowance(models.Model):
    """One token's state under the rate limits. It is a row so that every worker holds back."""

    digest = models.CharField(max_length=64, primary_key=True, help_text="Of the API's address and the token.")
    held_until = models.DateTimeField(null=True, blank=True)
    refusals = models.PositiveIntegerField(default=0, help_text="In a row.")
    next_write_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.digest[:12]


class Delivery(models.Model):
    """A webhook delivery that has been received, so that a repeat of it changes nothing."""

    repo = models.CharField(max_length=64)
    name = models.CharField(max_length=210)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(name="one_github_delivery", fields=["repo", "name"])]

    def __str__(self) -> str:
        return self.name


class Verdict(models.Model):
    """What one run of a CI check said of a candidate. A rerun adds a row, so a failure is never written over."""

    candidate = models.ForeignKey(Candidate, models.CASCADE, related_name="ci_verdicts")
    commit = models.CharField(max_length=64)
    key = models.CharField(max_length=64)
    name = models.TextField(blank=True)
    passed = models.BooleanField()
    link = models.TextField(blank=True)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["at", "id"]
        constraints = [models.UniqueConstraint(name="one_ci_verdict", fields=["candidate", "key", "passed"])]

    def __str__(self) -> str:
        return f"{self.name} {'passed' if self.passed else 'failed'}"
