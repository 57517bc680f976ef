"""What the relay needs to know of a protocol. A protocol is one subclass of `Protocol`, with one of `ReplyStream`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from loops.providers.messages import Reply, ToolCall
from loops.providers.spec import ModelSpec
from rulings.base.errors import Refused

Json = dict[str, Any]

MOST_PROVIDER_TOOL_USES = 5
"""How often the provider may run its own tools for one request."""


class Rejected(Refused):
    """A request that the gateway turns away, with the status and the code of its answer."""

    def __init__(
        self, cause: str, fix: str = "", *, status: int = 400, code: str = "", retry_after: int | None = None
    ) -> None:
        super().__init__(cause, fix)
        self.status, self.code = status, code
        self.retry_after = retry_after
        """The seconds after which the same request may succeed. With none, the client is told not to try again."""


class Unreadable(ValueError):
    """The provider's reply is not in the protocol's form, so nobody can say which tool calls it holds."""


class Declined(Unreadable):
    """The provider sent an error with the status 200, and the model had written nothing."""

    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.error = error


class Message(NamedTuple):
    """One message of a conversation, in the terms that all protocols share."""

    role: Literal["system", "user", "assistant", "tool"]
    """`user` is for a person's words. What a client adds by itself, such as a reminder, is `system`."""
    text: str
    """An image or a file is named in brackets, as in `[image]`."""
    calls: tuple[ToolCall, ...] = ()
    """The tool calls of an assistant's message. All that the assistant said in one turn is one message."""
    call_id: str = ""
    """The call that a tool's message answers."""
    is_error: bool = False


class Piece(NamedTuple):
    """A part of a request that the model reads, such as one message or one tool's definition."""

    serialized: bytes
    """Two pieces with the same bytes take the same tokens."""
    most_tokens: int | None
    """A token for each byte of text, and the most for each image. It is None for a document, which has no bound."""


@dataclass(frozen=True)
class AgentRequest:
    """What a request for a model's reply asks for."""

    model: str
    streams: bool
    messages: Sequence[Message]
    """The whole conversation in order, beginning with the system prompt."""
    pieces: Sequence[Piece]
    """Together, these cover all that the model reads."""
    output_tokens: int | None = None
    """The limit that the client put on the reply."""
    thinking_tokens: int = 0
    """The thinking budget, which the output limit must exceed."""
    reasons: bool = False
    """The request asks the model to reason, so it needs a generous output limit."""
    long_cache: bool = False
    """The request asks for cache writes that last an hour, which cost more."""
    trims: bool = False
    """The provider may leave parts of the history unread, so its count says nothing of what they take."""
    least_window: int = 0
    """The context window that the request asks for, which may be above the model's published one."""
    provider_tools: Collection[str] = ()
    """The tools that the provider would run itself, named without a date, such as `web_search`."""
    provider_tool_uses: int = MOST_PROVIDER_TOOL_USES
    """How often it may run them, which is more for those that take no limit."""
    output_limit_per_round: bool = False
    """The output limit starts afresh after each use."""
    session: str = ""
    """The client's own name for its session, from a header."""


class FixedCall(ToolCall):
    """A call that the provider makes as the model wrote it, once the client agrees. So it cannot carry an edit."""


class Answer(NamedTuple):
    """A provider's whole reply."""

    reply: Reply
    """Every action that the client would take is among `calls`. A call that takes free text has `{"input": TEXT}`."""
    provider_tool_uses: Mapping[str, int] = {}
    """How often the provider ran each of its own tools."""


class Verdict(NamedTuple):
    """What becomes of one tool call in a reply."""

    send: bool
    arguments: Json | None = None
    """A person's edit, which replaces the model's arguments."""
    note: str = ""
    """Words to add to the reply's text."""


SEND = Verdict(send=True)


class Event(NamedTuple):
    """One server-sent event. Its name is empty if it has none."""

    name: str
    data: str

    def encode(self) -> bytes:
        lines = [f"event: {self.name}"] if self.name else []
        return "\n".join([*lines, *(f"data: {line}" for line in self.data.split("\n")), "\n"]).encode()


