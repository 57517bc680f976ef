"""Mail that went wrong: one notice for each person and cause, until an operator dismisses it."""

from collections import defaultdict
from collections.abc import Iterator

from django.db import transaction
from django.utils import timezone

from loops.delivery import ledger
from loops.delivery.models import Delivery, Kind
from loops.delivery.states import Handoff, State
from rulings import formats, notices
from rulings.connections import take_turns
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User

SENTENCES = {
    State.OUTBOX: "{mail} to {user} stayed in the outbox",
    State.DEFERRED: "{mail} to {user} will be tried again",
    State.REFUSED: "{mail} to {user} could not be sent",
    State.UNKNOWN: "{mail} to {user} may not have left",
    State.UNCONFIRMED: "{mail} to {user} went unconfirmed for a day",
    State.BOUNCED: "{mail} to {user} bounced",
    State.COMPLAINED: "{user} marked {mail} as spam",
}


def _troubles() -> dict[str, list[Delivery]]:
    found = defaultdict(list)
    mails = Delivery.objects.brief().filter(dismissed=False)
    # An alert in the outbox is about something that Today shows already, and a briefing there has failed its run.
    for delivery in mails.troubled(timezone.now()) | mails.filter(handoff=Handoff.OUTBOX, kind=Kind.MESSAGE):
        found[f"mail:{delivery.state}:{delivery.user_id}"].append(delivery)
    return found


@notices.only_if(lambda now: Delivery.objects.filter(dismissed=False))
def troubled_mail() -> Iterator[Notice]:
    for key, mails in _troubles().items():
        last, first = mails[0], mails[-1]
        sentence = SENTENCES[last.state].format(mail=formats.count(len(mails), "mail"), user=last.user)
        why = ledger.fate_in_words if last.handoff == Handoff.ACCEPTED else ledger.handoff_in_words
        tab = "outbox" if last.state == State.OUTBOX else "trouble"
        link = last.get_absolute_url() if len(mails) == 1 else f"/deliveries/?state={tab}"
        since = first.fate_at or first.tried_at
        yield Notice(key, Severity.ATTENTION, sentence, link, since, f"{last.subject} · {why(last)}")


@transaction.atomic
def dismiss(by: User, key: str) -> None:
    """Graver news of the same mail brings it back."""
    require(by, Role.OPERATOR, "dismiss a notice")
    take_turns("deliveries")
    if mails := _troubles().get(key):
        Delivery.objects.filter(pk__in=[mail.pk for mail in mails]).update(dismissed=True)
        about = f"{formats.count(len(mails), 'mail')} to {mails[0].user}"
        log(by, f"dismissed the notice about {about}", f"delivery:{mails[0].pk}")
