"""Joining each verdict back through its lead to the venues, families and phrases that found it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from django.db.models import Max

from loops.brain.models import Record
from loops.brain.reading import Brain, LeadView, in_batches
from loops.calibration import parameters
from loops.calibration.control import FRESH_FOR, Standing
from loops.calibration.evidence import Evidence, Judged, key_of, weigh
from loops.calibration.rule_kinds import Policy
from loops.engine.definitions import store
from loops.hunting.spec import VenueSpec
from rulings.feedback.models import Verdict


class Said(NamedTuple):
    id: int
    status: str
    at: datetime


class Survey:
    """The law and the verdicts of the last 26 weeks, read once."""

    def __init__(self, now: datetime, counting_back_from: datetime | None = None) -> None:
        self.now, self.policy, self._anchor = now, Policy(now), counting_back_from or now
        self.last_verdict: int = Verdict.objects.aggregate(last=Max("pk", default=0))["last"]
        horizon = self._anchor - FRESH_FOR
        recent = Verdict.objects.filter(about__startswith="lead:", at__gt=horizon).order_by()
        leads = (about.removeprefix("lead:") for about in recent.values_list("about", flat=True).distinct())
        self.verdicts = [each for each in joined(leads, self.policy, now) if each.at > horizon]

    def evidence(self, standing: Standing) -> Evidence:
        return weigh(standing.name, self.verdicts, standing.fresh_since(self._anchor))

    def parameters(self, of: Iterable[str] | None = None) -> list[tuple[Standing, Evidence]]:
        """Each as it stands at this call, since a change of one makes its verdicts stale."""
        return [(standing, self.evidence(standing)) for standing in parameters.standings(self.policy, of)]


def joined(leads: Iterable[str], policy: Policy, now: datetime) -> list[Judged]:
    """The one verdict of each of these leads, oldest first. Leads that people have merged are one lead."""
    brain, channel_of = Brain(now), {venue.name: venue.channel for venue in store.all_of(VenueSpec)}
    found = []
    for keys in in_batches({brain.resolve(lead) for lead in leads}, 2000):
        views = brain.leads(keys)
        imported_from = _venues_of_imports(alias for lead in views for alias in lead.aliases)
        for lead, verdict in _with_verdicts(views, now):
            fit = {f"fit:{term.criterion.name}": term.met for term in lead.score.fit_terms if term.met is not None}
            channels = frozenset(_channels(lead, verdict.at, channel_of, imported_from))
            worth = policy.worth.get(verdict.status)
            found.append(Judged(key_of(lead.key, verdict.id), verdict.at, verdict.status, worth, channels, fit))
    return sorted(found, key=lambda each: (each.at, each.key))


def _with_verdicts(leads: list[LeadView], now: datetime) -> Iterator[tuple[LeadView, Said]]:
    """The latest status, as it was first given. To say "still talking" every month is no new evidence."""
    key_by_subject = {subject: lead.key for lead in leads for subject in lead.subjects}
    history = defaultdict(list)
    verdicts = Verdict.objects.filter(about__in=key_by_subject, at__lte=now).reverse()
    for about, *said in verdicts.values_list("about", *Said._fields):
        history[key_by_subject[about]].append(Said(*said))
    for lead in leads:
        if latest_first := history[lead.key]:
            yield lead, _first_of_the_last_status(latest_first)


def _first_of_the_last_status(latest_first: list[Said]) -> Said:
    return list(takewhile(lambda said: said.status == latest_first[0].status, latest_first))[-1]


def _venues_of_imports(aliases: Iterable[str]) -> dict[str, str]:
    """A lead's view does not say where those that were merged into it came from."""
    stored = Record.objects.filter(kind="lead", key__in=list(aliases)).values_list("key", "data")
    return {key: data["venue"] for key, data in stored if data.get("imported")}


def _channels(
    lead: LeadView, by: datetime, channel_of: Mapping[str, str], imported_from: Mapping[str, str]
) -> Iterator[str]:
    for venue in filter(None, [lead.get("imported") and lead.get("venue"), *map(imported_from.get, lead.aliases)]):
        yield f"venue:{channel_of.get(venue, venue)}"
    for signal in lead.signals:
        if datetime.fromisoformat(signal["found_at"]) <= by:
            yield f"venue:{signal['channel']}"
            yield f"family:{signal['family']}"
            if phrase := signal.get("phrase"):
                yield f"phrase:{phrase.casefold()}"
