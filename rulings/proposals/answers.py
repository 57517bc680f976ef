"""The owner's answer to a proposal. It names the digest of what they saw, and is taken once.

Nothing in `loops` may import this.
"""

from datetime import date, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.base.text import storable
from rulings.law import book
from rulings.law.models import Ruling
from rulings.law.recording import require_owner_in_person
from rulings.people.access import log
from rulings.people.models import User
from rulings.proposals.models import Proposal, ProposalState, today

LONGEST_REASON = 2000
LONGEST_DEFERRAL = timedelta(days=366)


@transaction.atomic
def accept(by: User, proposal: Proposal, seen_digest: str, ruling: Ruling | None) -> Proposal:
    """Accept a proposal with the ruling that the owner recorded for it, or with None if it suggests no ruling."""
    proposal = _lock_for_answer(by, proposal, seen_digest, ruling)
    if ruling is None:
        if proposal.suggestion:
            raise Refused(f"Proposal {proposal.pk} suggests a ruling.", "To accept it, record one.")
        return _store_answer(by, proposal, ProposalState.ACCEPTED)
    in_book = book.current().get(ruling.number)
    if in_book is None or in_book.hash != ruling.hash or in_book.recorded_at < proposal.filed_at:
        raise Refused(f"{ruling} was not recorded in answer to {proposal}.", "Record the ruling first.")
    return _store_answer(by, proposal, ProposalState.ACCEPTED, f" with ruling {ruling.number}", recorded=ruling.number)


@transaction.atomic
def reject(by: User, proposal: Proposal, seen_digest: str, why: str) -> Proposal:
    proposal = _lock_for_answer(by, proposal, seen_digest)
    if not why.strip():
        raise Refused("The reason is empty.", "Say why, so that a loop that proposes it again can be told.")
    if len(why) > LONGEST_REASON:
        raise Refused(f"The reason is longer than {LONGEST_REASON:,} characters.", "Shorten it.")
    return _store_answer(by, proposal, ProposalState.REJECTED, why=storable(why))


@transaction.atomic
def defer(by: User, proposal: Proposal, seen_digest: str, day: date) -> Proposal:
    """Put a proposal off, to be pending again from the start of that day in the console's zone."""
    proposal = _lock_for_answer(by, proposal, seen_digest)
    first, last = today() + timedelta(days=1), today() + LONGEST_DEFERRAL
    if not first <= day <= last:
        raise Refused(f"A proposal cannot be deferred to {day}.", f"Choose a day from {first} to {last}.")
    proposal.returns_on = day
    proposal.save(update_fields=["returns_on"])
    log(by, f"deferred {proposal} to {day}", proposal.subject)
    return proposal


def _lock_for_answer(by: User, proposal: Proposal, seen_digest: str, ruling: Ruling | None = None) -> Proposal:
    """Lock the proposal and read it afresh. Refuse unless it is still open, and is the one that the owner saw."""
    require_owner_in_person(by, "answer a proposal")
    advisory_lock("proposals")
    proposal = Proposal.objects.get(pk=proposal.pk)
    if proposal.answer:
        raise Refused(f"Proposal {proposal.pk} was already {proposal.answer} by {proposal.answered_by}.")
    # The ruling that accepts a proposal usually ends the one in question, and that must not make it lapse.
    if proposal.state == ProposalState.LAPSED and not (ruling and ruling.replaces == proposal.ruling):
        raise Refused(
            f"Proposal {proposal.pk} has lapsed, since ruling {proposal.ruling} ended.", "It needs no answer."
        )
    if seen_digest != proposal.digest:
        raise Refused(f"That digest is not the one of {proposal} as it now stands.", "Look at it again.")
    return proposal


def _store_answer(by: User, proposal: Proposal, answer: ProposalState, how: str = "", **more: Any) -> Proposal:
    Proposal.objects.filter(pk=proposal.pk).update(
        answer=answer, answered_by=by.username, answered_at=timezone.now(), **more
    )
    log(by, f"{answer} {proposal}{how}", proposal.subject)
    proposal.refresh_from_db()
    return proposal
