"""Applying, dismissing and reverting calibrations, and superseding a pending one when what it rests on changes."""

from collections.abc import Container, Iterator
from typing import Any

from django.db import transaction
from django.db.models import Count, Min
from django.utils import timezone

from loops.sales.brain.reading import Brain
from loops.sales.calibration import control, cycle, parameters
from loops.sales.calibration.control import Move, WeightState, kind_of, parameter_in_words, split_verdict_key
from loops.sales.calibration.cycle import VerdictSnapshot
from loops.sales.calibration.models import Calibration
from loops.sales.calibration.parameters import Policy
from rulings import notices
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.base.text import is_row_id, storable
from rulings.feedback.models import Correction, Verdict
from rulings.law import book
from rulings.notices import Notice, Severity
from rulings.people.access import log, require_person
from rulings.people.models import Role, User

LONGEST_REASON = 2000


def get(typed: str) -> Calibration:
    if is_row_id(typed) and (calibration := Calibration.objects.filter(pk=typed).first()):
        return calibration
    raise Refused(f"There is no calibration {typed!r}.", "`loopcourt calibrations list` shows them all.")


def apply(by: User, calibration: Calibration, seen_digest: str) -> Calibration:
    """Move the weight if the verdicts and the law still call for this very move, and otherwise supersede it."""
    require_person(by, Role.OPERATOR, "apply a calibration")
    with transaction.atomic():
        calibration, now = _lock_pending(calibration, seen_digest), timezone.now()
        # Count back from when it was made, or on most Mondays one of Sunday's verdicts would have aged out.
        snapshot = VerdictSnapshot(now, calibration.made_at)
        [(state, evidence)] = snapshot.parameters([calibration.parameter])
        move = control.walk_back(state, evidence, now) if calibration.reverses else control.drive(state, evidence)
        why = _why_stale(calibration, state, snapshot.policy, {each.key for each in snapshot.verdicts})
        if not why and move == Move(calibration.old, calibration.new):
            cycle.put_into_effect(calibration, by.username, now)
            log(by, f"applied {calibration}: {calibration.movement}", f"calibration:{calibration.pk}")
            return calibration
        cycle.supersede(calibration, why or "The verdicts no longer support it.", now)
    raise _not_pending(calibration)  # After the commit, so that it stays superseded.


@transaction.atomic
def dismiss(by: User, calibration: Calibration, seen_digest: str, why: str = "") -> Calibration:
    require_person(by, Role.OPERATOR, "dismiss a calibration")
    if len(why) > LONGEST_REASON:
        raise Refused(f"The reason is longer than {LONGEST_REASON:,} characters.", "Shorten it.")
    calibration = _lock_pending(calibration, seen_digest)
    cycle.close(calibration, Calibration.State.DISMISSED, by.username, timezone.now(), storable(why.strip()))
    log(by, f"dismissed {calibration}: {calibration.movement}", f"calibration:{calibration.pk}")
    return calibration


@transaction.atomic
def revert(by: User, change: Calibration) -> Calibration:
    """Put the weight back where it was before this change, which undoes any later one too. Return the reversal."""
    require_person(by, Role.OPERATOR, "revert a calibration")
    cycle.lock_weights()
    change.refresh_from_db()
    if not Calibration.objects.in_effect().filter(pk=change.pk).exists():
        what = "a reversal" if change.reverses else change.state
        raise Refused(f"Calibration {change.pk} is {what}.", "Only a change that is applied or kept can be reverted.")
    snapshot = VerdictSnapshot(timezone.now())
    if ruling := snapshot.policy.frozen_by(change.parameter):
        raise Refused(f"{ruling} freezes {parameter_in_words(change.parameter)}.", "The owner must repeal it first.")
    [(state, evidence)] = snapshot.parameters([change.parameter])
    move = Move(state.weight, state.bounds.clamp(change.old))
    reversal = cycle.draft(change.parameter, move, evidence, change, snapshot.now)
    cycle.put_into_effect(reversal, by.username, snapshot.now)
    log(by, f"reverted {change}: {reversal.movement}", f"calibration:{change.pk}")
    return reversal


def _lock_pending(calibration: Calibration, seen_digest: str) -> Calibration:
    cycle.lock_weights()
    calibration = Calibration.objects.get(pk=calibration.pk)
    if calibration.state != Calibration.State.PENDING:
        raise _not_pending(calibration)
    if seen_digest != calibration.digest:
        raise Refused(f"That is not the digest of {calibration}.", "Look at it again.")
    return calibration


