from django.apps import AppConfig


class TeamConfig(AppConfig):
    """Sets up the sales loops as one team, whose Chief of Staff answers questions about it."""

    name = "loops.sales.team"
    label = "staff"

    def ready(self) -> None:
        from loops.engine.applying import definition_changed
        from loops.sales.team import agents, slack, tools
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.notices import NOTICE_SOURCES

        BUILT_IN_TOOLS.add(
            tools.who_asked,
            tools.what_needs_a_person,
            tools.get_deliveries,
            tools.list_runs,
            tools.get_run,
            tools.latest_sunday_note,
            tools.list_agents,
            tools.start_agent,
        )
        NOTICE_SOURCES.add(slack.unanswered_notices)
        definition_changed.connect(agents.install_with_the_first_model)
