"""YAML files as plain data that remembers its line numbers, so that every fault can be pointed at."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rulings.base.errors import Refused
from rulings.base.specs import Location, explain
from rulings.base.text import UNSTORABLE

LARGEST = 1_000_000  # Bytes in a file, and characters in a document once its aliases are written out.
DEEPEST = 40
MOST_VALUES = 50_000
MOST_DOCUMENTS = 10_000
MOST_IN_A_FILE = 5
"""A file may hold this many times the values and characters of one document."""

# At the start of a line these are markers wherever they stand, even inside quotes.
BOUNDARY = re.compile(r"^(?:---|\.\.\.|%YAML +1\.2)(?=\s|$)", re.MULTILINE)
LIKELY_CAUSES = [
    (re.compile(r"^ *\t", re.MULTILINE), "Indent with spaces, not tabs."),
    (re.compile(r"^```", re.MULTILINE), "Remove the ``` lines around it."),
    (re.compile(r"(^ *|[:-])\xa0", re.MULTILINE), "It has a no-break space, as web pages do. Type a plain one."),
]
TOO_MUCH = f"This holds more than {MOST_VALUES:,} values or {LARGEST:,} characters. Split it."
TOO_DEEP = f"This is nested more than {DEEPEST} deep. Flatten it."
TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True)
class Problem:
    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.cause}"


class Invalid(Refused):
    """A refusal that lists each problem of a file, with its line."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)), "Nothing was stored.")
        self.problems = list(problems)
        self.args = (self.problems,)  # Copying and pickling call the class with these.

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}"


@dataclass
class Document:
    file: str
    source: str
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[Location, int] = field(default_factory=dict)

    def problem(self, where: Location, cause: str) -> Problem:
        """Return a problem at the line of this field or, if it is absent, of the nearest field around it."""
        while where not in self.lines:
            where = where[:-1]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where).lstrip(".")
        return Problem(self.file, self.lines[where], f"{place}: {cause}" if place else cause)

    def problems(self, error: ValidationError) -> list[Problem]:
        return [self.problem(where, cause) for where, cause in explain(error)]


