from django.apps import AppConfig


class CommandsConfig(AppConfig):
    """Lets any loop run shell commands inside a sandbox."""

    name = "loops.commands"

    def ready(self) -> None:
        from loops.commands import rule_kinds, spec, tools
        from loops.engine.definitions.store import add_fields
        from loops.tools.catalog import BUILT_IN_TOOLS
        from rulings.law.rules import RULE_KINDS

        add_fields("loop", sandbox=(spec.SandboxSpec | None, None))
        RULE_KINDS.add(rule_kinds.WaiveSandbox)
        BUILT_IN_TOOLS.add(tools.command)
