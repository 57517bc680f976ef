"""Reading what a model meant: the JSON among its words, and tool calls that its server failed to parse."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from loops.providers.messages import ToolOffer
from rulings.base import text

# A value that is offered as the answer starts a line, or follows a colon, a fence or a tag. In mid-sentence only an
# object with a key is one, and not the "[1]" of "see [1]". A bracket before a word is a link or a remark.
START = re.compile(
    r"(?:^|[:>]|```[a-z]{0,10})[ \t*`]{0,40}(?=\{|\[(?![^\W\d]))|```json\s{1,40}(?=[^\s`])|(?=\{\s{0,40}\")",
    re.MULTILINE | re.IGNORECASE,
)
CITATION = re.compile(r"\[\d{1,3}\][ :]{1,2}\w")
MORE_JSON = re.compile(r"[}\]]|,(?! [^\W\d]{1,40} )")  # A comma before a word only goes on with the sentence.
SPACE = re.compile(r"\s*")

THINKING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
END_TOKENS = ("<|im_end|>", "<|eot_id|>", "<|return|>", "<|end|>", "<end_of_turn>")
CALL_MARKUP = re.compile(
    r"^[ \t]{0,8}(<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call|<\uff5c(tool|DSML)"
    r"|<function_calls>|<minimax:tool_call>|<tool_response>|<\|channel\|>commentary to=)"
    r"|(?<=[.:!]) ?<tool_call>",
    re.MULTILINE,
)
UNOPENED_CALL = re.compile(r"\s*+\{.*</tool_call>\s*\Z", re.DOTALL)  # Small models leave out the opening tag.
WRAPPING = re.compile(r"(?:\s|</?tool_call>|</function>|\[TOOL_CALLS\]|<\|python_tag\|>)*+")
FUNCTION = re.compile(r"<function=([\w.-]{1,80})>\s*")
PARAMETER = re.compile(r"<parameter=([^>\n]{1,200})>\n?(.*?)\n?</parameter>\s*", re.DOTALL)
LAYOUT = re.compile(r"\\[nrt]|[\W_]")

# Not strict, because models write line breaks in strings as they are.
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=text.without_duplicates)


def read_value(text: str, start: int = 0) -> tuple[Any, int]:
    """Return the JSON value that begins at `start`, and where the space after it ends. Raise ValueError."""
    try:
        value, end = _decoder.raw_decode(text, start)
        return value, _past_space(text, end)
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not valid JSON: {error}.") from None
    except RecursionError:
        raise ValueError("It is nested too deeply. Flatten it.") from None


def values_in(text: str) -> Iterator[Any]:
    """Yield every outermost JSON value. Raise ValueError if one is broken, lest a part be taken for the whole."""
    text = text.strip().removeprefix("\ufeff")
    bare = text.removeprefix("```").removesuffix("```").strip()
    try:
        value, end = read_value(bare)
    except ValueError:
        end = -1
    if end == len(bare):
        yield value
        return
    position = 0
    while start := START.search(text, position):
        position = start.end()
        if CITATION.match(text, position):
            position += 1
            continue
        value, position = read_value(text, position)
        if MORE_JSON.match(text, position):
            raise ValueError("It is not valid JSON: its brackets do not match.")
        yield value


def _past_space(text: str, position: int) -> int:
    space = SPACE.match(text, position)
    return space.end() if space else position


def without_thinking(text: str, given: str) -> str:
    """Return the answer after the thoughts that a text begins with.

    Tags further in are part of the answer. So are those in what the model was `given`: it was asked for them.
    """
    for token in END_TOKENS:
        before = text.rstrip().removesuffix(token)
        if text.rstrip().endswith(token) and not re.fullmatch(r"[\w:] ", before[-2:]):  # Else a sentence names it.
            text = before
    start = text.lstrip()
    for opening, closing in THINKING_TAGS.items():
        if start.startswith(opening):
            is_native = opening == "<think>" and closing in start  # Many models write these whatever they are asked.
            return start.partition(closing)[2].lstrip() if is_native or opening not in given else text
    # Some chat templates write the opening tag themselves, so only the closing one is in the reply.
    thoughts, closing, answer = start.partition("</think>")
    is_quoted = closing in given or thoughts.startswith(("{", "[", "```")) or thoughts.endswith(("`", '"', "'", " "))
    return answer.lstrip() if closing and "<think>" not in thoughts and not is_quoted else text


def calls_in_text(text: str, offers: list[ToolOffer], given: str) -> tuple[str, list[tuple[str, str]]]:
    """Split off the tool calls that end a text, as names and arguments. Raise ValueError if they cannot be read.

    A call that stands in what the model was `given` is a quotation. To make it would let a page call a tool.
    """
    markup = CALL_MARKUP.search(text)
    if markup and text.count("```", 0, markup.start()) % 2 == 0:  # Inside a code fence it is an example.
        rest = text[markup.start() :]
        if _is_prose(rest, offers) or _is_quoted(rest, given):
            return text, []
        if calls := list(_marked_calls(text, markup.start(), offers)):
            return text[: markup.start()].rstrip(), calls
        raise ValueError("The tags hold no call.")
    if UNOPENED_CALL.match(text):
        return (text, []) if _is_quoted(text, given) else ("", list(_marked_calls(text, 0, offers)))
    bare = _unfenced(text)
    with suppress(ValueError):
        value, end = read_value(bare)
        calls = _as_calls(value)
        if end == len(bare) and calls and all(_find_tool(name, offers) for name, _ in calls):
            return (text, []) if _is_quoted(bare, given) else ("", calls)
    return text, []


def _is_prose(markup: str, offers: list[ToolOffer]) -> bool:
    """Return whether a text that begins with a tag ends as a sentence, and names a tool only as a word in one."""
    names_a_tool = any(re.search(rf"(?<! )\b{re.escape(offer.name)}\b", markup) for offer in offers)
    return markup.rstrip().endswith((".", "!", "?")) and not names_a_tool


def _is_quoted(markup: str, given: str) -> bool:
    """Return whether the first call stands in what the model was given.

    Only letters and digits are compared, since a model reads a tool's result as JSON and may lay it out anew.
    """
    first_call = re.split(r"\}|</", markup, maxsplit=1)[0]
    return LAYOUT.sub("", first_call) in LAYOUT.sub("", given)


def _marked_calls(text: str, position: int, offers: list[ToolOffer]) -> Iterator[tuple[str, str]]:
    while (wrapping := WRAPPING.match(text, position)) and (position := wrapping.end()) < len(text):
        if not (function := FUNCTION.match(text, position)):
            value, position = read_value(text, position)
            yield from _as_calls(value)
            continue
        name, position = function[1], function.end()
        arguments: dict[str, Any] = {}
        if text.startswith("{", position):
            arguments, position = read_value(text, position)
        while parameter := PARAMETER.match(text, position):
            if parameter[1] in arguments:
                raise ValueError("A parameter is given twice.")
            schema = _parameter(_find_tool(name, offers), parameter[1])
            arguments[parameter[1]], position = _decoded(parameter[2], schema, object), parameter.end()
        if not text.startswith("</function>", position):
            raise ValueError("The call does not end.")
        yield name, json.dumps(arguments, ensure_ascii=False)


def _as_calls(value: Any) -> list[tuple[str, str]]:
    calls = []
    for each in value if isinstance(value, list) else [value]:
        match each:
            case {"name": str(name), "arguments": arguments} | {"name": str(name), "parameters": arguments} if (
                each.keys() <= {"name", "arguments", "parameters", "type", "id"}
            ):
                calls.append((name, json.dumps(arguments, ensure_ascii=False)))
            case {"type": "function", "function": dict(inner)}:
                calls += _as_calls(inner)
            case _:
                raise ValueError("This is not a call.")
    return calls


def mend_call(name: str, arguments: str, offers: list[ToolOffer]) -> tuple[str, str]:
    """Return the call as it was meant. What cannot be mended is left as it is, and the model will be told."""
    offer = _find_tool(name, offers)
    name, bare = offer.name if offer else name, _unfenced(arguments)
    if bare in ("", "null", "[]", '""'):
        return name, "{}"
    with suppress(ValueError):
        value = _one_object(bare)
        mended = {key: _decoded(item, _parameter(offer, key), list | dict) for key, item in value.items()}
        with suppress(ValueError):
            if json.loads(arguments) == mended:
                return name, arguments
        return name, json.dumps(mended, ensure_ascii=False, allow_nan=False)
    return name, arguments


def _one_object(text: str) -> dict[str, Any]:
    """Read an object that may be encoded twice, or have `{}` or a copy of itself run into it."""
    found: dict[str, Any] = {}
    position = 0
    while position < len(text):
        value, position = read_value(text, position)
        if isinstance(value, str) and value.strip():
            value = _one_object(value.strip())
        if not isinstance(value, dict) or (found and value and value != found):
            raise ValueError("This is not one object.")
        found = value or found
    return found


def _decoded(value: Any, schema: dict[str, Any], wanted: Any) -> Any:
    """Return the value that a string holds as JSON, where the schema takes no string."""
    kinds = [option.get("type") for option in schema.get("anyOf", [schema]) if "$ref" not in option]
    takes_text = any(kind is None or "string" in kind for kind in kinds)
    if isinstance(value, str) and not takes_text:
        with suppress(ValueError):
            inner, end = read_value(value.strip())
            if end == len(value.strip()) and isinstance(inner, wanted):
                return inner
    return value


def _find_tool(name: str, offers: list[ToolOffer]) -> ToolOffer | None:
    """Find the tool of this name. gpt-oss and Gemini can leave a prefix or a control token on one."""
    bare = name.partition("<|")[0].strip().removeprefix("functions.").removeprefix("default_api.")
    return next((offer for offer in offers if offer.name == bare), None)


def _parameter(offer: ToolOffer | None, name: str) -> dict[str, Any]:
    schema = offer.parameters.get("properties", {}).get(name) if offer else None
    usable = isinstance(schema, dict) and all(isinstance(option, dict) for option in schema.get("anyOf", []))
    return schema if usable and schema else {}


def _unfenced(text: str) -> str:
    return text.strip().removeprefix("```json").removeprefix("```").removesuffix("```").strip()
