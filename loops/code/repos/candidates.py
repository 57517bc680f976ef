"""Finding a candidate by its name, cancelling it, and noting who first read it."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from loops.code.repos.git import Mirror
from loops.code.repos.models import Candidate, Item
from loops.engine import transitions
from loops.engine.models import Pause
from loops.engine.pauses import CODE_CHANGES
from loops.tools import ToolError
from rulings.base.text import is_row_id
from rulings.people.models import User


def find(name: object) -> Candidate | None:
    """Return the candidate with this whole name. The id alone is not enough, since approvals are of the name."""
    pk = str(name).partition(":")[0]
    found = Candidate.objects.select_related("item").filter(pk=pk).first() if is_row_id(pk) else None
    return found if found and found.name == name else None


def get(name: str) -> Candidate:
    if candidate := find(name):
        return candidate
    raise ToolError(f"There is no candidate {name!r}. Give the `candidate` of a working_copy step.")


def get_open(name: str) -> Candidate:
    if (candidate := get(name)).state != Candidate.State.OPEN:
        raise ToolError(f"The {candidate} is {candidate.state}. {candidate.why}".strip())
    return candidate


def confirm_unchanged(candidate: Candidate, mirror: Mirror) -> None:
    """Raise unless the stored patch still makes the tree that was checked and approved."""
    mirror.ensure(candidate.branch, candidate.base)
    if mirror.tree_of(candidate.base, bytes(candidate.patch)) != candidate.tree:
        raise ToolError(f"The {candidate} has changed since it was frozen, so its checks and approvals are void.")


def of_pause(pause: Pause) -> Candidate | None:
    """Return the candidate that a pause asks about, if it asks about one."""
    return find(pause.args.get("candidate")) if pause.tool in CODE_CHANGES else None


def open_approvals(candidate: Candidate) -> list[Pause]:
    asking = Pause.objects.open().filter(tool__in=CODE_CHANGES, kind=Pause.Kind.APPROVAL)
    return [pause for pause in asking if pause.args.get("candidate") == candidate.name]


@transaction.atomic
def cancel(item: Item, why: str) -> None:
    """Cancel the item's open candidate. A run that waits for its approval is woken, and finds it gone."""
    for candidate in item.candidates.filter(state=Candidate.State.OPEN).defer("patch", "checks"):
        now = timezone.now()
        for pause in open_approvals(candidate):
            run = transitions.lock(pause.run.family)[-1]
            Pause.objects.open().filter(pk=pause.pk).update(outcome=Pause.Outcome.WITHDRAWN, decided_at=now)
            transitions.nudge(run)
        ours = Candidate.objects.filter(pk=candidate.pk, state=Candidate.State.OPEN)
        ours.update(state=Candidate.State.CANCELLED, why=why, closed_at=now)


def note_read(by: User, candidate: Candidate) -> None:
    unread = Candidate.objects.filter(pk=candidate.pk, first_read_at=None)
    unread.update(first_read_at=timezone.now(), first_read_by=by.username)


def cancel_if_closed(instance: Item, **kwargs: Any) -> None:
    if instance.closed_at:
        cancel(instance, "Its item was closed.")
