from django.apps import AppConfig


class ProposalsConfig(AppConfig):
    """Holds the machine's proposals to change case law, until the owner answers them."""

    name = "rulings.proposals"

    def ready(self) -> None:
        from rulings.notices import NOTICE_SOURCES
        from rulings.proposals import filing

        NOTICE_SOURCES.add(filing.pending_proposals)
