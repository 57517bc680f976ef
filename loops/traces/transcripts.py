"""One transcript in OpenAI's or Anthropic's message form, as turns that no longer show which it was."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

from loops.engine.values import as_text, digest
from loops.providers.messages import Usage
from loops.tools.schemas import require_json
from rulings.base import text

MOST_MESSAGES = 5000
MOST_CALLS = 5000
UNSPOKEN = ("tool_use", "tool_result", "thinking")


@dataclass
class TranscriptCall:
    id: str
    tool: str
    args: Any
    """The arguments, which are left as text if the model wrote something that is not JSON."""
    answered: bool = False
    result: Any = None
    failed: bool = False


@dataclass
class Turn:
    """One assistant message, which is one model call."""

    text: str
    calls: list[TranscriptCall]
    model: str
    usage: Usage | None


@dataclass
class Aside:
    """Anything else that was said: by the user, by the system midway, or by a tool that nobody had called."""

    name: str
    said: Any


@dataclass
class Transcript:
    id: str = ""
    system: str = ""
    prompt: str = ""
    events: list[Turn | Aside] = field(default_factory=list)
    usage: Usage | None = None
    """The usage of the whole transcript, where it is given apart from the messages."""
    labels: dict[str, Any] = field(default_factory=dict)
    """The other fields of a transcript that has no id, which may be all that tells it from a twin."""

    @property
    def turns(self) -> list[Turn]:
        return [event for event in self.events if isinstance(event, Turn)]

    @property
    def calls(self) -> list[TranscriptCall]:
        return [call for turn in self.turns for call in turn.calls]

    def fingerprint(self) -> str:
        """Return a digest that is the same however the file was laid out, and whichever secrets are redacted."""
        return digest(json.dumps(asdict(self), sort_keys=True, default=Usage.model_dump))


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and "messages" not in value


def read_transcript(record: Any) -> Transcript:
    """Read one transcript, or raise a ValueError that gives the cause and the fix."""
    record = {"messages": record} if isinstance(record, list) else record
    if not isinstance(record, dict) or not isinstance(messages := record.get("messages"), list):
        raise ValueError('It has no list of messages. Write a transcript as {"id": "…", "messages": […]}.')
    if len(messages) > MOST_MESSAGES:
        raise ValueError(f"It has {len(messages):,} messages, and the limit is {MOST_MESSAGES:,}. Shorten it.")
    require_json(record)
    reader = _Reader(record)
    for number, message in enumerate(messages, 1):
        try:
            reader.take(message)
        except ValueError as error:
            raise ValueError(f"Message {number} {error}") from None
    if not (reader.transcript.prompt or reader.transcript.events):
        raise ValueError("It has no message from a user or an assistant. Remove it.")
    if len(reader.transcript.calls) > MOST_CALLS:
        raise ValueError(f"It has more than {MOST_CALLS:,} tool calls. Shorten it.")
    return reader.transcript


class _Reader:
    def __init__(self, record: dict[str, Any]) -> None:
        id = "" if record.get("id") is None else as_text(record["id"])
        labels = {} if id else {key: record[key] for key in record.keys() - {"id", "messages", "system"}}
        self.transcript = Transcript(id, _words(record.get("system")), usage=_usage(record.get("usage")), labels=labels)
        self.model = record.get("model")
        self.unanswered: dict[str, list[TranscriptCall]] = defaultdict(list)

    def take(self, message: Any) -> None:
        if not is_message(message):
            raise ValueError('has no role. Write a message as {"role": "user", "content": "…"}.')
        content, transcript = message.get("content"), self.transcript
        match role := str(message["role"]).strip().lower():
            case "assistant":
                self._reply(message)
                self._results_in(content)
            case "user":
                self._results_in(content)
                if not (words := _words(content)):
                    return
                if transcript.prompt:
                    transcript.events.append(Aside("user", words))
                else:
                    transcript.prompt = words
            case "tool" | "function":
                self._answer(message.get("tool_call_id") or message.get("name"), content, message.get("is_error"))
            case "system" | "developer" if transcript.events:
                transcript.events.append(Aside("system", _words(content)))
            case "system" | "developer":
                transcript.system = f"{transcript.system}\n\n{_words(content)}".strip()
            case _:
                raise ValueError(f"has the role {role[:40]!r}. Use system, user, assistant or tool.")

    def _reply(self, message: dict[str, Any]) -> None:
        asked = message.get("tool_calls") or []
        if not isinstance(asked, list):
            raise ValueError("has tool_calls that are not a list. Put them in one.")
        legacy = [message["function_call"]] if message.get("function_call") else []
        calls = [_call(each) for each in [*asked, *legacy, *_blocks(message.get("content"), "tool_use")]]
        for call in reversed(calls):  # Twins within one reply are answered in the order in which they were asked.
            self.unanswered[call.id].append(call)
        text = _words(message.get("content") or message.get("refusal"))
        model = as_text(message.get("model") or self.model or "")
        self.transcript.events.append(Turn(text, calls, model, _usage(message.get("usage"))))

    def _results_in(self, content: Any) -> None:
        for block in _blocks(content, "tool_result"):
            self._answer(block.get("tool_use_id"), block.get("content"), block.get("is_error"))

    def _answer(self, id: Any, content: Any, flagged: Any) -> None:
        """Give a result to the latest call with its id that has none yet, since ids recur."""
        result = _words(content) if _is_text(content) else content
        if waiting := self.unanswered[as_text(id)]:
            call = waiting.pop()
            call.answered, call.result = True, result
            call.failed = flagged is True or (isinstance(result, str) and result.startswith("Error"))
        else:
            self.transcript.events.append(Aside("result of no call", result))


def _call(asked: Any) -> TranscriptCall:
    match asked:
        case {"function": {"name": str(name)} as inner} | ({"name": str(name)} as inner) if name:
            args = inner.get("arguments", inner.get("input"))
            return TranscriptCall(
                as_text(asked.get("id") or name), name, _arguments(args)
            )  # The legacy form goes by name.
    raise ValueError("has a tool call that names no tool. Give it a name.")


def _arguments(given: Any) -> Any:
    if not isinstance(given, str):
        return {} if given is None else given
    try:
        require_json(parsed := text.load_json(given.strip() or "{}"))
    except (ValueError, RecursionError):
        return given
    return parsed


def _blocks(content: Any, kind: str) -> list[dict[str, Any]]:
    """Return the blocks whose type ends in `kind`, since a provider's own tools have types like `server_tool_use`."""
    blocks = content if isinstance(content, list) else [content]
    return [block for block in blocks if isinstance(block, dict) and str(block.get("type")).endswith(kind)]


