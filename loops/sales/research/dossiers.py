"""What is known of the people who engage with competitors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from loops.engine import runs
from loops.engine.models import Run
from loops.packs import installing
from loops.sales.brain import market
from loops.sales.brain.claims import Claim
from loops.sales.brain.market import Competitor, MarketSpec
from loops.sales.brain.writing import lead_key
from loops.sales.research import documents, engagement
from loops.sales.research.models import Assignment, Comment, Draft, Kind, Source
from loops.tools import Call
from rulings.base.errors import Refused, suggest
from rulings.people.access import require
from rulings.people.models import Role, User

WEEK = timedelta(days=7)
TOP = 7
MOST_COMMENTS = 10
MOST_MAILED = 3


@dataclass(frozen=True)
class MailedDossier:
    name: str
    points: int
    role: str
    company: str
    engagements: list[Comment]
    """Their best comments, each with `competitor`, `quote`, `link` and `points`."""
    text: str
    """What a model wrote of them. Empty unless it passed its claims check."""
    url: str
    """The path of their page."""


def for_briefing(now: datetime) -> list[MailedDossier]:
    """The top engagers among those whose points grew in the past week."""
    top = list(engagement.engagers(now - WEEK)[:TOP])
    passed = documents.latest(passed_only=True).filter(assignment__about__in=[each["person"] for each in top])
    texts = dict(passed.filter(assignment__kind=Kind.DOSSIER, by_model=True).values_list("assignment__about", "text"))
    found = []
    for each in top:
        person, comments = each["person"], comments_of(each["person"])
        role, company = next(((said.role, said.company) for said in comments if said.role or said.company), ("", ""))
        best, text = comments[:MOST_MAILED], texts.get(person, "")
        found.append(MailedDossier(each["called"], each["total"], role, company, best, text, url_of(person)))
    return found


def url_of(person: str) -> str:
    return f"/research/people/{quote(person)}/"


def comments_of(person: str) -> list[Comment]:
    return list(Comment.objects.filter(person=person)[:MOST_COMMENTS])


def identify(key_or_name: str, *, has_pages: bool) -> tuple[str, str]:
    """A person's key and name. A stranger will do if there are pages to read about them."""
    key = lead_key(key_or_name)[:140]
    for keys in ([key_or_name], [key, *(f"{key}.{forum}" for forum in engagement.FORUMS)]):
        known = dict(Comment.objects.filter(person__in=keys).values_list("person", "name"))
        if key in known:
            return key, known[key]
        if len(known) > 1:
            raise Refused(f"Several people are called {key_or_name!r}.", f"Name one of: {', '.join(sorted(known))}.")
        if known:
            return known.popitem()
    if not (key and has_pages):
        raise Refused(
            f"Nobody called {key_or_name!r} has engaged with a competitor.", "Give a page about them to read."
        )
    return key, key_or_name


def assign(person: str, name: str, pages: Sequence[Source] = ()) -> Assignment:
    cited = [*map(documents.comment_source, comments_of(person)), *pages]
    return documents.assign(Kind.DOSSIER, person, f"Dossier on {name}", [name], cited)


def is_current(person: str) -> bool:
    """A dossier that passed had all their best comments to go on."""
    last = documents.drafts_on(Kind.DOSSIER, person).filter(passed=True).first()
    return last is not None and {*map(documents.comment_source, comments_of(person))} <= {
        *last.assignment.sources.all()
    }


def is_plain(person: str) -> bool:
    """No model has drafted their dossier since it was last written plainly, as when its run failed."""
    last = documents.drafts_on(Kind.DOSSIER, person).order_by("pk").last()
    return last is not None and not last.by_model


def write_plainly(person: str, name: str, call: Call) -> Draft:
    """Their own words and nothing more, with no model. It is audited like any other."""
    claims, paragraphs, place = [], [], ""
    for comment in comments_of(person):
        facts, source = documents.comment_facts(comment), documents.comment_source(comment).key
        place = place or " at ".join(filter(None, [comment.role, comment.company]))
        when = f", {facts['date']}" if "date" in facts else ""
        paragraphs.append(f"On {comment.competitor}{when}: “{comment.quote}”")
        claims += [
            Claim(subject=name, field=field, value=value, source=source)
            for field, value in facts.items()
            if field != "name" and re.search(r"[^\W_]", value)
        ]
    text = "\n\n".join([f"{name}, {place}." if place else f"{name}.", *paragraphs])
    return documents.file(assign(person, name), text, claims, call, by_model=False)


# MERGED jobs: Starting the Researcher's loops. What cannot work is refused here, before there is a run.


SWEEP, PROFILE, COMPARE, DOSSIER = "influencer-sweep", "profile-competitors", "compare", "dossier"
MOST_COMPARED = 4


def find_competitors(market: MarketSpec, names: Sequence[str] = ()) -> list[Competitor]:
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
    return _with_a_model(by, PROFILE, {"competitors": list(names)})


def start_comparison(by: User, names: Sequence[str] = ()) -> Run:
    to_compare(market.current(), names)
    return _with_a_model(by, COMPARE, {"competitors": list(names)})


def start_dossier(by: User, person: str, pages: Sequence[str] = ()) -> Run:
    """With no model, a sweep writes it plainly."""
    key, _ = identify(person, has_pages=bool(pages))
    if pages or installing.has_a_model():
        return _with_a_model(by, DOSSIER, {"person": person, "pages": list(pages)})
    return start_sweep(by, [key])


def _with_a_model(by: User, loop: str, given: dict[str, Any]) -> Run:
    require(by, Role.OPERATOR, "start research")
    if not installing.has_a_model():
        raise Refused("It takes a model to read pages and write.", "Paste a key under Settings.")
    return runs.start(by, installing.ensure(loop).name, given)
