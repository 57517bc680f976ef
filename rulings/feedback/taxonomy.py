"""What can become of a lead. It is a hypothesis: rulings change it, and each change is a new version."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from django.utils import timezone
from pydantic import Field, field_validator, model_validator

from rulings.base.errors import Refused
from rulings.base.specs import invalid
from rulings.feedback.models import RULED_OUT
from rulings.law import book
from rulings.law.models import Ruling
from rulings.law.rules import PolicyRule


@dataclass(frozen=True)
class LeadStatus:
    name: str
    meaning: str
    question: str
    """How a person is asked whether this is what they meant."""
    demotes: bool = False


DEFAULT_STATUSES = [
    LeadStatus("closed-won", "They bought from us.", "Did they buy from us?"),
    LeadStatus(
        "closed-lost",
        "They were a real prospect and ready to buy, and decided against us.",
        "Were they a real prospect who decided against us?",
    ),
    LeadStatus("in-conversation", "We are talking, and nothing is decided.", "Are we still talking with them?"),
    LeadStatus("bad-fit", "They are not the kind of company we sell to.", "Are they the wrong kind of company for us?"),
    LeadStatus(
        "not-in-market",
        "They are our kind of company, but are not looking to buy now.",
        "Are they our kind of company, just not buying now?",
    ),
]


@dataclass(frozen=True)
class Taxonomy:
    version: int
    statuses: Mapping[str, LeadStatus]
    """The statuses on offer, by name."""
    since: datetime | None = None
    rulings: tuple[Ruling, ...] = ()
    """The rulings whose start or end made this version."""


class TaxonomyRule(PolicyRule):
    """Add, reword or retire one of the statuses that a note can be read as. Old notes are then read again."""

    kind = "taxonomy"
    title = "Change what notes can mean"

    status: str = Field(max_length=64, examples=["went-quiet"])
    """The name of a status, old or new."""
    meaning: str | None = Field(None, min_length=1, max_length=200, examples=["They stopped answering."])
    """What the reader is told."""
    question: str | None = Field(None, min_length=1, max_length=200, examples=["Did they stop answering?"])
    """What a person is asked, in everyday words."""
    demotes: bool = False
    """A lead with this verdict is listed as ruled out."""
    retire: bool = False
    """It is no longer offered. Verdicts that have it stand."""

    @field_validator("status")
    @classmethod
    def _is_a_name(cls, text: str) -> str:
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name := _as_name(text)):
            raise ValueError(f"{text!r} cannot name a status. Use a few plain words, such as went-quiet.")
        return name

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if self.retire and (self.meaning or self.question):
            raise invalid({("retire",): "A retired status has no meaning or question. Leave them out."})
        if self.retire and self.demotes:
            raise invalid({("demotes",): "A retired status goes on demoting, or not, as it did. Leave this out."})
        if not (self.retire or (self.meaning and self.question)):
            raise invalid({("question" if self.meaning else "meaning",): "Give both a meaning and a question."})
        return self

    def sentence(self) -> str:
        if self.retire:
            return f"No note is read as {self.status}."
        said = f"A note can be read as {self.status}: “{self.meaning}” The person is asked: “{self.question}”"
        return f"{said} That verdict demotes the lead." if self.demotes else said


def versions() -> list[Taxonomy]:
    """Return every version, oldest first. The end of a ruling makes one too, so a number never means two things."""
    law, now = book.current(), timezone.now()
    effective = filter(law.takes_effect, law.rulings)
    ours = [(each, rule) for each in effective if isinstance(rule := each.enforced_rule, TaxonomyRule)]
    moments = {moment for each, _ in ours for moment in (each.starts_at, law.ends_at(each)) if moment <= now}
    found = [Taxonomy(1, _statuses_under([]))]
    for moment in sorted(moments):
        statuses = _statuses_under(rule for each, rule in ours if each.starts_at <= moment < law.ends_at(each))
        if statuses != found[-1].statuses:
            causes = tuple(each for each, _ in ours if moment in (each.starts_at, law.ends_at(each)))
            found.append(Taxonomy(len(found) + 1, statuses, moment, causes))
    return found


def current() -> Taxonomy:
    return versions()[-1]


def demoting_statuses() -> set[str]:
    """Return the statuses that demote a lead, each as it was last defined, since verdicts outlast its retirement."""
    latest = {name: status for version in versions() for name, status in version.statuses.items()}
    return {*RULED_OUT, *(name for name, status in latest.items() if status.demotes)}


def status_named(text: str) -> str | None:
    """Return the current status that the text names, in any letter case and with spaces or underscores for hyphens."""
    return name if (name := _as_name(text)) in current().statuses else None


def _as_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "-", text.strip().lower())


def _statuses_under(rules: Iterable[TaxonomyRule]) -> dict[str, LeadStatus]:
    statuses = {status.name: status for status in DEFAULT_STATUSES}
    for rule in rules:
        if rule.meaning and rule.question:
            statuses[rule.status] = LeadStatus(rule.status, rule.meaning, rule.question, rule.demotes)
        else:
            statuses.pop(rule.status, None)
    return statuses


class YesNoQuestion(NamedTuple):
    """One of the questions that reach a verdict with no model, in at most three answers."""

    question: str
    yes: "YesNoQuestion | str"
    no: "YesNoQuestion | str"


QUESTION_TREE = YesNoQuestion(
    "Are they the kind of company we sell to?",
    yes=YesNoQuestion(
        "Have they chosen who to buy from?",
        yes=YesNoQuestion("Did they choose us?", yes="closed-won", no="closed-lost"),
        no=YesNoQuestion("Are they interested in buying now?", yes="in-conversation", no="not-in-market"),
    ),
    no="bad-fit",
)


def follow_answers(answers: str) -> YesNoQuestion | str:
    """Return the next question, or the status. Each answer is a `y` or an `n`."""
    place: YesNoQuestion | str = QUESTION_TREE
    for answer in answers:
        if isinstance(place, str) or answer not in "yn":
            raise Refused("Those answers do not fit the questions.", "Reload the page and start again.")
        place = place.yes if answer == "y" else place.no
    return place
