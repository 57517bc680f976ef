"""Gathering the Sunday note, and keeping it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from statistics import fmean

from django.db.models import Q

from loops.sales.brain.models import Ranking, Record
from loops.sales.brain.reading import Brain, in_batches
from loops.sales.calibration import control, proposing
from loops.sales.calibration.control import FRESH_FOR, Figures, JoinedVerdict, kind_of, split_verdict_key
from loops.sales.calibration.cycle import CycleResult, VerdictSnapshot, sunday_of
from loops.sales.calibration.models import Calibration, Week
from loops.sales.calibration.sunday_note import (
    GateSummary,
    LatestRuling,
    NotedChange,
    OpenGate,
    OpenProposal,
    RankedVenue,
    ReaderRecord,
    Stray,
    Strays,
    SundayNote,
    TroubledVenue,
    sentence,
)
from loops.sales.notes import answers
from loops.sales.venues import health
from loops.sales.venues.health import VenueHealth
from rulings.feedback.models import Verdict
from rulings.law import book
from rulings.proposals.models import Proposal
from rulings.workspace.models import zone

# MERGED tallies: The figures of the Sunday note. Pure functions of plain values.


MOST_STRAYS = 20


def gates(counted: Mapping[str, Figures]) -> GateSummary:
    short = {name: figures for name, figures in counted.items() if not control.gate_is_clear(figures)}
    begun = [OpenGate(parameter=name, verdicts=f.verdicts, peers=f.peers) for name, f in short.items() if f.verdicts]
    begun.sort(key=lambda gate: -min(gate.verdicts, control.GATE) - min(gate.peers, control.GATE))
    return GateSummary(
        needed=control.GATE, clear=len(counted) - len(short), approaching=begun, untouched=len(short) - len(begun)
    )


def channels(
    verdicts: Iterable[JoinedVerdict], sweeps: Mapping[str, int], tier_one: Mapping[str, int]
) -> list[RankedVenue]:
    """Ranked by what their verdicts were worth. Yield only orders those that have none, after the rest."""
    worths = defaultdict(list)
    for verdict in verdicts:
        for channel in verdict.channels:
            if kind_of(channel) == "venue" and verdict.worth is not None:
                worths[channel.removeprefix("venue:")].append(verdict.worth)
    means = {name: fmean(each) for name, each in worths.items()}
    yields = {name: tier_one.get(name, 0) / number for name, number in sweeps.items() if number}
    judged = sorted(means, key=lambda name: (-means[name], -len(worths[name]), name))
    unjudged = sorted(sweeps.keys() - means.keys(), key=lambda name: (-yields.get(name, -1), name))
    return [
        RankedVenue(
            name=name,
            rank=place if name in means else None,
            verdicts=len(worths[name]),
            mean_worth=means.get(name),
            tier_one=tier_one.get(name, 0),
            sweeps=sweeps.get(name, 0),
            proxy_yield=yields.get(name),
        )
        for place, name in enumerate([*judged, *unjudged], 1)
    ]


def troubled_venues(
    venues: Iterable[VenueHealth], last_time: Iterable[TroubledVenue], sunday: date
) -> list[TroubledVenue]:
    since = {(venue.name, venue.health): venue.since for venue in last_time}
    return [
        TroubledVenue(
            name=venue.name,
            health=venue.health,
            cause=venue.cause,
            since=since.get((venue.name, venue.health), sunday),
            snoozed=venue.snoozed,
        )
        for venue in venues
        if venue.troubled
    ]


def strays(oldest_first: Sequence[tuple[str, str]]) -> Strays:
    """From each lead's key and status."""
    latest = [Stray(lead=lead, status=status) for lead, status in reversed(oldest_first[-MOST_STRAYS:])]
    return Strays(total=len(oldest_first), latest=latest)


# MERGED reporting: Gathering the Sunday note, and keeping it.


WEEK = timedelta(weeks=1)


def read(week: Week | None) -> SundayNote | None:
    return SundayNote.model_validate(week.report) if week and week.report else None


