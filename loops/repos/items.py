"""One run at a time works on an item, and three attempts are all that it gets before a person must look."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from loops.engine.models import Run
from loops.repos.models import Item
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.people.access import log, require_person
from rulings.people.models import Role, User

MOST_ATTEMPTS = 3


class OutOfAttempts(Refused):
    pass


def get(repo: str, key: str) -> Item:
    if f"{repo}{key}".isprintable() and (item := Item.objects.filter(repo=repo, key=key).first()):
        return item
    raise Refused(f"The repository {repo!r} has no item {key!r}.", "Its page lists them.")


@transaction.atomic
def hold(item: Item, run: Run) -> None:
    """Until the run ends."""
    take_turns("repository items")
    item.refresh_from_db()
    if item.closed_at:
        raise Refused(f"{item} has been closed, so there is nothing to do.")
    if item.held_by_id and item.held_by_id not in run.family:
        raise Refused(f"Run {item.held_by_id} is working on {item}.", "Wait for it, or stop it.")
    if not item.held_by_id:
        item.held_by_id = run.pk
        item.save(update_fields=["held_by"])


def count_attempt(item: Item) -> None:
    """Of an item that is held."""
    if item.attempts >= MOST_ATTEMPTS:
        raise OutOfAttempts(f"{item} has had its {MOST_ATTEMPTS} attempts.", "A person can allow more, on its page.")
    item.attempts += 1
    item.save(update_fields=["attempts"])


def escalate(item: Item, why: str) -> None:
    Item.objects.filter(pk=item.pk, escalated_at=None).update(escalated_at=timezone.now(), escalation=why)


@transaction.atomic
def allow_more(by: User, item: Item) -> None:
    require_person(by, Role.OPERATOR, "allow more attempts")
    Item.objects.filter(pk=item.pk).update(attempts=0, escalated_at=None, escalation="")
    log(by, f"allowed {MOST_ATTEMPTS} more attempts on {item}", f"repo:{item.repo}")


def release_when_the_run_ends(run: Run, **kwargs: Any) -> None:
    Item.objects.filter(held_by=run.pk).update(held_by=None)
