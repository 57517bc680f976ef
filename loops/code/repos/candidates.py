"""Finding a candidate by its name, cancelling it, and knowing whether anyone read it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from loops.code.repos.git import Mirror
from loops.code.repos.models import Candidate, Finding, Item
from loops.code.repos.spec import RepoSpec
from loops.engine import pauses, transitions
from loops.engine.models import Pause
from loops.engine.pauses import CODE_CHANGES
from loops.tools import Call, ToolError
from rulings.base.extensions import Registry
from rulings.base.text import is_row_id
from rulings.people.models import User

MERGE = pauses.MERGE


def find(name: object) -> Candidate | None:
    """By its whole name, so that a name cannot come to mean another change."""
    pk = str(name).partition(":")[0]
    found = Candidate.objects.select_related("item").filter(pk=pk).first() if is_row_id(pk) else None
    return found if found and found.name == name else None


def get(name: str) -> Candidate:
    if candidate := find(name):
        return candidate
    raise ToolError(f"There is no candidate {name!r}. Give the `candidate` of a working_copy step.")


def still_open(name: str) -> Candidate:
    if (candidate := get(name)).state != Candidate.State.OPEN:
        raise ToolError(f"The {candidate} is {candidate.state}. {candidate.why}".strip())
    return candidate


def confirm_unchanged(candidate: Candidate, mirror: Mirror) -> None:
    mirror.need(candidate.branch, candidate.base)
    if mirror.tree_of(candidate.base, bytes(candidate.patch)) != candidate.tree:
        raise ToolError(f"The {candidate} has changed since it was frozen, so its checks and approvals are void.")


def standing(candidate: Candidate) -> QuerySet[Finding]:
    return Finding.objects.filter(review__candidate=candidate, stands=True)


def unanswered(candidate: Candidate) -> QuerySet[Finding]:
    """Findings that stood against the same files. Handing those in again must not just draw a kinder review."""
    same = Candidate.objects.filter(item=candidate.item_id, tree=candidate.tree)
    return Finding.objects.filter(review__candidate__in=same, stands=True)


def asked_about(pause: Pause) -> Candidate | None:
    return find(pause.args.get("candidate")) if pause.tool in CODE_CHANGES else None


def open_approvals(candidate: Candidate) -> list[Pause]:
    asking = Pause.objects.open().filter(tool__in=CODE_CHANGES, kind=Pause.Kind.APPROVAL)
    return [pause for pause in asking if pause.args.get("candidate") == candidate.name]


@transaction.atomic
def cancel(item: Item, why: str) -> None:
    """Its open candidate, if it has one. A run that waits for that one's approval is woken, to find it gone."""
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


# MERGED forges: What landing a change needs of the service that hosts a repository. A repository may have none.


class Pull(NamedTuple):
    number: int
    link: str


class Forge(Protocol):
    """Each method raises `ToolError` when the service refuses."""

    def is_open(self, item: Item) -> bool:
        """Asked of the service itself, just now."""

    def open_pull(self, head: str, base: str, title: str, body: str) -> Pull:
        """From the branch `head`, which is already pushed, into `base`. If one is open, give that one."""

    def merge_pull(self, number: int, head: str) -> str:
        """Only if its head is this very commit. Gives the commit that landed, also if it was merged before.

        Raises `TryLater` while checks that the service requires have yet to end.
        """

    def close_pull(self, number: int, why: str) -> None: ...

    def comment(self, item: Item, text: str) -> None: ...


FORGES: Registry[Callable[[RepoSpec, Call], Forge | None]] = Registry("forge")
"""The functions that each give the `Forge` of a repository that is on their service."""


def of(repo: RepoSpec, call: Call) -> Forge | None:
    return next(filter(None, (find(repo, call) for find in FORGES.values())), None)
