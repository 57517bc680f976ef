"""Giving leads verdicts, for tests. Move the clock after a change: a verdict of the same instant is not fresh."""

from datetime import UTC, datetime
from itertools import count

from django.db import transaction
from django.utils import timezone

from loops.sales.brain import writing
from loops.sales.calibration import decisions, parameters
from loops.sales.calibration.models import Calibration
from loops.sales.venues import managing
from rulings.feedback.models import Note, Verdict, feedback_given
from rulings.law.drafts import Draft
from rulings.law.recording import record
from tests.sales.brain.knowledge import add_lead

SUNDAY = datetime(2026, 6, 7, 12, tzinfo=UTC)
WON, LOST, UNFIT, IDLE = "closed-won", "closed-lost", "bad-fit", "not-in-market"

_serial = count(1)


@transaction.atomic
def give_verdict(leads, status, note=""):
    """To one lead, or to each of a list, by key."""
    verdicts = []
    for about in (f"lead:{key}" for key in ([leads] if isinstance(leads, str) else leads)):
        words = Note.objects.create(about=about, text=note, author="teammate") if note else None
        verdicts.append(Verdict(about=about, status=status, how=Verdict.How.ANSWERED, by="teammate", note=words))
    Verdict.objects.bulk_create(verdicts)
    feedback_given.send(Verdict, about=[verdict.about for verdict in verdicts])


def judge(by, venue, status, number, note=""):
    """So many imported leads of a venue, which is made if need be, each with this verdict. Gives their keys."""
    managing.ensure_inbox(by, venue)
    keys, now = [f"{venue}-{next(_serial)}" for _ in range(number)], timezone.now()
    writing.write([each for key in keys for each in writing.new_lead(key, key, venue, now, imported=True)], by="test")
    give_verdict(keys, status, note)
    return keys


def judge_found(venue, status, number, note="", **facts):
    """The same of leads that each have a signal of the family `funding` and the phrase `raises`. Slower."""
    keys = [add_lead(f"{venue} {next(_serial)}", venue=venue, **facts) for _ in range(number)]
    give_verdict(keys, status, note)
    return keys


def good_and_poor(by):
    """Just enough to raise `venue:good` and lower `venue:poor`. Gives the poor one's leads."""
    judge(by, "good", WON, 10)
    return judge(by, "poor", IDLE, 10)


def pending(parameter):
    return Calibration.objects.pending().filter(parameter=parameter).first()


def apply_pending(by, parameter):
    calibration = pending(parameter)
    return decisions.apply(by, calibration, calibration.digest)


def weight(parameter):
    return parameters.weights().get(parameter, 1)


def rule(owner, kind, **fields):
    return record(owner, [Draft.model_validate({"text": "So ruled.", "rule": {"kind": kind, **fields}})])[0]
