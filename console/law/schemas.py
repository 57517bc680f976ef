"""The JSON of rulings, proposals and the export of case law."""

import datetime as dt
from typing import Any, Required, Self, TypeAlias

from pydantic import Field
from typing_extensions import TypedDict  # Before Python 3.12, pydantic cannot read the one in `typing`.

from console.api.schemas import Id, IsoTime, OrNull, Page, Schema, T
from rulings.law import models
from rulings.law.book import Book, RulingStatus
from rulings.proposals.models import ProposalState

AsStored: TypeAlias = T | Any
"""A value that has this type unless it was tampered with, in which case it is sent as it was found."""


class Ruling(Schema):
    number: int
    date: dt.date = Field(description="The day on which it was recorded.")
    text: str
    rule: dict[str, Any] | None = Field(description="What code enforces. Its `kind` decides its other fields.")
    in_force: bool
    hash: str
    status: RulingStatus
    effective: dt.date
    until: dt.date | None = Field(description="Its last day.")
    loops: list[str] = Field(description="With none, it covers every loop.")
    supersedes: int | None
    repeals: int | None
    ended_by: int | None = Field(description="The ruling that has ended it, or is due to.")
    ended_on: dt.date | None
    author: str

    @classmethod
    def as_of(cls, at: dt.datetime, law: Book, ruling: models.Ruling) -> Self:
        """Describe a ruling as it stood at that moment."""
        status, later = law.status(ruling, at), law.successor(ruling)
        return cls.from_row(
            ruling,
            date=ruling.recorded_on,
            in_force=status == RulingStatus.IN_FORCE,
            status=status,
            ended_by=later and later.number,
            ended_on=later and later.effective,
        )


class RulingPage(Page[Ruling]):
    fault: str | None = Field(description="Why the chain fails verification, if it does.")


class ChainEntry(Schema):
    number: AsStored[int]
    text: AsStored[str]
    author: AsStored[str]
    recorded_at: AsStored[str]
    time_zone: AsStored[str]
    effective: AsStored[str]
    until: AsStored[str | None]
    loops: AsStored[list[str]]
    rule: AsStored[dict[str, Any] | None]
    supersedes: AsStored[int | None]
    repeals: AsStored[int | None]
    previous: AsStored[str] = Field(description="The hash of the ruling before it.")
    hash: AsStored[str]


class ChainHead(Schema):
    number: AsStored[int]
    hash: AsStored[str]


class LawExport(Schema):
    format: int
    verified: bool
    first_bad: int | None = Field(description="The first ruling that cannot be trusted.")
    why: str | None
    entries: list[ChainEntry] = Field(description="Exactly as stored, so a damaged value may be of any type.")
    head: ChainHead | None = Field(description="The last ruling, as it was recorded apart from the chain.")


class Suggestion(TypedDict, total=False):
    """A ruling with the fields of its YAML. Those that have their default are left out."""

    text: Required[str]
    loops: list[str]
    effective: str
    until: str
    supersedes: int
    repeals: int
    rule: dict[str, Any]


class Proposal(Schema):
    id: Id
    state: ProposalState
    ruling: int | None = Field(description="The ruling that it questions.")
    title: str
    argument: str
    suggestion: OrNull[Suggestion]
    evidence: list[str] = Field(description="References such as `run:12`.")
    filed_by: str
    run: Id | None = Field(description="The run that filed it.")
    filed_at: IsoTime
    returns_on: dt.date | None = Field(description="The day to which it was deferred.")
    answered_by: OrNull[str]
    why: OrNull[str] = Field(description="The owner's reason for rejecting it.")
    recorded: int | None = Field(description="The ruling with which the owner accepted it.")
    digest: str = Field(description="Send it with an answer, which then holds only for the proposal that you saw.")
