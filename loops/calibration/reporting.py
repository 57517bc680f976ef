"""Gathering the Sunday note, and keeping it."""

from collections import Counter
from datetime import date, datetime, time, timedelta

from django.db.models import Q

from loops.brain.models import Ranking, Record
from loops.brain.reading import Brain, in_batches
from loops.calibration import proposing, tallies
from loops.calibration.control import FRESH_FOR
from loops.calibration.cycle import Outcome, sunday_of
from loops.calibration.evidence import parts_of
from loops.calibration.joining import Survey
from loops.calibration.models import Calibration, Week
from loops.calibration.report import ChainHead, Change, OpenProposal, ReaderRecord, Report
from loops.calibration.sentences import sentence
from loops.hunting import health
from loops.reader import accuracy
from rulings.feedback.models import Verdict
from rulings.law import book
from rulings.proposals.models import Proposal
from rulings.workspace.models import zone

WEEK = timedelta(weeks=1)


def read(week: Week | None) -> Report | None:
    return Report.model_validate(week.report) if week and week.report else None


def sundays(now: datetime) -> list[date]:
    """Latest first, back to the first cycle, with those that were missed. This week is one once its cycle has run."""
    if not (held := list(Week.objects.values_list("sunday", flat=True))):
        return []
    last = max(held[0], sunday_of(now) - WEEK)
    return [last - back * WEEK for back in range((last - held[-1]) // WEEK + 1)]


def write(outcome: Outcome) -> Report:
    """File the week's proposals, then write its note."""
    survey, week, now = outcome.survey, outcome.week, outcome.survey.now
    last = read(Week.objects.filter(sunday__lt=week.sunday, report__isnull=False).first())
    # From the last note and not from Monday, or what people apply on a Sunday afternoon would be in no note.
    since = last.written_at if last else datetime.combine(week.sunday - timedelta(days=6), time.min, zone())
    brain, venues, parameters = Brain(now), health.report(now), survey.parameters()
    troubled = tallies.troubled(venues, last.troubled if last else [], week.sunday)
    unchecked = proposing.propose(survey, troubled, week.sunday)
    record, rulings = accuracy.measure(), book.current().rulings
    report = Report(
        sunday=week.sunday,
        written_at=now,
        automatic=survey.policy.automatic,
        verdicts=len(survey.verdicts),
        new_verdicts=_new_verdicts(survey, last),
        last_verdict=survey.last_verdict,
        changes=_changes(since),
        on_probation=Calibration.objects.on_probation().count(),
        gates=tallies.gates({standing.name: evidence.figures for standing, evidence in parameters}),
        yield_days=health.HISTORY.days,
        channels=tallies.channels(survey.verdicts, _sweeps(venues), _tier_one(brain)),
        troubled=troubled,
        reader=ReaderRecord(answered=record.answered, right=record.right, unfit=accuracy.unfit().count()),
        strays=tallies.strays(_strays(survey, brain)),
        proposals=[OpenProposal(proposal=p.pk, title=p.title, state=p.state) for p in Proposal.objects.open()],
        unchecked=unchecked,
        head=ChainHead(number=rulings[-1].number, hash=rulings[-1].hash) if rulings else None,
    )
    week.report = report.model_dump(mode="json")
    Week.objects.filter(pk=week.pk, calibrated_at=now).update(report=week.report)  # Unless a later run overtook it.
    return report


def _new_verdicts(survey: Survey, last: Report | None) -> int:
    """They are counted by id, since an imported verdict bears a date from long before it was recorded."""
    if last is None:
        return len(survey.verdicts)
    if last.last_verdict is None:  # That note does not say what it had seen. These are new for certain.
        return max(sum(each.at > last.written_at for each in survey.verdicts), len(survey.verdicts) - last.verdicts)
    return sum(parts_of(each.key)[1] > last.last_verdict for each in survey.verdicts)


def _changes(since: datetime) -> list[Change]:
    """From the table and not from this run, so that a second run loses nothing that the first one moved."""
    lately = Q(state=Calibration.State.PENDING) | Q(applied_at__gt=since) | Q(closed_at__gt=since)
    found = Calibration.objects.filter(lately).exclude(state=Calibration.State.SUPERSEDED)
    return [
        Change(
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


def _strays(survey: Survey, brain: Brain) -> list[tuple[str, str]]:
    """Those on a lead that had no signal by then, and those on a lead that is gone."""
    unjoined = {parts_of(verdict.key)[0] for verdict in survey.verdicts if not verdict.channels}
    recent = Verdict.objects.filter(about__startswith="lead:", at__gt=survey.now - FRESH_FOR, at__lte=survey.now)
    status_of = {
        brain.resolve(about.removeprefix("lead:")): status for about, status in recent.values_list("about", "status")
    }
    leads = Record.objects.filter(kind="lead").values_list("key", flat=True)
    known = {key for keys in in_batches(status_of) for key in leads.filter(key__in=keys)}
    return [(lead, status) for lead, status in status_of.items() if lead in unjoined or lead not in known]
