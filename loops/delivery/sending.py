"""The one way out for mail. It reaches console users only, and each of them at most once for a key."""

import logging
import re
from dataclasses import dataclass
from uuid import uuid4

from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone
from django.utils.text import Truncator

from loops.delivery import ledger, servers
from loops.delivery.addresses import NOTE_LINK
from loops.delivery.models import Delivery, Kind
from loops.delivery.states import NEVER_LEFT, Handoff
from rulings.connections import release_connection
from rulings.errors import Refused, suggest
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.text import storable

LONGEST_SUBJECT = 250
LONGEST_BODY = 1_000_000
BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Letter:
    key: str
    """Names the occasion, such as `cards:2026-W10`."""
    kind: str
    subject: str
    text: str
    html: str = ""

    @classmethod
    def of(cls, delivery: Delivery) -> "Letter":
        return cls(delivery.key, delivery.kind, delivery.subject, delivery.text, delivery.html)


def send(letter: Letter, to: str, *, run: int | None = None) -> Delivery:
    """A failed handoff is recorded, not raised. A repeat sends only what certainly never left, and is due.

    It cannot be called in a transaction, whose rollback would forget a mail that has gone.
    """
    user = recipient(to)
    if letter.kind not in Kind.values:
        raise Refused(f"There is no kind of mail '{letter.kind}'.", suggest(letter.kind, Kind.values))
    if max(len(letter.text), len(letter.html)) > LONGEST_BODY:
        raise Refused(f"A mail holds at most {LONGEST_BODY:,} characters.", "Shorten it, and link to the rest.")
    content = {
        "kind": letter.kind,
        "subject": Truncator(BREAKS.sub(" ", storable(letter.subject)).strip()).chars(LONGEST_SUBJECT),
        "text": storable(letter.text),
        "html": storable(letter.html),
        "user": user,
        "run": run,
    }
    server, attempt = _attempt()
    # The claim is committed before the server hears anything, so no crash or rival can lead to a second copy.
    with transaction.atomic(durable=True):
        delivery, _ = Delivery.objects.get_or_create(
            key=storable(letter.key), address=user.email.lower(), defaults=content
        )
        unsent = Delivery.objects.filter(pk=delivery.pk, handoff__in=NEVER_LEFT)
        # What is not a retry begins anew.
        unsent.filter(retry_at=None).update(deferred_since=None, dismissed=False)
        claimed = unsent.filter(Q(retry_at=None) | Q(retry_at__lte=timezone.now())).update(**content, **attempt)
        delivery.refresh_from_db()
    return _hand_off(server, delivery, user.email) if claimed and server else delivery


def recipient(to: str) -> User:
    """Nothing is parsed out of `to`, and mail goes to the address on file, so no spelling can smuggle in another."""
    wanted = to.strip().encode(errors="replace").lower()  # As bytes, only ASCII letters are folded.
    for user in User.objects.filter(is_active=True).exclude(email="").order_by("pk"):
        if user.email.encode().lower() == wanted:
            return user
    raise Refused(
        f"Mail goes only to this console's users, and {to[:100]!r} is not the address of one.",
        "Give one user's address, with nothing around it.",
    )


def send_again(by: User, delivery: Delivery) -> Delivery:
    """To the person's present address, which may have been mended since."""
    require(by, Role.OPERATOR, "send a mail again")
    if not delivery.never_left:
        raise Refused("That mail has left, or may have, so it is not sent again.")
    if not servers.is_set_up():
        raise Refused("Mail is not set up, so it would only stay in the outbox.", "An owner can set it up in Settings.")
    user = delivery.user
    if not (user.is_active and user.email):
        raise Refused(f"{user} is deactivated or has no address.", "An owner can change that on the People page.")
    if user.email.lower() != delivery.address and NOTE_LINK.search(delivery.text):
        raise Refused(f"Its note links ended when {user}'s address changed.", "Send a new one from the Briefings page.")
    with transaction.atomic():
        if not Delivery.objects.filter(key=delivery.key, address=user.email.lower()).exists():
            Delivery.objects.filter(pk=delivery.pk, handoff__in=NEVER_LEFT).update(address=user.email.lower())
        Delivery.objects.deferred().filter(pk=delivery.pk).update(retry_at=timezone.now())
        log(by, f"tried mail {delivery.pk} to {user} again", f"delivery:{delivery.pk}")
    return send(Letter.of(delivery), user.email, run=delivery.run)


def _attempt() -> tuple[servers.Server | None, dict[str, object]]:
    """The server, and the fields with which a try begins."""
    fresh = {"tried_at": timezone.now(), "reference": uuid4(), "retry_at": None, "service": "", "handoff_detail": ""}
    try:
        server = servers.current()
    except Refused as refusal:
        return None, fresh | {"handoff": Handoff.REFUSED, "handoff_detail": str(refusal)}
    return server, fresh | (
        {"handoff": Handoff.SENDING, "service": server.service} if server else {"handoff": Handoff.OUTBOX}
    )


def _hand_off(server: servers.Server, delivery: Delivery, to: str) -> Delivery:
    from loops.delivery.transport import Answer, hand_off

    waiting = Delivery.objects.filter(retry_at__gt=timezone.now(), service=server.service)
    asked = (waiting | Delivery.objects.filter(pk=delivery.pk)).aggregate(until=Max("not_before"))["until"]
    if asked and asked > timezone.now():  # A provider's limit is the whole account's.
        return ledger.record_answer(delivery.pk, Handoff.DEFERRED, f"{server} has asked us to wait.", not_before=asked)
    release_connection()
    try:
        answer = hand_off(server, delivery, to)
    except Exception:  # The next recipient's mail must still go.
        logger.exception("Could not hand off mail %s", delivery.pk)
        answer = Answer(Handoff.UNKNOWN, "Sending broke off unexpectedly. The log has the cause.")
    return ledger.record_answer(delivery.pk, answer.handoff, answer.detail, answer.message_id, answer.not_before)
