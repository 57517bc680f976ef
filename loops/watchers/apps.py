from django.apps import AppConfig


class WatchersConfig(AppConfig):
    """Watches whether the console is well, and whether its safeguards still mean anything."""

    name = "loops.watchers"

    def ready(self) -> None:
        from loops.watchers import findings
        from rulings.notices import NOTICE_SOURCES

        NOTICE_SOURCES.add(findings.undismissed)
