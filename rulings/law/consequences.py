"""What recording a ruling does to the others in its line: the ones that it ends, and the ones that it does not."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from rulings.law.book import NEVER, Book, Status
from rulings.law.models import Ruling
from rulings.law.succession import line_of


@dataclass(frozen=True)
class Consequence:
    sentence: str
    is_warning: bool = False
    """It is about a scheduled ruling that still takes effect, which the owner may not expect."""


def consequences(before: Book, new: Ruling) -> Iterator[Consequence]:
    """A sentence on each ruling of the line that was in force or scheduled when the new one was recorded."""
    after = Book([*before.rulings, new])
    for old in line_of(after.rulings, new)[:-1]:
        status, ending = before.status(old, new.recorded_at), _ending(after, old, new.recorded_at)
        if status == Status.IN_FORCE:
            yield Consequence(f"{old} {ending or 'stays in force'}.")
        elif status == Status.UPCOMING and after.takes_effect(old):
            again = "still takes" if before.takes_effect(old) else "once again takes"
            what = f"{old}, a repeal," if old.repeals else old
            then = f", and {ending}." if ending else ". Repeal it too if it should not."
            yield Consequence(f"{what} {again} effect on {old.effective}{then}", is_warning=True)
        elif status == Status.UPCOMING and before.takes_effect(old):
            yield Consequence(f"{old}, which was due on {old.effective}, never takes effect.")


def _ending(law: Book, ruling: Ruling, now: datetime) -> str:
    if later := law.successor(ruling):
        when = "at once" if later.starts_at <= now else f"on {later.effective}"
        return f"is {'repealed' if later.repeals else 'superseded'} by ruling {later.number} {when}"
    return f"expires after {ruling.until}" if ruling.until else ""


def rival_of(before: Book, new: Ruling) -> Ruling | None:
    """The ruling of the same line that would be in force beside the new one, where only one of them was before."""
    after = Book([*before.rulings, new])
    line = [each for each in line_of(after.rulings, new) if not each.repeals]
    others = [each for each in line[:-1] if max(before.ends_at(each), after.ends_at(each)) > new.starts_at]
    changes = {moment for each in others for moment in (each.starts_at, before.ends_at(each))} - {NEVER}
    for at in sorted({new.starts_at, *changes}):
        beside = [each for each in others if after.status(each, at) == Status.IN_FORCE]
        were = sum(before.status(each, at) == Status.IN_FORCE for each in others)
        if beside and len(beside) >= were and after.status(new, at) == Status.IN_FORCE:
            return beside[-1]
    return None
