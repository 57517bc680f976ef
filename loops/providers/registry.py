"""The providers that a model may name: the two spoken to over HTTP, and any that answer inside this process."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from loops.providers.messages import Reply, Request
from rulings.extensions import Registry

if TYPE_CHECKING:
    from loops.providers.spec import ModelSpec

USUAL_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}

IN_PROCESS_PROVIDERS: Registry[Callable[["ModelSpec", Request], Reply]] = Registry("model provider")
"""By name, a function that answers for every model written as `name:anything`. It runs on the caller's thread."""
