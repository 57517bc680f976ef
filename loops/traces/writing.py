"""A draft as YAML: the new steps go into the text that the owner wrote, so that the diff shows nothing else."""

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString

from loops.traces.graphs import Commented
from rulings.documents import Invalid, YamlEditor, documents

WIDTH = 100


def rewrite(source: str, replacements: Mapping[int, Sequence[Commented]]) -> str:
    """Put other steps in place of those at these positions."""
    afresh = _splice(dump(_data(source)), replacements)
    with suppress(Invalid):  # Flow style and aliases do not survive the splicing of lines.
        if _data(kept := _splice(source, replacements)) == _data(afresh):
            return kept
    return afresh


def comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable, WIDTH, break_on_hyphens=False))


def dump(value: Any) -> str:
    return YamlEditor().text_of(_styled(value))


def _data(source: str) -> dict[str, Any]:
    return documents("draft", source)[0].data


def _splice(source: str, replacements: Mapping[int, Sequence[Commented]]) -> str:
    (document,) = documents("draft", source)
    lines = [*source.removesuffix("\n").split("\n"), ""]
    outline = [line - 1 for where, line in document.lines.items() if len(where) == 1 or where[:-1] == ("steps",)]
    for position in sorted(replacements, reverse=True):
        start = document.lines["steps", position] - 1
        end = min((line for line in outline if line > start), default=len(lines) - 1)
        margin = len(lines[start]) - len(lines[start].lstrip())
        while not lines[end - 1].strip() or lines[end - 1][: margin + 1].lstrip().startswith("#"):
            end -= 1  # Those introduce whatever comes next.
        lines[start:end] = _block(replacements[position], margin).removesuffix("\n").split("\n")
    return "\n".join(lines)


def _block(steps: Sequence[Commented], margin: int) -> str:
    parts = []
    for each in steps:
        text = "- " + textwrap.indent(dump(each.step), "  ", lambda line: line != "\n").removeprefix("  ")
        if each.inner:
            text = text.removesuffix(" []\n") + "\n" + _block(each.inner, 8)
        parts.append(comment(each.comment) + text)
    return textwrap.indent("\n".join(parts), " " * margin, lambda line: line != "\n")


def _styled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if key.isidentifier() else DoubleQuotedScalarString(key): _styled(value[key]) for key in value}
    if isinstance(value, list):
        return [_styled(item) for item in value]
    if not isinstance(value, str):
        return value
    if "\n" in value and value.replace("\n", "").isprintable() and value.removesuffix("\n") == value.strip() != "":
        return LiteralScalarString(value)
    if not value.isprintable():
        return DoubleQuotedScalarString(value)
    if "{" in value:
        return SingleQuotedScalarString(value) if '"' in value else DoubleQuotedScalarString(value)
    return value
