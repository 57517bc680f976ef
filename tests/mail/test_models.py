from hypothesis import given
from hypothesis import strategies as st

from loops.mail.models import Delivery, EarlyReport, Fate, Handoff

ANSWERS = st.sampled_from([Handoff.ACCEPTED, Handoff.UNKNOWN, Handoff.DEFERRED, Handoff.REFUSED])


@given(ANSWERS, st.lists(st.sampled_from(Fate), max_size=6), st.data())
def test_early_repeated_and_shuffled_events_end_in_the_same_facts(answer, reports, data):
    mail = Delivery(handoff=Handoff.SENDING)
    for event in data.draw(st.permutations([answer, *reports, *reports[:2]])):
        mail.note_answer(event) if isinstance(event, Handoff) else mail.note_report(EarlyReport(fate=event))

    gravest = next((fate for fate in ("complained", "bounced", "delivered") if fate in reports), "")
    assert (mail.handoff, mail.fate) == ("accepted" if reports else answer, gravest)
