"""Giving the Analyst something to report, for tests."""

from datetime import timedelta
from itertools import count

from django.utils import timezone

from loops.sales.brain import ranking
from loops.sales.venues import managing
from loops.sales.venues.models import Venue
from rulings.feedback.models import Note, Reading, Verdict
from tests.sales.brain.knowledge import add_lead

_serial = count(1)


def judge(engine, venue, status, number, **lead):
    managing.ensure_inbox(engine.owner, venue)
    keys = [add_lead(f"Lead {next(_serial)}", venue=venue, **lead) for _ in range(number)]
    for key in keys:
        Verdict.objects.create(about=f"lead:{key}", status=status, how="answered", by="ana")
    ranking.rank(keys)
    return keys


def lopsided(engine):
    judge(engine, "poor", "bad-fit", 10)
    judge(engine, "good", "closed-won", 10)


def silence(engine, name, **more):
    managing.ensure_inbox(engine.owner, name)
    now = timezone.now()
    quiet = {"swept_at": now, "new_item_at": now, "quiet_since": now - timedelta(days=20)}
    Venue.objects.filter(name=name).update(items=5, **quiet, **more)


def answer(offered, meant, about=None):
    note = Note.objects.create(about=about or f"lead:other-{next(_serial)}", text="Not for them.", author="ana")
    reading = Reading.objects.create(note=note, statuses=[offered])
    how = "accepted" if offered == meant else "corrected"
    Verdict.objects.create(about=note.about, status=meant, how=how, note=note, reading=reading, by="ana")


def unfit(*texts):
    for text in texts:
        note = Note.objects.create(about=f"lead:other-{next(_serial)}", text=text, author="ana")
        Reading.objects.create(note=note, unfit=text)
