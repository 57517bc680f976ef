"""Sending the week's mails to those who have not had them."""

import logging
from collections import defaultdict
from functools import partial
from itertools import product

from django.db import transaction
from django.db.models import Min, Q, QuerySet
from django.utils import timezone
from django.utils.text import Truncator, capfirst

from loops.briefings import letters, links, recipients
from loops.briefings.contents import Week
from loops.delivery import ledger, retrying, sending
from loops.delivery.models import Delivery, weekly_key
from loops.delivery.states import Fate, Handoff
from loops.engine import runs
from loops.engine.models import Run
from loops.tools import Call, ToolError, tool
from rulings.errors import Refused
from rulings.formats import count
from rulings.people.access import require
from rulings.people.models import Role, User

logger = logging.getLogger(__name__)

Mailing = tuple[User, str]
"""One person, and one kind of mail."""


@transaction.atomic
def send_now(by: User) -> Run:
    require(by, Role.OPERATOR, "send the briefings")
    if not (people := recipients.current()):
        raise Refused("Nobody gets the briefings yet.", "An owner can choose who does.")
    week = Week(timezone.now())
    if all(has_had(user, kind, week) for user in people for kind in letters.TITLES):
        raise Refused(
            "This week's briefings have gone to everyone, and nobody gets one twice.", "The next go on Monday."
        )
    loop = recipients.install()
    return loop.runs.real().live().first() or runs.start(by, loop.name)


def has_had(user: User, kind: str, week: Week) -> bool:
    return _copies_gone(user, kind, week).exists()


@tool(effect="idempotent", timeout=1800)
def send_briefings(call: Call, cards_failed: bool = False) -> dict[str, dict[str, str]]:
    """Mail this week's battle cards and dossiers to each recipient who has not had them. Gives what became of each."""
    if not (people := recipients.current()):
        raise ToolError("Nobody gets the briefings, so no mail left. Choose who does, or disable the loop.")
    ours, unwritten = Delivery.objects.filter(run=call.run_id), {}
    # A run that waited for its mail goes on with the week in which it began to.
    waiting_since = ours.deferred().aggregate(since=Min("deferred_since"))["since"]
    week = Week(waiting_since or timezone.now(), cards_failed)
    if waiting_since:
        retrying.retry(ours)
    else:
        unwritten = _send_all(people, week, call)
    mails = {(user, kind): _copy(user, kind, week) for user in people for kind in letters.TITLES}
    retrying.wait_for([*filter(None, mails.values()), *ours.deferred()])
    _require_sent(mails, unwritten, call)
    outcomes: dict[str, dict[str, str]] = defaultdict(dict)
    for (user, kind), mail in mails.items():
        outcomes[user.username][kind] = str(mail.state.label) if mail and mail.run == call.run_id else "Sent earlier"
    return outcomes


def _send_all(people: list[User], week: Week, call: Call) -> dict[Mailing, str]:
    """Gives why each mail that could not even be written was not."""
    unwritten = {}
    for user, kind in product(people, letters.TITLES):
        if call.abandoned.is_set():
            raise ToolError("It was cut short. Resume the run to send the rest.")
        try:
            if not has_had(user, kind, week):
                sending.send(letters.write(kind, week, user, partial(links.make, user)), user.email, run=call.run_id)
        except Exception as error:  # The other mails must still go.
            logger.exception("Could not send the %s to %s", kind, user)
            unwritten[user, kind] = (
                str(error) if isinstance(error, Refused) else "It could not be written: see the log."
            )
    return unwritten


def _require_sent(mails: dict[Mailing, Delivery | None], unwritten: dict[Mailing, str], call: Call) -> None:
    """The run succeeds only if every mail has left or may have, and not on doubt alone."""
    causes = defaultdict(list)
    for (user, kind), mail in mails.items():
        if mail is None or mail.never_left:
            why = ledger.handoff_in_words(mail) if mail else "It was not written."
            causes[unwritten.get((user, kind), why)].append(f"the {kind} to {user}")
    if causes:
        said = [f"{capfirst(Truncator(', '.join(which)).chars(200))}: {why}" for why, which in causes.items()]
        missing = f"{sum(map(len, causes.values())):,} of {count(len(mails), 'mail')} did not leave."
        raise ToolError(" ".join([missing, "Mend the cause, then resume the run to send just those.", *said[:5]]))
    tried = [mail for mail in mails.values() if mail and mail.run == call.run_id]
    if tried and not any(mail.handoff == Handoff.ACCEPTED for mail in tried):
        raise ToolError(f"No mail is known to have left. {ledger.handoff_in_words(tried[0])}")


def _copies_gone(user: User, kind: str, week: Week) -> QuerySet[Delivery]:
    """A new address earns a second copy only if the first bounced."""
    gone = Delivery.objects.gone(kind, week.monday)
    return gone.filter(Q(address=user.email.lower()) | (Q(user=user) & ~Q(fate=Fate.BOUNCED)))


def _copy(user: User, kind: str, week: Week) -> Delivery | None:
    """The copy that has gone to this person, or else the one that has not."""
    unsent = Delivery.objects.brief().filter(key=weekly_key(kind, week.monday), address=user.email.lower())
    return _copies_gone(user, kind, week).defer("text", "html").first() or unsent.first()
