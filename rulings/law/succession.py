"""Which ruling ends which. It is worked out from the dates, so nothing stored ever changes."""

from collections.abc import Sequence
from datetime import datetime

from rulings.law.models import Ruling


def successors(rulings: Sequence[Ruling]) -> dict[int, Ruling]:
    """For the number of each ruling that another ends before its last day is over, that other ruling.

    A ruling acts once, as it takes effect, and never if it has been ended by then. To supersede a ruling that has
    not begun is to take its place, and so also to end what it would have ended.
    """
    ended_by: dict[int, Ruling] = {}
    begun: set[int] = set()
    for ruling in sorted(rulings, key=_order_of_effect):
        if ruling.number in ended_by:
            continue
        begun.add(ruling.number)
        number = ruling.replaces
        while number and 0 < number < ruling.number:
            old = rulings[number - 1]
            expired = old.ends_at and old.ends_at <= ruling.starts_at
            if not (expired or (old.repeals and number in begun)):
                ended_by.setdefault(number, ruling)
            number = old.replaces if ruling.supersedes and number not in begun else None
    return ended_by


def _order_of_effect(ruling: Ruling) -> tuple[datetime, bool, int]:
    """Of two that were scheduled for one moment the later goes first, so that it can still cancel the earlier."""
    at_once = ruling.starts_at == ruling.recorded_at
    return ruling.starts_at, at_once, ruling.number if at_once else -ruling.number


def line_of(rulings: Sequence[Ruling], ruling: Ruling) -> list[Ruling]:
    """The rulings joined to this one by superseding or repealing, itself among them, oldest first."""
    first = ruling
    while first.replaces and 0 < first.replaces < first.number:
        first = rulings[first.replaces - 1]
    line = {first.number: first}
    for later in rulings[first.number :]:
        if later.replaces in line:
            line[later.number] = later
    return list(line.values())
