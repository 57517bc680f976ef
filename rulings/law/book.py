"""The case law as it stands: read, verified, and sorted by date."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property
from itertools import takewhile
from time import monotonic

from django.db import DatabaseError, connection, models
from django.dispatch import Signal
from django.utils import timezone

from rulings.base.errors import Refused
from rulings.law import chain, guards
from rulings.law.chain import ChainEntry, Fault
from rulings.law.judging import InForce
from rulings.law.models import Head, Ruling
from rulings.notices import AlertStage, Notice, Severity
from rulings.workspace.models import zone

READ_AGAIN_AFTER = 1.0  # Seconds. A new ruling is seen at once; this is how soon tampering with an old one is.
NEVER = datetime.max.replace(tzinfo=UTC)

law_changed = Signal()
"""The signal that is sent once a new ruling, or a restore, has been committed."""


class RulingStatus(models.TextChoices):
    IN_FORCE = "in_force"
    UPCOMING = "upcoming"
    SUPERSEDED = "superseded"
    REPEALED = "repealed"
    EXPIRED = "expired"
    REPEAL = "repeal"  # It ends another ruling, and says nothing itself.


class Book:
    """The rulings before the first fault, so that nothing that fails verification is ever acted on."""

    def __init__(self, rulings: Sequence[Ruling], fault: Fault | None = None) -> None:
        self.rulings, self.fault = rulings, fault
        self._in_force = InForce([], NEVER, NEVER, self.ends_at)

    def get(self, number: int) -> Ruling | None:
        return self.rulings[number - 1] if 1 <= number <= len(self.rulings) else None

    def known_at(self, at: datetime) -> "Book":
        """Return the book as it was then. What it had scheduled may have been cancelled since."""
        if not self.rulings or self.rulings[-1].recorded_at <= at:
            return self
        return Book(list(takewhile(lambda ruling: ruling.recorded_at <= at, self.rulings)), self.fault)

    @cached_property
    def _successors(self) -> dict[int, Ruling]:
        return _find_successors(self.rulings)

    def successor(self, ruling: Ruling) -> Ruling | None:
        """Return the ruling that has ended this one before its last day was over, or is due to."""
        return self._successors.get(ruling.number)

    def takes_effect(self, ruling: Ruling) -> bool:
        """Return whether the ruling ever binds, which it does not if it is ended before it begins."""
        return ruling.starts_at < self.ends_at(ruling)

    def predecessors(self, ruling: Ruling) -> Iterator[Ruling]:
        """Yield the ruling that this one names and, while that never takes effect, the one that it names in turn."""
        number = ruling.replaces
        while old := self.get(number or 0):
            yield old
            number = old.replaces if ruling.supersedes and not self.takes_effect(old) else None

    def also_ended_by(self, ruling: Ruling) -> list[Ruling]:
        """Return the rulings that this one ends without naming them, by replacing one that had not begun."""
        ended = (old for old in self.predecessors(ruling) if self.successor(old) is ruling)
        return [old for old in ended if old.number != ruling.replaces]

    def still_to_follow(self, at: datetime) -> dict[int, Ruling]:
        """Return, by the number of each ruling that something else ends first, the one still due to replace it."""
        due = (each for each in self.rulings if each.supersedes and each.starts_at > at and self.takes_effect(each))
        return {old.number: new for new in due for old in self.predecessors(new) if self.successor(old) is not new}

    def ends_at(self, ruling: Ruling) -> datetime:
        later = self.successor(ruling)
        return later.starts_at if later else ruling.ends_at or NEVER

    def status(self, ruling: Ruling, at: datetime) -> RulingStatus:
        if (later := self.successor(ruling)) and later.starts_at <= at:
            return RulingStatus.REPEALED if later.repeals else RulingStatus.SUPERSEDED
        if at < ruling.starts_at:
            return RulingStatus.UPCOMING
        if ruling.repeals:
            return RulingStatus.REPEAL
        return RulingStatus.EXPIRED if at >= (ruling.ends_at or NEVER) else RulingStatus.IN_FORCE

    def has_ended(self, ruling: Ruling, at: datetime) -> bool:
        """Return whether the ruling is neither in force nor upcoming, so that there is nothing in it to replace."""
        return self.status(ruling, at) not in (RulingStatus.IN_FORCE, RulingStatus.UPCOMING)

    def as_of(self, at: datetime) -> list[tuple[Ruling, RulingStatus]]:
        """Return each ruling that had been recorded by then, with its status then."""
        return [(ruling, self.status(ruling, at)) for ruling in self.rulings if ruling.recorded_at <= at]

    def in_force(self, at: datetime) -> InForce:
        """Return the rulings that bind at that moment. The answer is reused until a ruling starts or ends."""
        law = self._in_force
        if not law.since <= at < law.until:
            changes = [moment for ruling in self.rulings for moment in (ruling.starts_at, ruling.ends_at) if moment]
            law = self._in_force = InForce(
                [ruling for ruling in self.rulings if self.status(ruling, at) == RulingStatus.IN_FORCE],
                since=max((moment for moment in changes if moment <= at), default=datetime.min.replace(tzinfo=UTC)),
                until=min((moment for moment in changes if moment > at), default=NEVER),
                ends_at=self.ends_at,
            )
        return law


def _find_successors(rulings: Sequence[Ruling]) -> dict[int, Ruling]:
    """Return, for the number of each ruling that another ends before its last day is over, that other ruling.

    This is worked out from the dates, so that nothing stored ever changes. A ruling acts once, as it takes effect, and
    never if it has been ended by then. To supersede a ruling that has not begun is to take its place, and so also to
    end what it would have ended.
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
    """Sort by start. Of two that were scheduled for one moment the later goes first, so it can cancel the earlier."""
    at_once = ruling.starts_at == ruling.recorded_at
    return ruling.starts_at, at_once, ruling.number if at_once else -ruling.number


