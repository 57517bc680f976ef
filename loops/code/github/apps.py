from django.apps import AppConfig


class GitHubConfig(AppConfig):
    """Reads and writes the issues, pull requests and checks of a repository that is on GitHub."""

    name = "loops.code.github"

    def ready(self) -> None:
        from loops.code.github import forge, tools, webhooks
        from loops.code.repos.merging import FORGES
        from loops.engine.applying import definition_changed
        from loops.tools.catalog import BUILT_IN_TOOLS

        BUILT_IN_TOOLS.add(
            tools.github_list,
            tools.github_read,
            tools.github_logs,
            tools.github_comment,
            tools.github_label,
            tools.github_open_pull,
        )
        FORGES.add(forge.find)
        definition_changed.connect(webhooks.forget_removed)
