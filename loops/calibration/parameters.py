"""Which weights there are, and where each stands."""

from collections import defaultdict
from collections.abc import Iterable

from django.utils import timezone

from loops.brain import market
from loops.calibration.control import Dismissal, Move, Standing
from loops.calibration.evidence import kind_of
from loops.calibration.models import Calibration, Parameter
from loops.calibration.rule_kinds import KINDS, Policy
from loops.engine.definitions import store
from loops.hunting.spec import VenueSpec


def names() -> list[str]:
    """Those of the venues and the market as they are now, and any other that has moved."""
    ours = market.current()
    found = {
        *(f"venue:{venue.channel}" for venue in store.all_of(VenueSpec)),
        *(f"family:{family.name}" for family in ours.families),
        *(f"phrase:{phrase.casefold()}" for family in ours.families for phrase in family.phrases),
        *(f"fit:{criterion.name}" for criterion in ours.fit),
        *Parameter.objects.values_list("name", flat=True),
    }
    return sorted(found, key=lambda name: (KINDS.index(kind_of(name)), name))


def weights() -> dict[str, float]:
    """Of those that have moved. Bounds hold from the day that they are ruled, and what was learned outlasts them."""
    learned = dict(Parameter.objects.values_list("name", "value"))
    if not learned:
        return {}
    policy = Policy(timezone.now())
    return {name: policy.weight(name, value) for name, value in learned.items()}


def standings(policy: Policy, of: Iterable[str] | None = None) -> list[Standing]:
    moved = Parameter.objects.in_bulk()
    on_probation = Calibration.objects.on_probation().values_list("parameter", "old", "new")
    probation = {name: Move(old, new) for name, old, new in on_probation}
    dismissals = defaultdict(list)
    dismissed = Calibration.objects.filter(state=Calibration.State.DISMISSED)
    for name, at, old, new, keys in dismissed.values_list("parameter", "closed_at", "old", "new", "evidence"):
        if name not in moved or (at and at > moved[name].changed_at):
            dismissals[name].append(Dismissal(Move(old, new).direction, frozenset(keys)))
    return [
        Standing(
            name,
            weight=policy.weight(name, moved[name].value if name in moved else 1.0),
            bounds=policy.bounds(name),
            frozen=policy.frozen_by(name) is not None,
            changed_at=moved[name].changed_at if name in moved else None,
            probation=probation.get(name),
            dismissals=dismissals[name],
        )
        for name in (names() if of is None else of)
    ]