def line_of(rulings: Sequence[Ruling], ruling: Ruling) -> list[Ruling]:
    """Return the rulings joined to this one by superseding or repealing, itself among them, oldest first."""
    first = ruling
    while first.replaces and 0 < first.replaces < first.number:
        first = rulings[first.replaces - 1]
    line = {first.number: first}
    for later in rulings[first.number :]:
        if later.replaces in line:
            line[later.number] = later
    return list(line.values())


@dataclass
class Snapshot:
    """The tables exactly as they were found, whole or not."""

    rows: list[tuple] | None
    """The rulings, unparsed since most snapshots are only compared with the last. None if the table is gone."""
    head: ChainEntry | None
    read_at: float = 0

    @cached_property
    def values(self) -> list[tuple]:
        return [chain.values_of(row) for row in self.rows or []]

    def entries(self) -> list[ChainEntry]:
        return [chain.entry_of(values) for values in self.values]

    @cached_property
    def book(self) -> Book:
        if self.rows is None:
            return Book([], Fault(1, "The table of rulings is missing."))
        fault = chain.first_fault(self.entries(), self.head)
        intact = self.values[: fault.number - 1 if fault else None]
        return Book([Ruling(**dict(zip(chain.FIELDS, values, strict=True))) for values in intact], fault)


_latest: Snapshot | None = None


def snapshot() -> Snapshot:
    """Read every ruling. If they are exactly the ones that were read last time, reuse their verification."""
    global _latest
    tables = guards.existing_tables()  # A failed query would cost PostgreSQL its transaction.
    read_head = _read_head if Head._meta.db_table in tables else lambda: None
    head = read_head()
    while True:
        rows = list(Ruling.objects.values_list(*chain.COLUMNS)) if Ruling._meta.db_table in tables else None
        head, before = read_head(), head
        if head == before:  # Otherwise a ruling was recorded between the two queries, which is no fault.
            break
    found = _latest
    if found is None or (found.rows, found.head) != (rows, head):
        found = _latest = Snapshot(rows, head)
    found.read_at = monotonic()
    return found


def read() -> Book:
    """Return the book, from a fresh reading of every ruling."""
    return snapshot().book


def read_verified() -> Book:
    """Return the book for an owner to add to, or refuse if it fails verification."""
    if (law := read()).fault:
        raise Refused(f"Case law fails verification. {law.fault}", "Mend it first: `loopcourt rulings restore`.")
    return law


def current() -> Book:
    """Return the book cheaply enough for every call: it is read afresh only if its head moved or a second passed."""
    if (found := _recent()) and found.head:
        with suppress(DatabaseError):  # If the table has just been dropped, a full reading says so.
            if found.head == _read_head():
                return found.book
    return read()


def last_read() -> tuple[Book, str]:
    """Return the book and the hash at its head, for a caller that itself checks the head as it writes."""
    found = _recent() or snapshot()
    return found.book, found.head["hash"] if found.head else ""


def end_of(day: date) -> datetime:
    """Return the moment that "as of" a date means, which is the date's last in the console's zone."""
    return datetime.combine(day, time.max, zone())


def _recent() -> Snapshot | None:
    found = _latest
    return found if found and monotonic() - found.read_at < READ_AGAIN_AFTER else None


def _read_head() -> ChainEntry | None:
    with connection.cursor() as cursor:  # Building this query in the ORM would take longer than the whole check.
        cursor.execute(f"SELECT number, hash FROM {Head._meta.db_table}")
        row = cursor.fetchone()
    return row and {"number": chain.plain(row[0]), "hash": chain.plain(row[1])}


def law_fails_verification() -> Iterator[Notice]:
    if fault := current().fault:
        sentence = f"Case law fails verification, so no call can start. {fault}"
        fix = "An owner must restore it."
        yield Notice("law:unverified", Severity.S3, sentence, "/rulings/", timezone.now(), fix, alert=AlertStage())
