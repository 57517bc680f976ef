"""The market and its venues, the leads of the last two weeks, and what the team has said of those so far."""

from functools import partial
from itertools import cycle

from console.demo import readers
from console.demo.prospects import FAILING, ITEMS, MARKET, NEW, PROSPECTS, VENUES
from console.demo.sales import look_up, sweep, write_note
from console.demo.stage import DAYS, Stage
from loops.brain import corrections
from loops.engine.definitions import applying
from loops.hunting import sweeping, venues
from loops.hunting.spec import VenueSpec
from loops.packs import installing

# Days ago, the lead, the note, and what its writer then said that it meant.
NOTES = [
    (10, "moondust-mining", "They eat out of tubes down there. Not our kind of customer.", "bad-fit"),
    (6, "phobos-pancakes", "Had a call. Lovely people, but they will never need more than six plates.", "bad-fit"),
    (4, "gibbous-inns", "Signed! 300 Crater mugs for the new domes.", "closed-won"),
    (2, "perigee-noodles", "Good meeting. They want to see the Orbit bowl in black.", "in-conversation"),
    (1.5, "airlock-bakery", "sent the crate, three emails since. ghosted", ""),
    (0.2, "far-side-diner", "we lost them", None),
]
RIVAL = "mars-mugs.example"
NO_RIVAL = {
    "text": "Nothing goes to or comes from Mars Mugs. They copy our glazes.",
    "rule": {"kind": "forbid_host", "host": RIVAL},
}
NO_CASINOS = {
    "text": "We do not sell to casinos. They break everything and pay late.",
    "rule": {"kind": "forbid_values", "field": "industry", "values": ["casino"]},
}


def plan(stage: Stage) -> None:
    def add(name: str, source: str = "inbox", url: str | None = None) -> None:
        venues.add(stage.owner, VenueSpec(name=name, source=source, url=url, description=VENUES[name]))

    readers.script(stage)
    stage.apply(MARKET)
    for name in VENUES:
        if name not in (NEW, FAILING):
            add(name)
    applying.set_enabled(stage.owner, installing.ensure("enrich-leads-by-model"), False)
    for loop in ("read-signals", "read-note"):
        stage.hold_back(loop, until=stage.ago(days=DAYS))

    stage.at(stage.ago(days=max(ITEMS), hours=2), partial(look_up, stage, PROSPECTS))
    for day, items in ITEMS.items():
        stage.at(stage.ago(days=day, hours=1), partial(sweep, stage, items))
    stage.rule(stage.ago(days=12), NO_RIVAL)
    # The only venue that is not an inbox. It comes after that ruling, so no sweep ever fetches anything.
    stage.at(stage.ago(hours=1), partial(add, FAILING, "feed", f"https://{RIVAL}/blog.xml"))
    stage.at(stage.ago(hours=1), partial(add, NEW))
    stage.at(stage.ago(minutes=20), partial(sweeping.start, stage.operator))

    stage.rule(stage.ago(days=7), NO_CASINOS)
    stage.at(stage.ago(days=6), partial(corrections.correct, stage.operator, "apogee-canteens", "industry", "canteen"))
    for (days, lead, text, meant), teammate in zip(NOTES, cycle(stage.teammates)):
        stage.at(stage.ago(days=days), partial(write_note, teammate, lead, text, meant))
