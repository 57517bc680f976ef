from django.apps import AppConfig


class HuntingConfig(AppConfig):
    """Sweeps venues for signs that a company is about to buy."""

    name = "loops.hunting"

    def ready(self) -> None:
        from loops.backlog.jobs import JOBS
        from loops.engine.definitions.applying import definition_changed
        from loops.engine.definitions.store import KINDS
        from loops.hunting import enriching, events, finding, health, inbox, reading_tools, spec, sweeping, venues
        from loops.hunting.sources.base import VENUE_SOURCES
        from loops.hunting.sources.boards import Ashby, Greenhouse, Lever
        from loops.hunting.sources.feed import Feed
        from loops.hunting.sources.hackernews import HackerNews
        from loops.hunting.sources.inbox import Inbox
        from loops.hunting.sources.reddit import Reddit
        from loops.schedules.slots import HAS_WORK
        from loops.tools.catalog import BUILT_IN_TOOLS
        from loops.tools.web import HOST_GUARDS
        from rulings.feedback.models import people_spoke
        from rulings.notices import NOTICE_SOURCES

        KINDS.add(venue=spec.VenueSpec)
        VENUE_SOURCES.add(Greenhouse(), Lever(), Ashby(), Feed(), HackerNews(), Inbox(), Reddit())
        BUILT_IN_TOOLS.add(
            events.news_venues,
            events.recent_events,
            reading_tools.unread_items,
            reading_tools.record_item_reading,
            reading_tools.leads_to_enrich,
            reading_tools.read_lead_site,
            reading_tools.record_lead_facts,
            sweeping.venues_to_sweep,
            sweeping.sweep_venue,
            sweeping.finish_sweep,
        )
        JOBS.add(enriching.FETCHING, enriching.READING, finding.READING)
        NOTICE_SOURCES.add(health.troubled)
        HOST_GUARDS.add(venues.preview_only_what_a_sweep_may_fetch)
        HAS_WORK.add(sweep=sweeping.anything_due)
        definition_changed.connect(venues.follow_definition)
        definition_changed.connect(inbox.forget_removed)
        people_spoke.connect(health.follow_verdicts)
