from django.apps import AppConfig


class GatewayConfig(AppConfig):
    """Relays the model calls of agents that run elsewhere, and judges the tool calls in the replies."""

    name = "loops.gateway"
