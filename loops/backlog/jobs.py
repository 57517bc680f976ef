"""The kinds of work whose failures are kept, and the order in which that work is tried again.

A job is known by its tools and not by its loop's name, so it holds for a loop that its owner has edited or copied.
"""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from django.db.models import QuerySet
from django.utils import timezone

from loops.backlog.models import Leftover
from loops.engine.models import Body
from rulings.extensions import Registry

T = TypeVar("T")

FIRST_WAIT, LONGEST_WAIT = timedelta(hours=1), timedelta(days=30)

JOBS: Registry["Job"] = Registry("job", named_by="name")
"""The kinds of work whose failures are kept and tried again."""


@dataclass(frozen=True)
class Job:
    """Work that one tool hands out and another finishes, in any loop that has a step for each."""

    name: str
    noun: str
    """With `verb`, it makes a sentence such as "3 items could not be read"."""
    verb: str
    outlook: str
    """A sentence on what becomes of the work that is left."""
    taken_by: str
    taken: Callable[[Body], Iterable[object]]
    """Gives the subjects that a call of the first tool handed out."""
    finished_by: str
    finished: Callable[[Body], Iterable[object]]
    """Gives the subjects that a call of the second tool finished."""
    fails_the_run: bool = True
    """False where failures are everyday, as with other people's websites. A notice is then enough."""

    @property
    def leftovers(self) -> QuerySet[Leftover]:
        return Leftover.objects.filter(job=self.name)

    def due(self) -> list[str]:
        """The subjects to try again, those that have waited longest first.

        Those of one run are shuffled, or one that ends its run at once would always come before the others.
        """
        rows = self.leftovers.filter(due_at__lte=timezone.now()).values_list("tried_at", "subject")
        return [subject for _, subject in sorted(rows, key=lambda row: (row[0], random.random()))]

    def in_turn(self, work: Iterable[T], subject: Callable[[T], str]) -> list[T]:
        """New work in its own order, then the leftovers that are due. Those that must still wait are left out."""
        left = set(self.leftovers.values_list("subject", flat=True))
        by_subject = {subject(each): each for each in work}
        new = [each for key, each in by_subject.items() if key not in left]
        return new + [by_subject[key] for key in self.due() if key in by_subject]


def wait_after(failures: int) -> timedelta:
    """How long a subject rests after this many failures of its own. It is never given up."""
    return min(FIRST_WAIT * 4 ** min(failures - 1, 10), LONGEST_WAIT) if failures else timedelta()
