from typing import Annotated, Any

from pydantic import Field

from loops.delivery import ledger, retrying, sending
from loops.delivery.models import Kind
from loops.delivery.states import Handoff
from loops.tools import Call, ToolError, tool

SENT: dict[str, bool] = {Handoff.ACCEPTED: True, Handoff.OUTBOX: False}


@tool(effect="idempotent", timeout=240)
def send_mail(
    to: Annotated[str, Field(max_length=1000)],
    subject: Annotated[str, Field(min_length=1, max_length=sending.LONGEST_SUBJECT)],
    text: Annotated[str, Field(min_length=1, max_length=100_000)],
    call: Call,
) -> dict[str, Any]:
    """Send a mail to one of this console's users. Nobody else can be mailed.

    Args:
        to: One user's email address.
        subject: One line.
        text: The message, as plain text.
    """
    delivery = sending.send(sending.Letter(f"call:{call.key}", Kind.MESSAGE, subject, text), to, run=call.run_id)
    retrying.wait_for([delivery])
    if delivery.handoff == Handoff.REFUSED:
        raise ToolError(f"The mail was not sent. {delivery.handoff_detail}")
    # Doubt is no error, because an error invites a second try. Today tells a person of it.
    sent = SENT.get(delivery.handoff)
    note = "It may have arrived. Do not send it again." if sent is None else ledger.handoff_in_words(delivery)
    return {"to": delivery.address, "sent": sent, "note": note, "delivery": delivery.pk}
