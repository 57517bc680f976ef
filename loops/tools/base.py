"""What the engine needs to know of a tool, wherever it comes from."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from loops.providers.messages import Usage
from rulings.expressions import references

Effect = Literal["read", "idempotent", "once"]
Arguments = dict[str, Any]

DEFAULT_TIMEOUT_SECONDS = 60.0
NAME_PATTERN = r"[A-Za-z0-9_-]{1,64}"  # What both OpenAI and Anthropic accept.


class ToolError(Exception):
    """The call did not work. The message goes to the model, so it should say what to try instead."""


class TryLater(ToolError):
    """The other side turned the call away for now. The run waits, holding no worker, and then makes the call again.

    A tool that names the time decides for itself when to give up. Otherwise the engine backs off for an hour.
    """

    def __init__(self, why: str, at: datetime | None = None) -> None:
        super().__init__(why)
        self.at = at


class OutcomeUnknown(Exception):
    """The call was sent and its answer was lost, so it may or may not have taken effect."""


class NothingHappened(Exception):
    """The tool gave up because the run was interrupted, and left no trace. A resume makes the call again."""


@dataclass(frozen=True)
class Call:
    """The circumstances of one call. A Python tool receives it by annotating a parameter with this class."""

    run_id: int
    loop: str
    key: str
    """The same for every repeat of this call: pass it on as an idempotency key."""
    abandoned: threading.Event = field(default_factory=threading.Event)
    """Set when the run is asked to stop or the time limit passes. A slow tool should then give up."""
    charge: Callable[[Usage, int, int], None] = lambda usage, cost, unknown: None
    """For a tool that `spends`: see `Journal.charge_tool`."""

    @property
    def path(self) -> str:
        """Where the call stands in the run's journal."""
        return self.key.partition("/")[2]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of the arguments."""
    validate: Callable[[Arguments], Arguments]
    """Gives the arguments as JSON values with defaults filled, or raises ToolError. Safe to apply twice."""
    run: Callable[[Arguments, Call], Any]
    """Takes validated arguments and gives a JSON value. It blocks; the engine keeps the time."""
    effect: Effect = "once"
    approval: bool = False
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    polling: bool = False
    """Asking again and again for the same answer is this tool's job, so it never counts as being stuck."""
    refused_when: str | None = None
    """For a tool that returns its refusals: an expression over `result` that is true of them."""
    address: str = ""
    """Of the server that every call goes to, if there is one."""
    asks: Callable[[Arguments, int], str | None] | None = None
    """Given the arguments and the run's id: why this call needs approval, if it does."""
    for_agents: bool = True
    """Otherwise only a `tool` step can call it."""
    spends: bool = False
    """It pays for a model of its own, so it does not start once a limit or a budget is used up."""
    fetches: str = ""
    """The argument that holds the address, or the list of addresses, that it fetches."""
    public: bool = False
    """Its result holds nothing but what it fetched."""
    echoes: bool = False
    """Its result can be of a model's own making, so an address in it does not count as given to an agent."""


def reads_only_the_result(refused_when: str) -> str:
    if {name for name, _ in references(refused_when, expression=True)} != {"result"}:
        raise ValueError("refused_when reads `result` and nothing else, as in: not result.ok")
    return refused_when
