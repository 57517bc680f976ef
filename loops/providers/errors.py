from loops.providers.messages import Usage


class ModelError(Exception):
    """The call failed, and trying again will not help. The message gives the cause, then the fix."""

    def __init__(self, message: str, *, maybe_billed: bool = False, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed or usage is not None
        self.usage = usage
        """What the failed call used, if the provider said."""


class Outage(ModelError):
    """The provider is down, overloaded or limiting our rate. A later try may succeed."""

    def __init__(
        self, message: str, *, retry_after: float | None = None, maybe_billed: bool = False, usage: Usage | None = None
    ) -> None:
        super().__init__(message, maybe_billed=maybe_billed, usage=usage)
        self.retry_after = retry_after


class BadRequest(ModelError):
    """The provider will not take what this request says, as when a filter stops it. It may well take another."""


class ContextOverflow(BadRequest):
    """The conversation is longer than the model can read."""
