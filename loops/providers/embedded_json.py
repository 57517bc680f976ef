"""Finding the JSON in a reply that has more than JSON in it, such as a sentence and a code fence."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rulings import json_text

# A value that is offered as the answer starts a line, or follows a colon, a fence or a tag. In mid-sentence only an
# object with a key is one, and not the "[1]" of "see [1]". A bracket before a word is a link or a remark.
START = re.compile(
    r"(?:^|[:>]|```[a-z]{0,10})[ \t*`]{0,40}(?=\{|\[(?![^\W\d]))|```json\s{1,40}(?=[^\s`])|(?=\{\s{0,40}\")",
    re.MULTILINE | re.IGNORECASE,
)
CITATION = re.compile(r"\[\d{1,3}\][ :]{1,2}\w")
MORE_JSON = re.compile(r"[}\]]|,(?! [^\W\d]{1,40} )")  # A comma before a word only goes on with the sentence.
SPACE = re.compile(r"\s*")

# Not strict, because models write line breaks in strings as they are.
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=json_text.without_duplicates)


def read_value(text: str, start: int = 0) -> tuple[Any, int]:
    """The JSON value that begins at `start`, and where the space after it ends. Raises ValueError."""
    try:
        value, end = _decoder.raw_decode(text, start)
        return value, _past_space(text, end)
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not valid JSON: {error}.") from None
    except RecursionError:
        raise ValueError("It is nested too deeply. Flatten it.") from None


def values_in(text: str) -> Iterator[Any]:
    """Every outermost value. Raises ValueError if one is broken, lest a part of it be taken for the whole."""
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
