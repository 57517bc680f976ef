"""A pending calibration is superseded as soon as what it rests on changes."""

from collections.abc import Container, Iterator
from typing import Any

from django.db import transaction
from django.utils import timezone

from loops.brain.reading import Brain
from loops.calibration import changes, control, joining, parameters
from loops.calibration.control import Move, Standing
from loops.calibration.evidence import kind_of, parts_of
from loops.calibration.models import Calibration
from loops.calibration.rule_kinds import Policy
from rulings.connections import take_turns
from rulings.feedback.models import Correction, Verdict
from rulings.law import book


def reason(calibration: Calibration, standing: Standing, policy: Policy, standing_verdicts: Container[str]) -> str:
    """Why it can no longer be applied, or nothing."""
    if ruling := policy.frozen_by(calibration.parameter):
        return f"{ruling} froze its weight."
    if standing.weight != calibration.old:
        return "Its weight has changed."
    if standing.bounds.clamp(calibration.new) != calibration.new:
        return "A ruling has put it out of bounds."
    if calibration.reverses:
        reach = standing.bounds.clamp(calibration.reverses.old)
    else:
        reach = control.step(standing, Move(calibration.old, calibration.new).direction)
    if reach != calibration.new:
        return "The bound at which it stopped has changed."
    if status := _revalued(calibration, policy):
        return f"The law on what {status} is worth has changed."
    if not all(key in standing_verdicts for key in calibration.evidence):
        return "A verdict that it cites has changed."
    return ""


def supersede_after_feedback(about: list[str], **kwargs: Any) -> None:
    if Calibration.objects.pending().exists():
        keys = {subject.partition(":")[2] for subject in about}
        _supersede_the_stale({*keys, *map(Brain().resolve, keys)})


def supersede_after_a_merge(instance: Correction, **kwargs: Any) -> None:
    if instance.field == "merged_into":
        supersede_after_feedback([instance.about])


def supersede_after_a_ruling(**kwargs: Any) -> None:
    _supersede_the_stale(set())


def catch_up() -> None:
    """Follow the rulings that have begun or ended by their dates, of which no signal tells."""
    law = book.current()
    overtaken = Calibration.objects.pending().filter(made_at__lt=law.in_force(timezone.now()).since)
    if not law.fault and overtaken.exists() and any(_stale(set())):  # Nearly always none, so look before the lock.
        _supersede_the_stale(set())


@transaction.atomic
def _supersede_the_stale(spoken_of: set[str]) -> None:
    take_turns("brain")
    for calibration, why in _stale(spoken_of):
        changes.supersede(calibration, why, timezone.now())


def _stale(spoken_of: set[str]) -> Iterator[tuple[Calibration, str]]:
    """Only the leads that were spoken of are read again, so that a note is saved at once however many are cited."""
    now, pending = timezone.now(), list(Calibration.objects.pending().defer("peer_evidence"))
    policy = Policy(now)
    lead_of = {key: parts_of(key)[0] for calibration in pending for key in calibration.evidence}
    standing_verdicts = {key for key, lead in lead_of.items() if lead not in spoken_of}
    if doubted := spoken_of & set(lead_of.values()):
        standing_verdicts.update(each.key for each in joining.joined(doubted, policy, now))
    standings = parameters.standings(policy, [calibration.parameter for calibration in pending])
    for calibration, standing in zip(pending, standings, strict=True):
        if why := reason(calibration, standing, policy, standing_verdicts):
            yield calibration, why


def _revalued(calibration: Calibration, policy: Policy) -> str | None:
    """A status whose worth has changed since the calibration was made, if that changes its figures."""
    if kind_of(calibration.parameter) == "fit":
        return None
    then = Policy(calibration.made_at).worth
    changed = sorted(status for status in {*then, *policy.worth} if then.get(status) != policy.worth.get(status))
    if not changed:
        return None
    cited = {parts_of(key)[1] for key in [*calibration.evidence, *calibration.peer_evidence]}
    fresh = Verdict.objects.filter(at__gt=calibration.made_at - control.FRESH_FOR, at__lte=calibration.made_at)
    for status in changed:
        given = set(fresh.filter(status=status).values_list("pk", flat=True))
        if given & cited if status in then else given:  # A status that had no worth was cited by nothing.
            return status
    return None
