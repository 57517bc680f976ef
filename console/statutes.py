"""Case law laid out for reading: each ruling with its standing at one moment, and how often it has been cited."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count

from rulings.law.book import Book, Status
from rulings.law.models import Citation, Ruling


@dataclass(frozen=True)
class Article:
    ruling: Ruling
    status: Status
    successor: Ruling | None = None
    """The ruling that has ended it, or is due to."""
    cited: dict[str, int] = field(default_factory=dict)
    """Calls, by effect."""
    is_cancelled: bool = False
    """It is ended before it begins, so it never takes effect."""
    also_supersedes: list[Ruling] = field(default_factory=list)
    """The rulings that it ends without naming them."""
    to_follow: Ruling | None = None
    """The scheduled ruling that still takes its place, or that of the ruling which it repeals."""

    @property
    def has_ended(self) -> bool:
        return self.status in (Status.SUPERSEDED, Status.REPEALED, Status.EXPIRED)


def articles(law: Book, rulings: Iterable[Ruling], at: datetime) -> list[Article]:
    """In one query, however many there are."""
    rulings = list(rulings)
    numbers = [ruling.number for ruling in rulings]
    citations = Citation.objects.filter(ruling__range=(min(numbers, default=0), max(numbers, default=0)), at__lte=at)
    cited: dict[int, dict[str, int]] = defaultdict(dict)
    for number, effect, calls in citations.values_list("ruling", "effect").order_by("-effect").annotate(Count("pk")):
        cited[number][effect] = calls
    law = law.known_at(at)
    to_follow = law.still_to_follow(at)
    return [
        Article(
            each,
            law.status(each, at),
            law.successor(each),
            cited[each.number],
            is_cancelled=not law.takes_effect(each),
            also_supersedes=law.also_ended_by(each),
            to_follow=to_follow.get(each.repeals or each.number),
        )
        for each in rulings
    ]


def matches(ruling: Ruling, search: str) -> bool:
    """A number finds that ruling too. Otherwise every word must be in its text, rule, loops or author."""
    wanted = search.casefold()
    if not wanted or wanted.removeprefix("ruling").strip(" #") == str(ruling.number):
        return True
    rule = ruling.enforced_rule.sentence() if ruling.enforced_rule else "advisory" if ruling.is_advisory else "repeal"
    said = " ".join([ruling.text, rule, ruling.author, *ruling.loops]).casefold()
    return all(word in said for word in wanted.split())
