from importlib import import_module

from django.apps import AppConfig


class DeliveryConfig(AppConfig):
    name = "loops.delivery"

    def ready(self) -> None:
        for module in ["notices", "retrying", "tools"]:
            import_module(f"{self.name}.{module}")
