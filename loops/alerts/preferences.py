"""The owner's say in alerts: when to be quiet, and who gets mail."""

from collections.abc import Iterable
from datetime import time

from django.db import transaction

from loops.alerts.models import Preferences
from rulings.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User


@transaction.atomic
def save(by: User, quiet_from: time | None, quiet_until: time | None, mailed: Iterable[User]) -> None:
    require(by, Role.OWNER, "change how alerts are sent")
    if (quiet_from is None) != (quiet_until is None):
        raise Refused("Quiet hours need a start and an end.", "Give both, or leave both empty.")
    if quiet_from and quiet_until and f"{quiet_from:%H:%M}" == f"{quiet_until:%H:%M}":
        raise Refused("These quiet hours end as they begin.", "Give two different times, such as 22:00 and 07:00.")
    hours = {"quiet_from": quiet_from, "quiet_until": quiet_until}
    saved, _ = Preferences.objects.update_or_create(pk=1, defaults=hours)
    # Whoever cannot be mailed today was not asked about, and keeps what was chosen for them.
    offered, wanted = set(Preferences.mailable()), set(mailed)
    saved.unmailed.remove(*wanted)
    saved.unmailed.add(*offered - wanted)
    names = ", ".join(user.username for user in saved.mailed()) or "nobody"
    log(by, f"set alerts to be mailed to {names}, and quiet {saved.quiet_hours or 'at no time'}")
