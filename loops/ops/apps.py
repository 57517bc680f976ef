from django.apps import AppConfig


class OpsConfig(AppConfig):
    """Watches whether the console is well, and whether its safeguards still mean anything."""

    name = "loops.ops"
    label = "watchers"

    def ready(self) -> None:
        from loops.ops import findings
        from rulings.notices import NOTICE_SOURCES

        NOTICE_SOURCES.add(findings.finding_notices)
