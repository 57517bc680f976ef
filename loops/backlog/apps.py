from django.apps import AppConfig


class BacklogConfig(AppConfig):
    """Keeps the work that a run could not finish, so that a later run tries it again."""

    name = "loops.backlog"

    def ready(self) -> None:
        from loops.backlog import jobs
        from loops.engine.applying import definition_changed
        from loops.engine.loop_spec import walk_finished
        from loops.engine.transitions import run_ended
        from rulings.notices import NOTICE_SOURCES

        NOTICE_SOURCES.add(jobs.leftover_notices)
        walk_finished.connect(jobs.record_before_success)
        run_ended.connect(jobs.record_after_giving_up)
        definition_changed.connect(jobs.retry_with_a_new_model)
