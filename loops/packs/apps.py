from django.apps import AppConfig


class PacksConfig(AppConfig):
    """Installs the ready-made loops, and keeps them up to date."""

    name = "loops.packs"

    def ready(self) -> None:
        from loops.engine.applying import definition_changed
        from loops.packs import updating

        definition_changed.connect(updating.follow_definition)
