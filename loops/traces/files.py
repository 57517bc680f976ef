"""A file of transcripts, as JSON or JSON Lines. What is damaged is named, and does not spoil the rest."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, BinaryIO

from loops.tools.schemas import MAX_DEPTH
from loops.traces.transcripts import Transcript, is_message, read_transcript
from rulings.errors import Refused

LARGEST = 50_000_000  # Bytes.
MOST_RECORDS = 10_000
MOST_BRACKETS = 3_000_000  # Each can become a list or a mapping, which takes 20 times the memory that it does here.

# However a value is laid out, only its first line and its closing bracket stand at the margin.
MARGIN = re.compile(r"^(?=[^\s}\]])", re.MULTILINE)
GAP = re.compile(r"[\s,]*")
DECODER = json.JSONDecoder(parse_constant=str)


@dataclass(frozen=True)
class Damage:
    line: int
    cause: str

    def __str__(self) -> str:
        return f"Line {self.line}: {self.cause}"


def read(file: BinaryIO) -> tuple[list[Transcript], list[Damage]]:
    data = file.read(LARGEST + 1)
    if len(data) > LARGEST:
        raise Refused(f"The file is larger than {LARGEST:,} bytes.", "Split it into several.")
    if data.count(b"[") + data.count(b"{") > MOST_BRACKETS:
        raise Refused(f"The file has more than {MOST_BRACKETS:,} opening brackets.", "Split it into several.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refused(f"Line {line} is not UTF-8 text.", "Save the file again as UTF-8.") from None
    transcripts: list[Transcript] = []
    damage: list[Damage] = []
    for found in _transcripts(text):
        if len(transcripts) + len(damage) >= MOST_RECORDS:
            raise Refused(f"The file has more than {MOST_RECORDS:,} transcripts or damaged lines.", "Split it.")
        if isinstance(found, Damage):
            damage.append(found)
        else:
            transcripts.append(found)
    return transcripts, damage


def _transcripts(text: str) -> Iterator[Transcript | Damage]:
    for line, value in _values(text):
        if isinstance(value, Damage):
            yield value
            continue
        several = isinstance(value, list) and not any(map(is_message, value))
        for number, record in enumerate(value if several else [value], 1):
            try:
                yield read_transcript(record)
            except ValueError as error:
                yield Damage(line, f"Transcript {number} of the array: {error}" if several else str(error))


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value, or the damage in its place, with the line on which it begins."""
    with suppress(ValueError, RecursionError):  # Unless the whole file is one value, it is read in parts.
        yield 1, DECODER.decode(text)
        return
    line = 1
    for start, end in pairwise(chain([0], (margin.start() for margin in MARGIN.finditer(text)), [len(text)])):
        part = text[start:end]
        yield from _values_in(part, line)
        line += part.count("\n")


def _values_in(part: str, first_line: int) -> Iterator[tuple[int, Any]]:
    line, start, end = first_line, 0, 0
    try:
        part = part.rstrip()
        while (gap := GAP.match(part, end)) and gap.end() < len(part):
            line, start = line + part.count("\n", start, gap.end()), gap.end()
            value, end = DECODER.raw_decode(part, start)
            yield line, value
    except json.JSONDecodeError as error:
        cause = f"It is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}. Mend it or remove it."
        yield line, Damage(first_line + error.lineno - 1, cause)
    except RecursionError:
        yield line, Damage(line, f"The value is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    except ValueError as error:
        yield line, Damage(line, str(error))