class ReplyStream(ABC):
    """One streamed reply on its way to the agent. It passes text at once, and holds tool calls and the ending.

    Its output depends only on the events that it is fed, so a stored reply is sent again by feeding a new one.
    """

    ended: bool = False
    """The provider has sent its last event, so `answer` and `release` can be called."""
    error: str = ""
    """The provider's words, if it gave up in the middle of the stream."""
    began: bool = False
    """The provider has started on a reply, so the call may be billed."""

    @abstractmethod
    def feed(self, event: Event) -> Sequence[Event]:
        """Take the provider's next event, and return those that may go out now. Raise `Unreadable` for a bad one."""

    def close(self) -> None:  # noqa: B027
        """Take note that the provider closed the stream, which some servers do in place of a last event."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The reply's words so far."""

    @abstractmethod
    def answer(self) -> Answer:
        """Return the whole reply, or raise `Unreadable`."""

    @abstractmethod
    def release(self, verdicts: Sequence[Verdict]) -> Sequence[Event]:
        """Return the rest of a well-formed stream, given a verdict for each call. With all `SEND`, nothing changes."""

    @abstractmethod
    def keep_alive(self) -> bytes:
        """Return bytes that change nothing, and that keep the protocol's clients waiting."""

    @abstractmethod
    def break_off(self, why: Rejected) -> Sequence[Event]:
        """Return the events that end the stream as an error."""


class Protocol(ABC):
    provider: ClassVar[str]
    """The provider whose model definitions speak it."""
    path: ClassVar[str]
    """Its address under `/v1`, both here and at the provider."""
    counting_path: ClassVar[str | None] = None
    """The address at which the provider counts a request's tokens for nothing."""
    forwarded_headers: ClassVar[tuple[str, ...]]
    """The lower-case beginnings of the names of the client's headers that the provider gets."""

    @abstractmethod
    def read_request(self, body: Json, headers: Mapping[str, str]) -> AgentRequest:
        """Read a request. Raise `Rejected` if it is malformed, or asks for what cannot be priced or bounded."""

    def check_model(self, model: ModelSpec) -> None:  # noqa: B027
        """Raise `Rejected` if no request to this model can be bounded."""

    @abstractmethod
    def for_provider(self, body: Json, model: ModelSpec, output_tokens: int, advice: str) -> Json:
        """Return a copy of the request with the provider's name for the model, this output limit and the advice."""

    def as_first_sent(self, body: Json) -> Json | None:
        """If a client added to this request when it sent it again after a broken stream, return it as it was."""
        return None

    def second_try(self, sent: bytes, headers: Mapping[str, str], refusal: str) -> tuple[Json, dict[str, str]] | None:
        """Return a body and headers to send instead, if the provider refused these over a change of the gateway's."""
        return None

    @abstractmethod
    def read_reply(self, body: Json) -> Answer:
        """Read a reply that was not streamed, or raise `Unreadable`."""

    @abstractmethod
    def amend(self, body: Json, verdicts: Sequence[Verdict]) -> Json:
        """Return a well-formed copy of such a reply, given a verdict for each of its calls."""

    @abstractmethod
    def stream(self, body: Json) -> ReplyStream:
        """Return a reader for the streamed reply to the agent's request. It keeps no reference to the request."""

    @abstractmethod
    def error(self, why: Rejected) -> Json:
        """Return the body of an error in the protocol's own form."""

    @abstractmethod
    def model_list(self, names: Sequence[str]) -> Json:
        """Return the body of `GET /v1/models`."""


class ConvertsStreams(Protocol):
    """A protocol whose clients ask for a whole reply when a stream breaks, so a stored reply must go out either way."""

    @abstractmethod
    def as_whole(self, events: Sequence[Event]) -> Json:
        """Return the body that says the same as a stream that has ended."""

    @abstractmethod
    def as_events(self, body: Json) -> Sequence[Event]:
        """Return the stream that says the same as a whole reply."""


def sent_text(text: str, verdicts: Sequence[Verdict]) -> str:
    """Return a reply's text as the agent gets it, with the notes of the verdicts after it."""
    return "\n\n".join(filter(None, [text, *(verdict.note for verdict in verdicts)]))
