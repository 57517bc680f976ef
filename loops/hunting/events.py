"""The event watcher's tools: where funding and new leaders are announced, and which have been."""

from datetime import timedelta
from typing import Annotated, Any

from django.db.models import Q
from pydantic import Field

from loops.brain.reading import Brain
from loops.engine.definitions import store
from loops.hunting import sweeping
from loops.hunting.spec import VenueSpec
from loops.tools import tool

TYPES = ("funding", "leadership")
MOST_READ = 5000
MOST_EVENTS = 100


@tool(effect="read")
def news_venues() -> list[str]:
    """The venues that may carry news, due or not: all that are fetched, but for job boards and the retired."""
    active = set(sweeping.active().values_list("name", flat=True))
    fetched = (venue for venue in store.all_of(VenueSpec) if venue.reader.is_fetched and not venue.reader.is_board)
    return [venue.name for venue in fetched if venue.name in active]


@tool(effect="read")
def recent_events(days: Annotated[int, Field(ge=1, le=90)] = 7) -> list[dict[str, Any]]:
    """The latest funding rounds and appointments, each with its headline. `lead` is null if it names no company."""
    brain = Brain()
    signals = brain.records("signal", Q(at__gte=brain.now - timedelta(days=days)), latest=MOST_READ)
    events = [signal for signal in signals if signal["type"] in TYPES][:MOST_EVENTS]
    return [
        {"lead": event.get("lead") and brain.resolve(event["lead"])}
        | {field: event.get(field) for field in ["type", "date", "quote", "link", "venue"]}
        for event in events
    ]
