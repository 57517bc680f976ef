from django.apps import AppConfig


class GatewayConfig(AppConfig):
    """Relays the model calls of agents that run elsewhere, and judges the tool calls in the replies."""

    name = "loops.gateway"

    def ready(self) -> None:
        from loops.engine.pauses import pause_decided
        from loops.gateway import mcp_worker

        pause_decided.connect(mcp_worker.wake_decided_call)
