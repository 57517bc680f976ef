"""The Sunday review: what still waits for one person, in order, and how far through it they are."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.urls import reverse

from console.navigation import notices_of
from console.requests import Request
from console.sections import REVIEWED_BY
from loops.brain.models import Ranking
from loops.calibration.models import Calibration
from loops.calibration.sentences import action
from loops.reader import notes, waiting
from rulings.notices import Notice
from rulings.people.models import Role

OPENED = "sunday_review"
"""In the session while a review is under way: the keys of the things opened so far, the latest last."""


@dataclass(frozen=True)
class Thing:
    key: str
    title: str
    link: str


@dataclass(frozen=True)
class Stage:
    one: str
    many: str
    role: Role
    things: list[Thing]

    def __str__(self) -> str:
        return f"{len(self.things):,} {self.one if len(self.things) == 1 else self.many}"

    @property
    def who(self) -> str:
        return "a teammate" if self.role == Role.TEAMMATE else f"an {self.role}"


class Review:
    def __init__(self, request: Request) -> None:
        self.request = request
        found = notices_of(request)
        # Answers come first, since a new verdict can overturn a calibration.
        stages = [
            Stage("question about a lead", "questions about leads", REVIEWED_BY["note"], list(_questions())),
            Stage("venue in trouble", "venues in trouble", REVIEWED_BY["venue"], _about("venue", found)),
            Stage("change of a weight", "changes of weights", REVIEWED_BY["calibration"], list(_calibrations())),
            Stage("proposal", "proposals", REVIEWED_BY["proposal"], _about("proposal", found)),
        ]
        self.stages = [stage for stage in stages if stage.things and request.user.has_role(stage.role)]
        self.for_others = [stage for stage in stages if stage.things and not request.user.has_role(stage.role)]
        self.left = [thing for stage in self.stages for thing in stage.things]
        self.opened: list[str] = request.session.get(OPENED, [])

    @property
    def current(self) -> Thing | None:
        """The thing last opened, until it is decided."""
        return next((thing for thing in self.left if thing.key in self.opened[-1:]), None)

    @property
    def next(self) -> Thing | None:
        """What was skipped does not come round again, so that a review always ends."""
        return next((thing for thing in self.left if thing.key not in self.opened), None)

    def open(self, key: str) -> Thing | None:
        """That thing, or the next if it no longer waits."""
        if thing := next((thing for thing in self.left if thing.key == key), self.next):
            self.request.session[OPENED] = [*(each for each in self.opened if each != thing.key), thing.key]
        return thing


def under_way(request: Request) -> Review | None:
    return Review(request) if OPENED in request.session else None


def leave(request: Request) -> None:
    request.session.pop(OPENED, None)


def _about(topic: str, found: list[Notice]) -> list[Thing]:
    return [Thing(each.key, each.sentence, each.link) for each in found if each.topic == topic]


def _questions() -> Iterator[Thing]:
    kinds = {
        "Are we still talking with {}?": waiting.conversations(),
        "What did the note on {} mean?": waiting.unanswered(),
    }
    asked = {
        notes.lead_key(about): question
        for question, rows in kinds.items()
        for about in rows.values_list("about", flat=True)
    }
    leads = Ranking.objects.only("name").in_bulk(asked)
    for key, question in asked.items():
        name = leads[key].name if key in leads else key
        yield Thing(f"lead:{key}", question.format(name), f"{reverse('lead', args=[key])}#notes")


def _calibrations() -> Iterator[Thing]:
    for each in Calibration.objects.pending().defer("evidence", "peer_evidence"):
        yield Thing(f"calibration:{each.pk}", f"{action(each)}?", each.get_absolute_url())
