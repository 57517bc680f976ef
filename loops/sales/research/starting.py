"""Starting the Researcher's loops. What cannot work is refused here, before there is a run."""

from collections.abc import Sequence
from typing import Any

from loops.engine import runs
from loops.engine.models import Run
from loops.packs import installing
from loops.sales.brain import market
from loops.sales.brain.market import Competitor, MarketSpec
from loops.sales.research import dossiers
from loops.sales.research.engagement import find_competitors
from rulings.base.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

SWEEP, PROFILE, COMPARE, DOSSIER = "influencer-sweep", "profile-competitors", "compare", "dossier"
MOST_COMPARED = 4


def to_compare(market: MarketSpec, names: Sequence[str]) -> list[Competitor]:
    """Return the competitors with these names, if a comparison can be made of them."""
    chosen = find_competitors(market, names)
    if len(chosen) > MOST_COMPARED:
        raise Refused(f"A comparison takes up to {MOST_COMPARED} competitors.", "Name which.")
    if len(chosen) == 1 and not (market.products or market.offers):
        raise Refused("There is nothing to compare it with.", "Name two, or add your products on the Market page.")
    return chosen


def start_sweep(by: User, people: Sequence[str] = ()) -> Run:
    require(by, Role.OPERATOR, "start research")
    find_competitors(market.current())
    return runs.start(by, installing.ensure(SWEEP).name, {"people": list(people)})


def start_profiles(by: User, names: Sequence[str] = ()) -> Run:
    find_competitors(market.current(), names)
    return _start_with_a_model(by, PROFILE, {"competitors": list(names)})


def start_comparison(by: User, names: Sequence[str] = ()) -> Run:
    to_compare(market.current(), names)
    return _start_with_a_model(by, COMPARE, {"competitors": list(names)})


def start_dossier(by: User, person: str, pages: Sequence[str] = ()) -> Run:
    """Start a model's dossier on the person. With no model and no pages, a sweep writes a plain one."""
    key, _ = dossiers.identify(person, has_pages=bool(pages))
    if pages or installing.has_a_model():
        return _start_with_a_model(by, DOSSIER, {"person": person, "pages": list(pages)})
    return start_sweep(by, [key])


def _start_with_a_model(by: User, loop: str, given: dict[str, Any]) -> Run:
    require(by, Role.OPERATOR, "start research")
    if not installing.has_a_model():
        raise Refused("It takes a model to read pages and write.", "Paste a key under Settings.")
    return runs.start(by, installing.ensure(loop).name, given)