def _is_text(content: Any) -> bool:
    """Say whether a result is text. It may also be plain data, even a list of things that have a `type`."""
    if isinstance(content, list):
        return bool(_blocks(content, "text") or _blocks(content, "image"))
    return content is None or isinstance(content, str)


def _words(content: Any) -> str:
    match content:
        case None:
            return ""
        case list():
            return "\n".join(filter(None, map(_words, content)))
        case {"text": str(text)} | {"refusal": str(text)}:
            return text
        case {"type": str(kind)}:
            return "" if kind.endswith(UNSPOKEN) else f"[{kind}]"
    return as_text(content)


def _usage(given: Any) -> Usage | None:
    def count(*keys: str) -> int:
        value = given
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return int(value) if isinstance(value, int | float) or str(value).isdecimal() else 0

    # OpenAI counts cached tokens within the input, and Anthropic beside it.
    beside = count("cache_read_input_tokens") + count("cache_creation_input_tokens")
    within = count("prompt_tokens_details", "cached_tokens") or count("input_tokens_details", "cached_tokens")
    usage = Usage(
        input=count("prompt_tokens") or count("input_tokens") + beside,
        cached=within or count("cache_read_input_tokens"),
        output=count("completion_tokens") or count("output_tokens"),
    ).sane()
    return usage if usage.total else None
