from hypothesis import given
from hypothesis import strategies as st

from loops.mail.models import Facts, Fate, Handoff, after_answer, after_report

ANSWERS = st.sampled_from([Handoff.ACCEPTED, Handoff.UNKNOWN, Handoff.DEFERRED, Handoff.REFUSED])


@given(ANSWERS, st.lists(st.sampled_from(Fate), max_size=6), st.data())
def test_early_repeated_and_shuffled_events_end_in_the_same_facts(answer, reports, data):
    facts = Facts(Handoff.SENDING)
    for event in data.draw(st.permutations([answer, *reports, *reports[:2]])):
        facts = after_answer(facts, event) if isinstance(event, Handoff) else after_report(facts, event)

    gravest = next((fate for fate in ("complained", "bounced", "delivered") if fate in reports), "")
    assert facts == Facts("accepted" if reports else answer, gravest)
