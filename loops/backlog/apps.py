from importlib import import_module

from django.apps import AppConfig


class BacklogConfig(AppConfig):
    name = "loops.backlog"

    def ready(self) -> None:
        for module in ["notices", "recording"]:
            import_module(f"{self.name}.{module}")
