from django.apps import AppConfig


class DeliveryConfig(AppConfig):
    """Sends mail to teammates, and records whether it arrived."""

    name = "loops.delivery"

    def ready(self) -> None:
        from loops.delivery import notices, retrying, tools
        from loops.engine.transitions import run_ended
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.notices import NOTICE_SOURCES

        BUILT_IN_TOOLS.add(tools.send_mail)
        NOTICE_SOURCES.add(notices.troubled_mail)
        run_ended.connect(retrying.stop_with_the_run)
