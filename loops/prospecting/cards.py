"""The week's battle cards: picking them, and reading them.

A loop that needs the cards calls `install()` before it is installed itself, and has the step

    - {id: cards, call: {loop: battle-cards}, on_error: continue}

after which `of_week(now)` gives what may be sent. `battle-cards` calls no model, so no spent budget holds its caller's
schedule, and no budget halt passes up from it. It writes plain cards first, and then starts `write-cards` as a run of
its own, not as a child: that is the loop for a budget to cover. Whatever becomes of that run, `battle-cards` succeeds,
at once unless a provider's outage makes it wait up to five minutes. To call it again in the same week only fills empty
places, and only until the cards are mailed.

A plain card has no hook and no offer. The website may be empty on any card.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from itertools import islice

from django.db import transaction
from django.utils import timezone

from loops.brain import listing, ranking
from loops.brain.models import Ranking
from loops.brain.reading import Brain, LeadView
from loops.delivery.models import Delivery, Kind, weekly_key
from loops.engine import runs
from loops.engine.models import Definition, Run
from loops.packs import installing
from loops.prospecting import facts, ladder, selecting
from loops.prospecting.models import MOST_A_WEEK, Card
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User
from rulings.periods import bounds
from rulings.workspace.models import zone

LOOP = "battle-cards"
WRITER = "write-cards"
FORESEEN_AMONG = 500


def install() -> Definition:
    """It needs no model. The writer is installed once there is one."""
    if installing.has_a_model():
        with suppress(Refused):  # An owner removed it, so cards stay plain.
            installing.unless_removed(WRITER)
    return installing.ensure(LOOP)


def start(by: User) -> Run:
    require(by, Role.OPERATOR, "write battle cards")
    if have_been_mailed(timezone.now()):
        raise Refused(
            "This week's cards have been mailed, so a new one would reach nobody.", "The next come on Monday."
        )
    install()
    return runs.start(by, LOOP)


def week_of(now: datetime) -> date:
    local = zone()
    return bounds("week", now, local)[0].astimezone(local).date()


def have_been_mailed(now: datetime) -> bool:
    """That closes the week: a card added later would reach nobody, and be old news by the next mail."""
    monday, mails = week_of(now), Delivery.objects
    return (mails.gone(Kind.CARDS, monday) | mails.deferred().filter(key=weekly_key(Kind.CARDS, monday))).exists()


def of_week(now: datetime) -> list[Card]:
    """Those that are ready and still allowed, best first, each under its lead's present key, name and website."""
    ready = Card.objects.filter(week=week_of(now), state=Card.State.READY)
    return [card for card, withheld in as_they_stand(ready, now) if not withheld]


def as_they_stand(written: Iterable[Card], now: datetime) -> list[tuple[Card, str]]:
    """Each with why it is withheld, if it is. Verdicts, corrections and rulings go on after a card is written."""
    cards, brain, rungs = list(written), Brain(now), ladder.ruled(now)
    leads = {lead.key: lead for lead in brain.leads(card.lead for card in cards)}
    standing, shown = [], set()
    for card in cards:
        lead = leads.get(brain.resolve(card.lead))
        withheld = hindrance(brain, lead, card) or ("It was merged with another." if lead and lead.key in shown else "")
        if lead and not withheld:
            shown.add(lead.key)
            card.lead, card.name, card.website = lead.key, lead.name, facts.website(lead)
            if card.offer and card.offer not in [each.name for each in facts.allowance(brain, lead, rungs).offerable]:
                card.reasons = [f"“{card.offer}” may no longer be offered."]
                card.why_now, card.hook, card.offer, card.by_model = facts.why_now(card.quotes), "", "", False
        standing.append((card, withheld))
    return standing


def hindrance(brain: Brain, lead: LeadView | None, card: Card) -> str:
    if lead is None:
        return "Its lead is gone."
    if objection := selecting.objection(brain, lead):
        return objection
    if not {quote["signal"] for quote in card.quotes} <= {signal["key"] for signal in lead.signals}:
        return "It quotes a signal that is no longer this lead's."
    return ""


def pick(now: datetime, run: int) -> list[Card]:
    """Fill the week's empty places with plain cards, and give those that this run has written."""
    ranking.refresh()
    week = week_of(now)
    if Card.objects.filter(week=week).count() < MOST_A_WEEK and not have_been_mailed(now):
        # The search can be long, so it holds no lock. A racing run can take no more than the places that it fills.
        best = list(islice(_candidates(Brain(now), week), MOST_A_WEEK))
        with transaction.atomic():
            take_turns("cards")
            taken = list(Card.objects.filter(week=week).values_list("lead", flat=True))
            unplaced = (card for card in best if card.lead not in taken)
            for place, card in zip(range(len(taken) + 1, MOST_A_WEEK + 1), unplaced, strict=False):
                card.place, card.run = place, run
                card.save()
    return list(Card.objects.filter(run=run))


def foreseen(now: datetime) -> list[Card]:
    """What `pick` would add now, unsaved. A page waits for it, so it looks no further than the top leads."""
    week = week_of(now)
    places = 0 if have_been_mailed(now) else MOST_A_WEEK - Card.objects.filter(week=week).count()
    return list(islice(_candidates(Brain(now), week, FORESEEN_AMONG), places))


def _candidates(brain: Brain, week: date, among: int | None = None) -> Iterator[Card]:
    this_week = {brain.resolve(key) for key in Card.objects.filter(week=week).values_list("lead", flat=True)}
    told = defaultdict(set)  # A dead card told nobody anything.
    for key, signals in Card.objects.filter(state=Card.State.READY).values_list("lead", "signals"):
        told[brain.resolve(key)].update(signals)
    for lead in listing.each(brain, listing.ranked(brain).filter(shelf=Ranking.Shelf.OPEN)[:among]):
        if lead.key in this_week or lead.score.value <= 0 or selecting.objection(brain, lead):
            continue
        if quotes := facts.quotes(selecting.news(lead, told[lead.key], brain.now)):
            yield Card(
                lead=lead.key,
                name=lead.name,
                week=week,
                signals=[signal["key"] for signal in lead.signals],
                quotes=quotes,
                website=facts.website(lead),
                temperature=facts.allowance(brain, lead, {}).temperature,
                why_now=facts.why_now(quotes),
                ask_for=facts.ask_for(brain, lead, quotes),
            )
