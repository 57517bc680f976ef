from django.apps import AppConfig


class RetentionConfig(AppConfig):
    """Records how long journals are kept, and who has been erased."""

    name = "rulings.retention"
    label = "keeping"
