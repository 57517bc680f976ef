"""Notifications to the console itself. Each is a notice until an operator dismisses it."""

from collections.abc import Iterator

from django.db import transaction
from django.utils import timezone

from loops.tools.models import Message
from rulings import notices
from rulings.errors import Refused
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User


@notices.only_if(lambda now: Message.objects.filter(read_at=None))
def unread() -> Iterator[Notice]:
    for message in Message.objects.filter(read_at=None):
        yield Notice(
            key=f"message:{message.pk}",
            severity=Severity.ATTENTION,
            # Led by the loop's name, so that a model's words cannot pass for the console's own.
            sentence=f"{message.loop}: {message.title}" if message.title else f"Message from {message.loop}",
            link=f"/runs/{message.run_id}/",
            since=message.at,
            detail=message.text,
        )


@transaction.atomic
def dismiss_message(by: User, id: int) -> None:
    require(by, Role.OPERATOR, "dismiss a message")
    message = Message.objects.filter(pk=id)
    if message.filter(read_at=None).update(read_at=timezone.now()):
        log(by, f"dismissed message {id}", f"message:{id}")
    elif not message.exists():
        raise Refused(f"There is no message {id}.", "Reload the page.")
