"""Dismissing a notice by its key."""

from loops.backlog import notices as backlog_notices
from loops.delivery import notices as mail_notices
from loops.engine.definitions import store
from loops.evals import scores
from loops.schedules.skips import dismiss_skips
from loops.tools.messages import dismiss_message
from loops.watchers import findings
from rulings.errors import Refused
from rulings.people.access import require_person
from rulings.people.models import Role, User
from rulings.text import is_row_id


def dismiss_notice(by: User, key: str) -> None:
    """Other notices go when their cause does. These only tell of something past."""
    require_person(by, Role.OPERATOR, "dismiss a notice")
    match key.split(":"):
        case ["mail", *_]:
            mail_notices.dismiss(by, key)
        case ["backlog", job]:
            backlog_notices.dismiss(by, job)
        case ["message", pk] if is_row_id(pk):
            dismiss_message(by, int(pk))
        case ["slot", loop, _]:
            dismiss_skips(by, store.get("loop", loop))
        case ["score", loop]:
            scores.dismiss(by, store.get("loop", loop))
        case ["finding", *parts]:
            findings.dismiss(by, ":".join(parts))
        case _:
            raise Refused("That notice cannot be dismissed.", "Open it, and deal with its cause.")
