"""What people do with calibrations."""

from django.db import transaction
from django.utils import timezone

from loops.calibration import changes, control, staleness
from loops.calibration.control import Move
from loops.calibration.joining import Survey
from loops.calibration.models import Calibration
from loops.calibration.sentences import movement, subject
from rulings.errors import Refused
from rulings.people.access import log, require_person
from rulings.people.models import Role, User
from rulings.text import is_row_id, storable

State = Calibration.State
LONGEST_REASON = 2000


def get(typed: str) -> Calibration:
    if is_row_id(typed) and (calibration := Calibration.objects.filter(pk=typed).first()):
        return calibration
    raise Refused(f"There is no calibration {typed!r}.", "`loopcourt calibrations list` shows them all.")


def apply(by: User, calibration: Calibration, saw: str) -> Calibration:
    require_person(by, Role.OPERATOR, "apply a calibration")
    with transaction.atomic():
        calibration, now = _take(calibration, saw), timezone.now()
        survey = Survey(now, calibration.made_at)  # Or on most Mondays a verdict of Sunday's would have aged out.
        [(standing, evidence)] = survey.parameters([calibration.parameter])
        move = control.walk_back(standing, evidence, now) if calibration.reverses else control.drive(standing, evidence)
        why = staleness.reason(calibration, standing, survey.policy, {each.key for each in survey.verdicts})
        if not why and move == Move(calibration.old, calibration.new):
            changes.put_into_effect(calibration, by.username, now)
            log(by, f"applied {calibration}: {movement(calibration)}", f"calibration:{calibration.pk}")
            return calibration
        changes.supersede(calibration, why or "The verdicts no longer support it.", now)
    raise _not_pending(calibration)  # After the commit, so that it stays superseded.


@transaction.atomic
def dismiss(by: User, calibration: Calibration, saw: str, why: str = "") -> Calibration:
    require_person(by, Role.OPERATOR, "dismiss a calibration")
    if len(why) > LONGEST_REASON:
        raise Refused(f"The reason is longer than {LONGEST_REASON:,} characters.", "Shorten it.")
    calibration = _take(calibration, saw)
    changes.close(calibration, State.DISMISSED, by.username, timezone.now(), storable(why.strip()))
    log(by, f"dismissed {calibration}: {movement(calibration)}", f"calibration:{calibration.pk}")
    return calibration


@transaction.atomic
def revert(by: User, change: Calibration) -> Calibration:
    """Put the weight back where it was before this change, and so undo any later change too. Gives the reversal."""
    require_person(by, Role.OPERATOR, "revert a calibration")
    changes.take_turn()
    change.refresh_from_db()
    if not Calibration.objects.in_effect().filter(pk=change.pk).exists():
        what = "a reversal" if change.reverses else change.state
        raise Refused(f"Calibration {change.pk} is {what}.", "Only a change that is applied or kept can be reverted.")
    survey = Survey(timezone.now())
    if ruling := survey.policy.frozen_by(change.parameter):
        raise Refused(f"{ruling} freezes {subject(change.parameter)}.", "The owner must repeal it first.")
    [(standing, evidence)] = survey.parameters([change.parameter])
    move = Move(standing.weight, standing.bounds.clamp(change.old))
    reversal = changes.draft(change.parameter, move, evidence, change, survey.now)
    changes.put_into_effect(reversal, by.username, survey.now)
    log(by, f"reverted {change}: {movement(reversal)}", f"calibration:{change.pk}")
    return reversal


def _take(calibration: Calibration, saw: str) -> Calibration:
    changes.take_turn()
    calibration = Calibration.objects.get(pk=calibration.pk)
    if calibration.state != State.PENDING:
        raise _not_pending(calibration)
    if saw != calibration.digest:
        raise Refused(f"That is not the digest of {calibration}.", "Look at it again.")
    return calibration


def _not_pending(calibration: Calibration) -> Refused:
    if calibration.state == State.SUPERSEDED:
        return Refused(
            f"Calibration {calibration.pk} is superseded. {calibration.why}", "Calibrate again to see what holds now."
        )
    return Refused(f"Calibration {calibration.pk} is already {calibration.state}.", "There is nothing to decide.")
