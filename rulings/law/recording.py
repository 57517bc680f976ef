"""The only code that writes case law. Nothing in `loops` may import it."""

from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from rulings.base.database import take_turns
from rulings.base.errors import NotAllowed, Refused
from rulings.law import book, guards
from rulings.law.book import Book, law_changed
from rulings.law.drafts import Draft
from rulings.law.models import Head, Ruling
from rulings.people.access import log, require
from rulings.people.models import Role, User


def record(by: User, drafts: Sequence[Draft]) -> list[Ruling]:
    """All of them, in order, or none."""
    require_owner_in_person(by, "record a ruling")
    with transaction.atomic():
        take_turns("case law")
        law = book.read()
        if law.fault:
            raise Refused(f"Case law fails verification. {law.fault}", "Mend it first: `loopcourt rulings restore`.")
        recorded: list[Ruling] = []
        for draft in drafts:
            ruling = draft.as_next_in(Book([*law.rulings, *recorded]), by.username, timezone.now())
            with guards.open_for_recording():
                ruling.save(force_insert=True)
                Head.objects.update(number=ruling.number, hash=ruling.hash)
            log(by, f"recorded ruling {ruling.number}", ruling.subject)
            recorded.append(ruling)
        transaction.on_commit(lambda: law_changed.send(Ruling), robust=True)
    return recorded


def require_owner_in_person(by: User, to: str) -> None:
    if guards.is_machine():
        raise NotAllowed(f"A loop or a tool cannot {to}.", "It can file a proposal, for the owner to answer.")
    require(by, Role.OWNER, to)
    if by.pk is None:
        raise Refused(f"It takes a named owner to {to}.", "Add one: `loopcourt users add NAME --role owner`.")
