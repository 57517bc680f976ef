"""What the owner is shown of a draft, and adopting exactly that."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

from django.db import transaction

from loops.brain.market import MarketSpec
from loops.engine.definitions import applying, store
from loops.engine.models import Definition, Version
from loops.engine.values import digest
from loops.hunting import venues
from loops.hunting.spec import VenueSpec
from loops.onboarding import plans, searches
from loops.onboarding.models import Attempt, Plan
from loops.onboarding.searches import Search
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.law.drafts import Draft
from rulings.people.access import log
from rulings.people.models import User

PARTS = {
    "fit": "Who we sell to",
    "families": "Signs that they will buy",
    "competitors": "Competitors",
    "products": "Products",
    "offers": "Offers",
}
SETTINGS = ["description", *sorted(plans.TUNING)]
REPLACED = [*SETTINGS, *PARTS]
"""The weights of venues and phrases are not among them, and stay."""


@dataclass(frozen=True)
class Candidate:
    name: str
    """One that no venue has."""
    search: Search
    items: int
    dropped: str
    """Why, or empty if it is kept."""


@dataclass(frozen=True)
class Loss:
    part: str
    removed: list[str]
    changed: list[str]


@dataclass(frozen=True)
class Review:
    plan: Plan
    market: MarketSpec
    rulings: list[Draft]
    kept: list[Candidate]
    dropped: list[Candidate]
    replaces: Version | None

    @property
    def digest(self) -> str:
        offered = [[each.name, each.search.url] for each in self.kept]
        return digest(self.plan.pk, self.plan.market, self.plan.rulings, offered, self.replaces and self.replaces.pk)

    def losses(self) -> Iterator[Loss]:
        """What the market that it replaces has, and the draft lacks or has otherwise."""
        old = store.read(MarketSpec, self.replaces)
        for part, title in PARTS.items():
            new = {each.name: each for each in getattr(self.market, part)}
            removed = [each.name for each in getattr(old, part) if each.name not in new]
            changed = [each.name for each in getattr(old, part) if new.get(each.name, each) != each]
            if removed or changed:
                yield Loss(title, removed, changed)
        if other := [name for name in SETTINGS if getattr(old, name) != getattr(self.market, name)]:
            yield Loss("Settings", [], [name.replace("_", " ") for name in other])


def review(plan: Plan) -> Review:
    market, existing = plans.market_of(plan), store.defined("market").first()
    attempts = {attempt.url: attempt for attempt in plan.attempts.all()}
    swept = {venue.url: venue.name for venue in store.all_of(VenueSpec)}
    taken = set(Definition.objects.filter(kind="venue").values_list("name", flat=True))
    candidates = []
    for search in searches.built_from(market):
        names = chain([search.name], (f"{search.name}-{number}" for number in count(2)))
        taken.add(name := next(each for each in names if each not in taken))
        attempt = attempts.get(search.url, Attempt(error="It has not been tried."))
        why = f"You have it already, as the venue {swept[search.url]}." if search.url in swept else attempt.error
        candidates.append(Candidate(name, search, attempt.items, why))
    return Review(
        plan,
        market,
        [Draft.model_validate(ruling) for ruling in plan.rulings],
        kept=[each for each in candidates if not each.dropped],
        dropped=[each for each in candidates if each.dropped],
        replaces=existing.current if existing else None,
    )


@transaction.atomic
def adopt(by: User, seen: str, wanted: Collection[str]) -> None:
    """Save the market and the `wanted` venues. No loop may record rulings: the page does, in this same transaction."""
    plan = plans.with_a_draft(by)
    take_turns("definitions")
    shown = review(plan)
    if seen != shown.digest:
        raise Refused("The draft or your market has changed since you looked, so nothing was adopted.", "Look again.")
    if unknown := set(wanted) - {each.name for each in shown.kept}:
        raise Refused(f"{min(unknown)!r} is not one of the searches that fetched.", "Tick only those.")
    name = shown.replaces.definition.name if shown.replaces else shown.market.name
    applying.put(by, "market", name, {part: plan.market.get(part) for part in REPLACED})
    for each in shown.kept:
        if each.name in wanted:
            found = each.search
            about = f"{found.service}: {found.query}"
            venues.add(by, VenueSpec(name=each.name, description=about, source=found.source, url=found.url))
    plans.close(by)
    log(by, f"adopted the draft market {seen[:12]}", store.get("market", name).subject)
