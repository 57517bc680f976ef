import pytest

from loops.sales.brain.market import Offer, Product
from loops.sales.cards import gate

OFFERS = [
    Offer(name="Free audit", cold=True),
    Offer(name="Checklist", cold=True),
    Offer(name="Workshop", price=900, cold=True),
    Offer(name="Audit", price=5000, cold=True),
    Offer(name="Managed rollout", price=12000),
]
GOOD = {"why_now": "Acme raised $5M.", "ask_for": "Jo Sample", "hook": "Is support keeping up?", "offer": "Free audit"}


def signal(level, family=None):
    is_type = level in ("hiring", "leadership", "funding")
    return {"type": level, "family": family or level} if is_type else {"type": "pain", "family": "pain", "band": level}


def reasons(level="venting", offers=OFFERS, **changes):
    about = {"company": "Acme", "people": ["Jo Sample"], "signals": [{"quote": "Acme raises $5M to hire in Oslo"}]}
    brief = gate.CardBrief(about, [Product(name="Helpdesk")], gate.allowed_offers([signal(level)], offers, {}))
    return " ".join(gate.reasons_against(gate.Draft(**GOOD | changes), brief))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"offer": "free  AUDIT"},
        {"hook": "Would a free audit of support help in Oslo? Feel free to say no."},
        {"hook": "You said “to hire in Oslo”. Our Helpdesk could free up the team, and the audit is free."}
        | {"offers": OFFERS[:3]},
        {"level": "funding", "offer": "Workshop", "hook": "Our Workshop is $900."},
        {"offers": [], "offer": ""},
    ],
)
def test_a_draft_that_keeps_to_the_facts_and_the_ladder_passes(changes):
    assert reasons(**changes) == ""


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"why_now": "Acme raised $6M in 2022."}, "the number “$6M”, the number “2022”, in why_now"),
        ({"ask_for": "Pat Invented"}, "the name “Pat Invented”, in ask_for"),
        ({"hook": "See evil.example for more."}, "“evil.example”, in hook"),
        ({"hook": 'You said "we are drowning".'}, "No signal says “we are drowning”"),
        ({"level": "funding", "offer": "Workshop", "why_now": "Acme raised $900."}, "“$900”, in why_now"),
        ({"offer": "Managed rollout"}, "not offerable to a cold prospect. Choose from: “Free audit”, “Checklist”."),
        ({"offer": "Workshop"}, "is on rung 2, and the highest at the temperature venting is 1"),
        ({"offer": "A pony"}, "is not one of our offers"),
        ({"offer": ""}, "It names no offer"),
        ({"offers": []}, "Leave the offer empty"),
        ({"hook": "We do managed-roll\u200bouts too."}, "“Managed rollout”, in hook, is not offerable"),
        ({"hook": "A free audit now, and a full audit later."}, "“Audit”, in hook, is on rung 3"),
        ({"why_now": "They need a workshop."}, "“Workshop”, in why_now"),
        ({"hook": "Have a free month with us."}, "The hook says “free”"),
        ({"hook": "We can do a discount."}, "The hook says “discount”"),
        ({"hook": " "}, "Write hook in 1 to 400"),
    ],
)
def test_the_gate_names_what_is_wrong(changes, said):
    assert said in reasons(**changes)


def test_the_strongest_signal_sets_the_temperature_and_a_ruling_on_its_family_beats_one_on_its_type():
    def allowed(rungs, *signals):
        found = gate.allowed_offers(signals, OFFERS, rungs)
        return found.temperature, len(found.offerable)

    both = signal("venting"), signal("funding", "Rounds")
    assert allowed({}, *both) == ("Rounds", 3)
    assert allowed({}, *both, signal("actively-seeking")) == ("actively-seeking", 4)
    assert allowed({"funding": 9}, *both) == ("Rounds", 4)
    assert allowed({"funding": 9, "rounds": 0}, *both) == ("Rounds", 0)
