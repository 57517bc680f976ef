"""A proposal, and the state that follows from its answer, its date and the law."""

import json
from datetime import date, datetime
from functools import cached_property
from hashlib import sha256

from django.db import models
from django.db.models import Q
from django.utils import timezone

from rulings.fields import JSONText
from rulings.law import book
from rulings.law.drafts import Draft
from rulings.law.rules import read_stored_rule
from rulings.workspace.models import zone


class ProposalState(models.TextChoices):
    PENDING = "pending"
    DEFERRED = "deferred"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    LAPSED = "lapsed"


def today() -> date:
    return timezone.localdate(timezone=zone())


def has_ended(number: int | None, law: book.Book) -> bool:
    """Return whether there is a ruling with this number, and it has ended."""
    ruling = law.get(number or 0)
    return ruling is not None and law.has_ended(ruling, timezone.now())


class ProposalQuerySet(models.QuerySet["Proposal"]):
    """Proposals by state. Returning and lapsing come with the date, so they are worked out here with no timer."""

    def open(self) -> "ProposalQuerySet":
        return self.filter(answer="").exclude(ruling__in=self._ended_rulings())

    def pending(self) -> "ProposalQuerySet":
        return self.open().filter(Q(returns_on=None) | Q(returns_on__lte=today()))

    def in_state(self, state: str) -> "ProposalQuerySet":
        match state:
            case ProposalState.PENDING:
                return self.pending()
            case ProposalState.DEFERRED:
                return self.open().filter(returns_on__gt=today())
            case ProposalState.LAPSED:
                return self.filter(answer="", ruling__in=self._ended_rulings())
        return self.filter(answer=state)

    def _ended_rulings(self) -> list[int]:
        questioned = set(Proposal.objects.filter(answer="").values_list("ruling", flat=True))
        law = book.current()
        return [number for number in questioned if number and has_ended(number, law)]


class Proposal(models.Model):
    """A case for changing the law. What it says is fixed when it is filed, and only its evidence grows."""

    ruling = models.IntegerField(null=True, blank=True, help_text="The one it questions, unless it misses one.")
    title = models.CharField(max_length=200)
    argument = models.TextField()
    suggestion = JSONText(default=dict, blank=True, help_text="A draft's data. Empty where no ruling would help.")
    evidence = JSONText(default=list, help_text="`kind:key` references, oldest first.")
    gist = models.CharField(max_length=64, db_index=True, help_text="The same for proposals that ask the same.")

    filed_at = models.DateTimeField(default=timezone.now)
    filed_by = models.CharField(max_length=150, help_text="A loop's name, or for a detector Loopcourt's.")
    run = models.BigIntegerField(null=True, blank=True, db_index=True, help_text="The run that wrote it, if one did.")

    returns_on = models.DateField(null=True, blank=True, help_text="The day to which it was deferred.")
    answer = models.CharField(max_length=8, blank=True, choices=ProposalState)
    answered_by = models.CharField(max_length=150, blank=True)
    answered_at = models.DateTimeField(null=True, blank=True)
    why = models.TextField(blank=True, help_text="The owner's reason for rejecting it.")
    recorded = models.IntegerField(null=True, blank=True, help_text="The ruling with which the owner accepted it.")

    objects = ProposalQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(name="one_unanswered_proposal_per_gist", fields=["gist"], condition=Q(answer=""))
        ]

    def __str__(self) -> str:
        return f"proposal {self.pk}"

    def get_absolute_url(self) -> str:
        return f"/proposals/{self.pk}/"

    @property
    def subject(self) -> str:
        return f"proposal:{self.pk}"

    @property
    def state(self) -> ProposalState:
        if self.answer:
            return ProposalState(self.answer)
        if has_ended(self.ruling, book.current()):
            return ProposalState.LAPSED
        return ProposalState.DEFERRED if self.returns_on and self.returns_on > today() else ProposalState.PENDING

    @property
    def is_open(self) -> bool:
        return self.state in (ProposalState.PENDING, ProposalState.DEFERRED)

    @property
    def waiting_since(self) -> datetime:
        return datetime.combine(self.returns_on, datetime.min.time(), zone()) if self.returns_on else self.filed_at

    @property
    def digest(self) -> str:
        """A hash of what the owner sees. It leaves out the evidence, since more of that should not void an answer."""
        seen = [self.pk, self.ruling, self.title, self.argument, self.suggestion, str(self.returns_on)]
        return sha256(json.dumps(seen, sort_keys=True).encode()).hexdigest()

    @cached_property
    def draft(self) -> Draft | None:
        if not self.suggestion:
            return None
        rule = self.suggestion.get("rule")
        return Draft.model_validate(self.suggestion | {"rule": rule and read_stored_rule(rule)})