def read_file(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST:
            raise Refused(f"{path} is larger than {LARGEST:,} bytes.", "Split it into several files.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text.", "Save it again as UTF-8.") from None


def parse_documents(file: str, text: str) -> list[Document]:
    """Return the documents of a YAML text, or raise Invalid naming each that is not well formed."""
    if len(text) > LARGEST:
        raise Invalid([Problem(file, 1, f"This is longer than {LARGEST:,} characters. Split it up.")])
    parts = [(before, part) for before, part in _split_documents(text.replace("\r\n", "\n")) if part.strip(" \n")]
    if len(parts) > MOST_DOCUMENTS:
        raise Invalid([Problem(file, 1, f"This has more than {MOST_DOCUMENTS:,} documents. Split it up.")])
    found, problems = [], []
    values = characters = 0
    for lines_before, part in parts:
        reader = _DocumentReader(file, part, lines_before)
        try:
            if document := reader.read():
                found.append(document)
        except Invalid as invalid:
            problems += invalid.problems
        values, characters = values + reader.values, characters + reader.characters
        if values > MOST_IN_A_FILE * MOST_VALUES or characters > MOST_IN_A_FILE * LARGEST:
            cause = "With its aliases written out, the file holds too much. Split it before this document."
            raise Invalid([*problems, Problem(file, lines_before + 1, cause)])
    if problems or not found:
        raise Invalid(problems or [Problem(file, 1, "There is nothing here. Write at least one YAML document.")])
    return found


class YamlEditor(YAML):
    """A YAML reader and writer that keeps comments and quotes, and indents lists under their keys."""

    def __init__(self, width: int = sys.maxsize) -> None:
        super().__init__()
        self.preserve_quotes, self.width = True, width
        self.indent(mapping=2, sequence=4, offset=2)

    def text_of(self, data: Any) -> str:
        self.dump(data, text := StringIO())
        return text.getvalue()


def _split_documents(text: str) -> Iterator[tuple[int, str]]:
    lines_before = 0
    for part in BOUNDARY.split(text):
        yield lines_before, part
        lines_before += part.count("\n")


class _TooManyValues(Exception):
    """A document has more values than would be accepted."""


class _CountingComposer(Composer):
    """A composer that gives up early on a document that would be refused anyway, since composing is slow."""

    composed = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.composed += 1
        if self.composed > 2 * MOST_VALUES:  # Each value may have a key.
            raise _TooManyValues
        return super().compose_node(parent, index)


class _DocumentReader:
    def __init__(self, file: str, text: str, lines_before: int) -> None:
        self.text = text
        self.lines_before = lines_before
        self.document = Document(file, text.lstrip("\n"))
        self.yaml = YAML(typ="safe", pure=True)
        self.yaml.Composer = _CountingComposer
        self.yaml.max_depth = 2 * DEEPEST  # Scanning far deeper takes seconds. Short of that, `_value` says where.
        self.values = self.characters = 0

    def read(self) -> Document | None:
        try:
            node = self.yaml.compose(self.text)
        except MaxDepthExceededError:
            raise self._fault(0, TOO_DEEP) from None
        except _TooManyValues:
            raise self._fault(0, TOO_MUCH) from None
        except MarkedYAMLError as error:
            fix = next((fix for sign, fix in LIKELY_CAUSES if sign.search(self.text)), "Check the indents and quotes.")
            since = f" ({error.context}, from line {self._line(error.context_mark.line)})" if error.context_mark else ""
            raise self._fault(error.problem_mark.line, f"This is not YAML: {error.problem}{since}. {fix}") from None
        except YAMLError as error:
            line = self.text.count("\n", 0, getattr(error, "position", 0))
            raise self._fault(line, "There is a control character here. Remove it.") from None
        except (ValueError, OverflowError):
            line = self.text.count("\n", 0, self.text.find("\\U"))
            raise self._fault(line, "An escape here names no character. Remove it.") from None
        if node is None:
            return None
        if not isinstance(node, MappingNode):
            raise self._fault(node.start_mark.line, "A document is made of 'field: value' lines, and this is not.")
        self.document.data = self._value(node, ())
        return self.document

    def _line(self, index: int) -> int:
        return self.lines_before + index + 1

    def _fault(self, index: int, cause: str) -> Invalid:
        return Invalid([Problem(self.document.file, self._line(index), cause)])

    def _value(self, node: Node, where: Location) -> Any:
        line = node.start_mark.line
        self.document.lines.setdefault(where, self._line(line))
        self.values += 1
        if len(where) > DEEPEST:
            raise self._fault(line, TOO_DEEP)
        if self.values > MOST_VALUES or self.characters > LARGEST:
            raise self._fault(line, TOO_MUCH)
        if isinstance(node, MappingNode):
            return self._mapping(node, where)
        if isinstance(node, SequenceNode):
            return [self._value(item, (*where, index)) for index, item in enumerate(node.value)]
        return self._scalar(node)

    def _mapping(self, node: MappingNode, where: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line
            if not isinstance(key, ScalarNode):
                raise self._fault(line, 'A value that starts with {{ needs quotes around it: "{{ … }}".')
            if key.tag == f"{TAG}merge":
                for base in reversed(value.value) if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(fields := self._value(base, (*where, "<<")), dict):
                        raise self._fault(line, "Only a mapping can be merged with '<<'. Point it at one.")
                    merged |= fields
            elif (name := self._text(key)) in own:
                raise self._fault(line, f"'{name}' is given twice. Remove one, or put '---' between two documents.")
            else:
                self.document.lines[(*where, name)] = self._line(line)
                own[name] = self._value(value, (*where, name))
        return merged | own

    def _scalar(self, node: Node) -> Any:
        tag = str(node.tag).removeprefix(TAG)
        if tag in ("str", "timestamp", "value"):  # Dates are text in YAML 1.2, and in JSON.
            return self._text(node)
        try:
            if tag in ("int", "float", "bool", "null"):
                value = self.yaml.constructor.construct_object(node)
                if value is None or math.isfinite(value):
                    return value
        except (ValueError, LookupError, OverflowError):
            pass
        raise self._fault(node.start_mark.line, f"'{node.value:.40}' is not a plain value. Put quotes around it.")

    def _text(self, node: Node) -> str:
        self.characters += len(node.value)
        # JSON writes an emoji as two escapes, which YAML reads as two halves.
        text: str = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if UNSTORABLE.search(text):
            raise self._fault(node.start_mark.line, "This holds a NUL or half a surrogate pair. Remove the escape.")
        return text
