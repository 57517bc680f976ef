"""A ruling that has been written and not yet recorded. Anything may make one; only `recording` makes it law."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from rulings.base.documents import Document, Invalid, Problem
from rulings.base.errors import Refused
from rulings.base.specs import Name, Spec, invalid
from rulings.base.text import UNSTORABLE
from rulings.law import chain
from rulings.law.book import NEVER, Book, RulingStatus, line_of
from rulings.law.models import Ruling
from rulings.law.rules import AnyRule
from rulings.workspace.models import zone

LONGEST_TEXT = 10_000


def _iso_date(value: Any) -> Any:
    try:
        return value if isinstance(value, date) else date.fromisoformat(str(value).replace("/", "-"))
    except ValueError:
        raise ValueError(f"'{value}' could mean more than one date, or none. Write it like 2027-03-31.") from None


Day = Annotated[date, BeforeValidator(_iso_date), Field(lt=date(9000, 1, 1))]


class Draft(Spec):
    """A ruling, as it is written in a file."""

    text: str = Field(max_length=LONGEST_TEXT)
    """In your own words. They are kept exactly."""
    rule: AnyRule | None = None
    """What the code enforces. Without one, the ruling is advice in the prompts."""
    loops: list[Name] = []
    """Leave it out for every loop."""
    effective: Day | None = None
    """By default, at once."""
    until: Day | None = None
    """Its last day."""
    supersedes: int | None = Field(None, ge=1, le=10**9, strict=True)
    """The number of a ruling that ends when this one takes effect."""
    repeals: int | None = Field(None, ge=1, le=10**9, strict=True)
    """The number of a ruling that ends, with nothing in its place. A repeal has no rule, loops or end."""

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("The text is empty. Say what you rule, in your own words.")
        if UNSTORABLE.search(text):
            raise ValueError("The text holds a NUL or half a surrogate pair. Remove it.")
        return text

    @model_validator(mode="after")
    def _a_repeal_does_nothing_else(self) -> Self:
        for name in ("rule", "loops", "until", "supersedes"):
            if self.repeals and getattr(self, name):
                raise invalid({(name,): f"A repeal only ends a ruling. Remove '{name}', or supersede it instead."})
        return self

    def as_data(self) -> dict[str, Any]:
        """Return plain JSON that validates back to this draft."""
        data = self.model_dump(mode="json", exclude={"rule"}, exclude_defaults=True)
        return data | ({"rule": self.rule.as_data()} if self.rule else {})

    def as_next_in(self, book: Book, author: str, now: datetime) -> Ruling:
        """Return the unsaved ruling that this would be if it were recorded now, or refuse if it could not be."""
        today = now.astimezone(console_zone := zone()).date()
        effective = self.effective or today
        if effective < today:
            raise Refused("A ruling cannot take effect before it is recorded.", f"Make it {today} or later.")
        if self.until and self.until < effective:
            raise Refused(
                f"It would end on {self.until}, before it takes effect on {effective}.", "Change one of them."
            )
        if number := self.supersedes or self.repeals:
            _check_replaceable(book, number, now)
        ruling = Ruling(
            number=len(book.rulings) + 1,
            text=self.text,
            author=author,
            recorded_at=now,
            time_zone=console_zone.key,
            effective=effective,
            until=self.until,
            loops=list(dict.fromkeys(self.loops)),
            rule=self.rule and self.rule.as_data(),
            supersedes=self.supersedes,
            repeals=self.repeals,
            previous=book.rulings[-1].hash if book.rulings else chain.FIRST_PREVIOUS,
        )
        if self.supersedes and (rival := rival_of(book, ruling)):
            raise Refused(
                f"{rival} takes the same place from {rival.effective}, so both would be in force. "
                f"Supersede ruling {rival.number} instead, or repeal it first.",
                "If both should stand, supersede nothing.",
            )
        chain.seal(ruling)
        return ruling


def _check_replaceable(book: Book, number: int, now: datetime) -> None:
    if (old := book.get(number)) is None:
        raise Refused(f"There is no ruling {number}.", "`loopcourt rulings list` shows their numbers.")
    status, later = book.status(old, now), book.successor(old)
    if later and status in (RulingStatus.SUPERSEDED, RulingStatus.REPEALED):
        raise Refused(
            f"{old} was already {status} by ruling {later.number}.", "Name a ruling that is in force, or none."
        )
    if book.has_ended(old, now):
        raise Refused(f"{old} binds nothing now, so there is nothing to replace.", "Record a new ruling.")


def drafts_in(batch: Sequence[Document]) -> list[Draft]:
    """Return the draft in each document, or raise Invalid with the problems of all of them."""
    drafts: list[Draft] = []
    problems: list[Problem] = []
    for document in batch:
        fields = {name: value for name, value in document.data.items() if (name, value) != ("kind", "ruling")}
        try:
            drafts.append(Draft.model_validate(fields))
        except ValidationError as error:
            problems += document.problems(error)
    if problems:
        raise Invalid(problems)
    return drafts


@dataclass(frozen=True)
class Consequence:
    """What recording a ruling does to another in its line."""

    sentence: str
    is_warning: bool = False
    """Whether it is about a scheduled ruling that still takes effect, which the owner may not expect."""


def consequences(before: Book, new: Ruling) -> Iterator[Consequence]:
    """Say what becomes of each ruling of the line that was in force or scheduled when the new one was recorded."""
    after = Book([*before.rulings, new])
    for old in line_of(after.rulings, new)[:-1]:
        status, ending = before.status(old, new.recorded_at), _describe_ending(after, old, new.recorded_at)
        if status == RulingStatus.IN_FORCE:
            yield Consequence(f"{old} {ending or 'stays in force'}.")
        elif status == RulingStatus.UPCOMING and after.takes_effect(old):
            again = "still takes" if before.takes_effect(old) else "once again takes"
            what = f"{old}, a repeal," if old.repeals else old
            then = f", and {ending}." if ending else ". Repeal it too if it should not."
            yield Consequence(f"{what} {again} effect on {old.effective}{then}", is_warning=True)
        elif status == RulingStatus.UPCOMING and before.takes_effect(old):
            yield Consequence(f"{old}, which was due on {old.effective}, never takes effect.")


def _describe_ending(law: Book, ruling: Ruling, now: datetime) -> str:
    if later := law.successor(ruling):
        when = "at once" if later.starts_at <= now else f"on {later.effective}"
        return f"is {'repealed' if later.repeals else 'superseded'} by ruling {later.number} {when}"
    return f"expires after {ruling.until}" if ruling.until else ""


def rival_of(before: Book, new: Ruling) -> Ruling | None:
    """Return the ruling of the same line that would be in force beside the new one, where only one was before."""
    after = Book([*before.rulings, new])
    line = [each for each in line_of(after.rulings, new) if not each.repeals]
    others = [each for each in line[:-1] if max(before.ends_at(each), after.ends_at(each)) > new.starts_at]
    changes = {moment for each in others for moment in (each.starts_at, before.ends_at(each))} - {NEVER}
    for at in sorted({new.starts_at, *changes}):
        beside = [each for each in others if after.status(each, at) == RulingStatus.IN_FORCE]
        were = sum(before.status(each, at) == RulingStatus.IN_FORCE for each in others)
        if beside and len(beside) >= were and after.status(new, at) == RulingStatus.IN_FORCE:
            return beside[-1]
    return None
