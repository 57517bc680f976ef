"""Deciding many pauses at once. Each is named with the digest that the person saw, and is decided by itself."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from loops.engine import pauses
from loops.engine.models import Pause
from rulings.errors import Refused
from rulings.law.models import Citation
from rulings.law.rules import Effect
from rulings.people.access import require_person
from rulings.people.models import Role, User

MOST_PAUSES = 100
CODE_CHANGES = pauses.MERGE, "publish_candidate", "github_open_pull"
"""The tools whose approval sends a code change to its repository."""


@dataclass
class Tally:
    """What an action on many did, by id."""

    done: list[int] = field(default_factory=list)
    left: dict[int, str] = field(default_factory=dict)
    """With the reason for each."""


def reviewed_alone(waiting: Collection[Pause]) -> dict[int, str]:
    """Those that are never approved among others, and why."""
    cited = Citation.objects.filter(run__in={pause.run_id for pause in waiting}, effect=Effect.PAUSED)
    rulings = {(run, path): number for run, path, number in cited.values_list("run", "path", "ruling")}

    def why(pause: Pause) -> str:
        if pause.kind == Pause.Kind.QUESTION:
            return "It is a question."
        if pause.kind == Pause.Kind.UNCERTAIN:
            return "It may already have happened."
        if pause.tool in CODE_CHANGES:
            return "It is a code change."
        number = rulings.get((pause.run_id, pause.entry.path))
        return f"Ruling {number} asks for this approval." if number else ""

    return {pause.pk: reason for pause in waiting if (reason := why(pause))}


def approve(by: User, seen: Mapping[int, str]) -> Tally:
    def one(pause: Pause) -> None:
        if why := reviewed_alone([pause]).get(pause.pk):
            raise Refused(f"Pause {pause.pk} must be decided by itself.", why)
        pauses.approve(by, pause, seen[pause.pk])

    return _each(by, seen, one)


def deny(by: User, seen: Mapping[int, str], why: str = "") -> Tally:
    def one(pause: Pause) -> None:
        if pause.kind == Pause.Kind.UNCERTAIN:  # Denying it would state as a fact that it did not happen.
            raise Refused(f"Pause {pause.pk} must be decided by itself.", "It may already have happened.")
        pauses.deny(by, pause, why, seen[pause.pk])

    return _each(by, seen, one)


def _each(by: User, ids: Collection[int], decide: Callable[[Pause], None]) -> Tally:
    require_person(by, Role.OPERATOR, "decide on a pause")
    if not 0 < len(ids) <= MOST_PAUSES:
        raise Refused("Nothing was decided.", f"Choose at least one call, and at most {MOST_PAUSES}.")
    tally = Tally()
    for pk in sorted(ids):
        try:
            decide(pauses.get(pk))
            tally.done.append(pk)
        except Refused as refusal:
            tally.left[pk] = str(refusal)
    return tally
