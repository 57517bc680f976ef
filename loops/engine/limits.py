from decimal import Decimal

from pydantic import Field

from rulings.specs import Spec


class Limits(Spec):
    """What one run may use. Every run has all of these but the deadline."""

    model_calls: int = Field(25, ge=0, le=100_000)
    """At this limit an agent gets one more call, without tools, for a last answer."""
    usd: Decimal = Field(Decimal(2), ge=0, le=10**6)
    """Dollars spent on model calls."""
    tokens: int = Field(1_000_000, ge=0, le=10**12)
    """Input and output together. Input that is read from a provider's cache does not count."""
    minutes: float = Field(30, gt=0, le=10_080)
    """Of work. Time spent waiting does not count."""
    nodes: int = Field(1000, ge=1, le=1_000_000)
    """Steps walked. One inside a `for_each` or a `repeat` counts each time."""
    parallel_tools: int = Field(10, ge=1, le=100)
    """Tool calls in flight. Others wait their turn."""
    answer_minutes: float | None = Field(None, gt=0, le=525_600)
    """How long a pause may stay open before the run halts as `unanswered`."""
