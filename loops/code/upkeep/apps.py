from django.apps import AppConfig


class UpkeepConfig(AppConfig):
    """Supplies the tools of the ready-made loops that look after a repository."""

    name = "loops.code.upkeep"

    def ready(self) -> None:
        from loops.backlog.jobs import JOBS
        from loops.code.upkeep import tools
        from loops.tools.catalog import BUILT_IN_TOOLS

        BUILT_IN_TOOLS.add(
            tools.pick_repos,
            tools.get_watchlist,
            tools.find_failing_checks,
            tools.take_for_triage,
            tools.take_pull,
            tools.take_failure,
            tools.rerun_checks,
            tools.judge_failure,
            tools.finish_item,
            tools.sum_up_round,
        )
        JOBS.add(tools.TRIAGE)
