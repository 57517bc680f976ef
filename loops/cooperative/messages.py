"""What an agent and the console say to each other."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from loops.tools.base import NAME_PATTERN, Effect

Tokens = Annotated[int, Field(ge=0, le=10**9)]


class Message(BaseModel, extra="forbid", use_attribute_docstrings=True):
    pass


class Opening(Message):
    loop: str = Field(max_length=64)
    """A loop that is defined as `cooperative`."""
    input: Any = None
    key: str = Field("", max_length=200)
    """Opening again with the same key gives the same run."""


class ToolRequest(Message):
    tool: str = Field(pattern=f"^{NAME_PATTERN}$")
    args: dict[str, Any] = {}
    effect: Effect = "once"
    approval: bool = False
    """Wait for a person, even if neither the loop nor a ruling asks for that."""


class ModelRequest(Message):
    model: str = Field("default", max_length=64)
    """A model that is defined here. It gives the price, the address and the longest reply."""
    input_tokens: Tokens
    """The most that the prompt can hold. Its length in bytes is safe."""


class Used(Message):
    input: Tokens
    """Cached and cache-written tokens included."""
    output: Tokens
    cached: Tokens = 0
    cache_write: Tokens = 0


class CallReport(Message):
    result: Any = None
    error: str | None = None
    usage: Used | None = None
    """Of a model call. Without it, the call is charged at its reservation."""


class Closing(Message):
    output: Any = None
    error: str | None = None
    """Ends the run as failed."""


class Answer(Message):
    answer: Literal["allowed", "refused", "wait", "halted", "over"]
    """Only `allowed` lets the call be made. `over` is for one that has been made already."""
    why: str = ""
    again: bool = False
    """This call was allowed before. Make it only if you know that you have not."""
    edits: dict[str, Any] = {}
    """The arguments that a person changed. The call is allowed only with these values."""
    ruling: int | None = None
    pause: str | None = None
    reason: str | None = None
    """Why the run halted, by name."""
    instructions: str = ""
    """Advisory rulings, for the end of a model's system prompt."""
    max_output_tokens: int | None = None
    """What was reserved for a model's reply."""
    result: Any = None
    """Of a call that is over."""