def sundays(now: datetime) -> list[date]:
    """Latest first, back to the first cycle, with those that were missed. This week is one once its cycle has run."""
    if not (held := list(Week.objects.values_list("sunday", flat=True))):
        return []
    last = max(held[0], sunday_of(now) - WEEK)
    return [last - back * WEEK for back in range((last - held[-1]) // WEEK + 1)]


def write(outcome: CycleResult) -> SundayNote:
    """File the week's proposals, then write its note."""
    survey, week, now = outcome.survey, outcome.week, outcome.survey.now
    last = read(Week.objects.filter(sunday__lt=week.sunday, report__isnull=False).first())
    # From the last note and not from Monday, or what people apply on a Sunday afternoon would be in no note.
    since = last.written_at if last else datetime.combine(week.sunday - timedelta(days=6), time.min, zone())
    brain, venues, parameters = Brain(now), health.report(now), survey.parameters()
    troubled = troubled_venues(venues, last.troubled if last else [], week.sunday)
    unchecked = proposing.propose(survey, troubled, week.sunday)
    record, rulings = answers.measure_accuracy(), book.current().rulings
    report = SundayNote(
        sunday=week.sunday,
        written_at=now,
        automatic=survey.policy.automatic,
        verdicts=len(survey.verdicts),
        new_verdicts=_new_verdicts(survey, last),
        last_verdict=survey.last_verdict,
        changes=_changes(since),
        on_probation=Calibration.objects.on_probation().count(),
        gates=gates({standing.name: evidence.figures for standing, evidence in parameters}),
        yield_days=health.HISTORY.days,
        channels=channels(survey.verdicts, _sweeps(venues), _tier_one(brain)),
        troubled=troubled,
        reader=ReaderRecord(answered=record.answered, right=record.right, unfit=answers.unfit_readings().count()),
        strays=strays(_strays(survey, brain)),
        proposals=[OpenProposal(proposal=p.pk, title=p.title, state=p.state) for p in Proposal.objects.open()],
        unchecked=unchecked,
        head=LatestRuling(number=rulings[-1].number, hash=rulings[-1].hash) if rulings else None,
    )
    week.report = report.model_dump(mode="json")
    Week.objects.filter(pk=week.pk, calibrated_at=now).update(report=week.report)  # Unless a later run overtook it.
    return report


def _new_verdicts(survey: VerdictSnapshot, last: SundayNote | None) -> int:
    """They are counted by id, since an imported verdict bears a date from long before it was recorded."""
    if last is None:
        return len(survey.verdicts)
    if last.last_verdict is None:  # That note does not say what it had seen. These are new for certain.
        return max(sum(each.at > last.written_at for each in survey.verdicts), len(survey.verdicts) - last.verdicts)
    return sum(split_verdict_key(each.key)[1] > last.last_verdict for each in survey.verdicts)


def _changes(since: datetime) -> list[NotedChange]:
    """From the table and not from this run, so that a second run loses nothing that the first one moved."""
    lately = Q(state=Calibration.State.PENDING) | Q(applied_at__gt=since) | Q(closed_at__gt=since)
    found = Calibration.objects.filter(lately).exclude(state=Calibration.State.SUPERSEDED)
    return [
        NotedChange(
            calibration=each.pk,
            parameter=each.parameter,
            old=each.old,
            new=each.new,
            state=each.state,
            by=each.closed_by or each.applied_by,
            moved=each.applied_at is not None and each.applied_at > since,
            sentence=sentence(each),
        )
        for each in found.defer("evidence", "peer_evidence")
    ]


def _sweeps(venues: list[health.VenueHealth]) -> Counter[str]:
    sweeps: Counter[str] = Counter()
    for venue in venues:
        if venue.sweeps or not venue.retired:
            sweeps[venue.spec.channel] += sum(not sweep.error for sweep in venue.sweeps)
    return sweeps


def _tier_one(brain: Brain) -> Counter[str]:
    """By channel, the leads now in tier one for which it found a signal while those sweeps were made."""
    least = brain.scorer.heat(brain.market.tiers.one) - 1  # With a half-life to spare: the index may lag the weights.
    hot = Ranking.objects.filter(heat__gte=least).values_list("key", flat=True)
    since = brain.now - health.HISTORY
    return Counter(
        channel
        for keys in in_batches(hot, 2000)
        for lead in brain.leads(keys)
        if lead.tier == 1 and not lead.excluded_by
        for channel in {each["channel"] for each in lead.signals if datetime.fromisoformat(each["found_at"]) > since}
    )


def _strays(survey: VerdictSnapshot, brain: Brain) -> list[tuple[str, str]]:
    """Those on a lead that had no signal by then, and those on a lead that is gone."""
    unjoined = {split_verdict_key(verdict.key)[0] for verdict in survey.verdicts if not verdict.channels}
    recent = Verdict.objects.filter(about__startswith="lead:", at__gt=survey.now - FRESH_FOR, at__lte=survey.now)
    status_of = {
        brain.resolve(about.removeprefix("lead:")): status for about, status in recent.values_list("about", "status")
    }
    leads = Record.objects.filter(kind="lead").values_list("key", flat=True)
    known = {key for keys in in_batches(status_of) for key in leads.filter(key__in=keys)}
    return [(lead, status) for lead, status in status_of.items() if lead in unjoined or lead not in known]
