"""What the scenes about selling share: a sweep that finds given items, and a note with its verdict."""

from datetime import datetime

from django.utils import timezone
from django.utils.text import slugify

from console.demo.prospects import Prospect
from console.demo.stage import Stage
from loops.brain import writing
from loops.brain.contracts import Company
from loops.hunting import inbox, sweeping
from loops.hunting.models import Venue
from loops.hunting.sources.base import Found
from loops.reader import answers, notes
from rulings.people.models import User


def sweep(stage: Stage, items: list[tuple[str, str, str]]) -> None:
    """Each item is a venue, a title and a text. A title that begins "Name:" is that company's own post."""
    now, names = timezone.now(), sorted({venue for venue, _, _ in items})
    for name in names:
        inbox.receive(name, [_found(venue, title, text, now) for venue, title, text in items if venue == name])
    sweeping.sweep_here(stage.operator, names)
    # Or another scene's scheduler would record every hour until the next of these as missed.
    Venue.objects.update(due_at=stage.end)


def look_up(stage: Stage, prospects: list[Prospect]) -> None:
    """The companies have no sites to read, so their facts are given."""
    writing.write([_company(each, timezone.now()) for each in prospects], by=stage.owner.username)


def write_note(by: User, lead: str, text: str, meant: str | None) -> None:
    """`meant` is the status that its writer then gives. With "" they give none, and with None they are yet to say."""
    note = notes.add(by, lead, text, here=True)
    saw = note.readings.values_list("pk", flat=True).first()
    if meant:
        answers.answer(by, note, saw, meant)
    elif meant is not None:
        answers.decline(by, note, saw)


def _found(venue: str, title: str, text: str, now: datetime) -> Found:
    link = f"https://{venue}.example/{slugify(title)}"
    return Found(title=title, text=text, link=link, company=title.rpartition(":")[0], published_at=now)


def _company(prospect: Prospect, read_at: datetime) -> Company:
    name, industry, size, location = prospect
    key = writing.lead_key(name)
    facts = {
        "domain": (f"{key}.example", f"Write to us at {key}.example."),
        "industry": (industry, f"{name} is a made-up {industry} company."),
        "size": (size, f"We are a crew of {size}."),
        "location": (location, f"Our address is {location}."),
    }
    quoted = {field: {"value": value, "quote": quote} for field, (value, quote) in facts.items()}
    return Company.model_validate({"key": key, "name": name, "enriched_at": read_at, **quoted})
