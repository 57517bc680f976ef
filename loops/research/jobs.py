"""Starting the Researcher's loops. What cannot work is refused here, before there is a run."""

from collections.abc import Sequence
from typing import Any

from loops.brain import market as markets
from loops.brain.market import Competitor, MarketSpec
from loops.brain.writing import lead_key
from loops.engine import runs
from loops.engine.models import Run
from loops.packs import installing
from loops.research import dossiers
from rulings.errors import Refused, suggest
from rulings.people.access import require
from rulings.people.models import Role, User

SWEEP, PROFILE, COMPARE, DOSSIER = "influencer-sweep", "profile-competitors", "compare", "dossier"
MOST_COMPARED = 4


def competitors(market: MarketSpec, names: Sequence[str] = ()) -> list[Competitor]:
    """Those with these names or domains, or all."""
    if not market.competitors:
        raise Refused("The market lists no competitors.", "Add them on the Market page.")
    known = {lead_key(words): each for each in market.competitors for words in (each.domain, each.name) if words}
    for name in names:
        if lead_key(name) not in known:
            hint = suggest(name, [each.name for each in market.competitors])
            raise Refused(f"The market has no competitor {name[:60]!r}.", hint)
    chosen = [known[lead_key(name)] for name in names] or market.competitors
    return list({each.name: each for each in chosen}.values())


def to_compare(market: MarketSpec, names: Sequence[str]) -> list[Competitor]:
    chosen = competitors(market, names)
    if len(chosen) > MOST_COMPARED:
        raise Refused(f"A comparison takes up to {MOST_COMPARED} competitors.", "Name which.")
    if len(chosen) == 1 and not (market.products or market.offers):
        raise Refused("There is nothing to compare it with.", "Name two, or add your products on the Market page.")
    return chosen


def sweep(by: User, people: Sequence[str] = ()) -> Run:
    require(by, Role.OPERATOR, "start research")
    competitors(markets.current())
    return runs.start(by, installing.ensure(SWEEP).name, {"people": list(people)})


def profile(by: User, names: Sequence[str] = ()) -> Run:
    competitors(markets.current(), names)
    return _with_a_model(by, PROFILE, {"competitors": list(names)})


def compare(by: User, names: Sequence[str] = ()) -> Run:
    to_compare(markets.current(), names)
    return _with_a_model(by, COMPARE, {"competitors": list(names)})


def dossier(by: User, person: str, pages: Sequence[str] = ()) -> Run:
    """With no model, a sweep writes it plainly."""
    key, _ = dossiers.identify(person, has_pages=bool(pages))
    if pages or installing.has_a_model():
        return _with_a_model(by, DOSSIER, {"person": person, "pages": list(pages)})
    return sweep(by, [key])


def _with_a_model(by: User, loop: str, given: dict[str, Any]) -> Run:
    require(by, Role.OPERATOR, "start research")
    if not installing.has_a_model():
        raise Refused("It takes a model to read pages and write.", "Paste a key under Settings.")
    return runs.start(by, installing.ensure(loop).name, given)
