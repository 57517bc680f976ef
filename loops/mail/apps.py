from django.apps import AppConfig


class MailConfig(AppConfig):
    """Sends mail to teammates, and records whether it arrived."""

    name = "loops.mail"
    label = "delivery"

    def ready(self) -> None:
        from loops.engine.transitions import run_ended
        from loops.mail import deliveries, sending
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.notices import NOTICE_SOURCES

        BUILT_IN_TOOLS.add(sending.send_mail)
        NOTICE_SOURCES.add(deliveries.problem_notices)
        run_ended.connect(sending.stop_with_the_run)