def _not_pending(calibration: Calibration) -> Refused:
    if calibration.state == Calibration.State.SUPERSEDED:
        return Refused(
            f"Calibration {calibration.pk} is superseded. {calibration.why}", "Calibrate again to see what holds now."
        )
    return Refused(f"Calibration {calibration.pk} is already {calibration.state}.", "There is nothing to decide.")


@notices.only_if(lambda now: Calibration.objects.pending())
def pending_notices() -> Iterator[Notice]:
    found = Calibration.objects.pending().aggregate(number=Count("*"), since=Min("made_at"))
    if number := found["number"]:
        sentence, since = f"{count(number, 'calibration')} to review", found["since"]
        yield Notice("calibration:pending", Severity.ATTENTION, sentence, "/calibrations/", since, count=number)


def supersede_after_feedback(about: list[str], **kwargs: Any) -> None:
    if Calibration.objects.pending().exists():
        keys = {subject.partition(":")[2] for subject in about}
        _supersede_the_stale({*keys, *map(Brain().resolve, keys)})


def supersede_after_a_merge(instance: Correction, **kwargs: Any) -> None:
    if instance.field == "merged_into":
        supersede_after_feedback([instance.about])


def supersede_after_a_ruling(**kwargs: Any) -> None:
    _supersede_the_stale(set())


def supersede_by_date() -> None:
    """Supersede what rulings have overtaken by beginning or ending on their dates, of which no signal tells."""
    law = book.current()
    overtaken = Calibration.objects.pending().filter(made_at__lt=law.in_force(timezone.now()).since)
    if not law.fault and overtaken.exists() and any(_stale(set())):  # Nearly always none, so look before the lock.
        _supersede_the_stale(set())


@transaction.atomic
def _supersede_the_stale(spoken_of: set[str]) -> None:
    advisory_lock("brain")
    for calibration, why in _stale(spoken_of):
        cycle.supersede(calibration, why, timezone.now())


def _stale(spoken_of: set[str]) -> Iterator[tuple[Calibration, str]]:
    """Yield each pending calibration that is stale, with the reason.

    Only the leads in `spoken_of` are read again, so that a note is saved at once however many verdicts are cited.
    """
    now, pending = timezone.now(), list(Calibration.objects.pending().defer("peer_evidence"))
    policy = Policy(now)
    lead_of = {key: split_verdict_key(key)[0] for calibration in pending for key in calibration.evidence}
    valid_verdicts = {key for key, lead in lead_of.items() if lead not in spoken_of}
    if doubted := spoken_of & set(lead_of.values()):
        valid_verdicts.update(each.key for each in cycle.join_verdicts(doubted, policy, now))
    states = parameters.weight_states(policy, [calibration.parameter for calibration in pending])
    for calibration, state in zip(pending, states, strict=True):
        if why := _why_stale(calibration, state, policy, valid_verdicts):
            yield calibration, why


def _why_stale(calibration: Calibration, state: WeightState, policy: Policy, valid_verdicts: Container[str]) -> str:
    """Return why the calibration can no longer be applied, or an empty string if it can."""
    if ruling := policy.frozen_by(calibration.parameter):
        return f"{ruling} froze its weight."
    if state.weight != calibration.old:
        return "Its weight has changed."
    if state.bounds.clamp(calibration.new) != calibration.new:
        return "A ruling has put it out of bounds."
    if calibration.reverses:
        reach = state.bounds.clamp(calibration.reverses.old)
    else:
        reach = control.next_weight(state, Move(calibration.old, calibration.new).direction)
    if reach != calibration.new:
        return "The bound at which it stopped has changed."
    if status := _revalued(calibration, policy):
        return f"The law on what {status} is worth has changed."
    if not all(key in valid_verdicts for key in calibration.evidence):
        return "A verdict that it cites has changed."
    return ""


def _revalued(calibration: Calibration, policy: Policy) -> str | None:
    """Return a status whose worth has changed since the calibration was made, if that changes its figures."""
    if kind_of(calibration.parameter) == "fit":
        return None
    then = Policy(calibration.made_at).worth
    changed = sorted(status for status in {*then, *policy.worth} if then.get(status) != policy.worth.get(status))
    if not changed:
        return None
    cited = {split_verdict_key(key)[1] for key in [*calibration.evidence, *calibration.peer_evidence]}
    fresh = Verdict.objects.filter(at__gt=calibration.made_at - control.FRESH_FOR, at__lte=calibration.made_at)
    for status in changed:
        given = set(fresh.filter(status=status).values_list("pk", flat=True))
        if given & cited if status in then else given:  # A status that had no worth was cited by nothing.
            return status
    return None
