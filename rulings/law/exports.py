"""Case law as files: JSON that can be verified and restored from, and Markdown to read."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rulings.base import formats
from rulings.base.errors import Refused
from rulings.base.text import DuplicateKey, load_json, one_line
from rulings.law import book
from rulings.law.book import Book, RulingStatus
from rulings.law.chain import ChainEntry, Fault
from rulings.law.models import Ruling
from rulings.workspace.models import zone

FORMAT = 1


def as_json() -> dict[str, Any]:
    """Return everything that is stored, whether or not it passes verification."""
    found = book.snapshot()
    head = found.head and dict(found.head)
    return {"format": FORMAT, **verification(found.book.fault), "entries": found.entries(), "head": head}


def verification(fault: Fault | None) -> dict[str, Any]:
    return {"verified": fault is None, "first_bad": fault and fault.number, "why": fault and fault.why}


def read_file(text: str | bytes) -> tuple[list[ChainEntry], ChainEntry | None]:
    """Return an export's entries and head, not yet verified."""
    try:
        export = load_json(text)
    except DuplicateKey as error:
        raise Refused(f"This export has been altered. {error}") from None
    except (ValueError, RecursionError):
        export = None
    match export:
        case {"format": version} if version != FORMAT:
            raise Refused(f"This export is not in format {FORMAT}.", "Use the version of Loopcourt that made it.")
        case {"format": _, "entries": list(entries)}:
            head = export.get("head")
            return [each if isinstance(each, dict) else {} for each in entries], head if type(head) is dict else None
    raise Refused("This is not a JSON export of case law.", "Make one: `loopcourt rulings export > FILE`.")


def as_markdown(at: datetime) -> str:
    return "\n\n".join(_paragraphs(book.read().known_at(at), at)) + "\n"


def _paragraphs(law: Book, at: datetime) -> Iterator[str]:
    rulings, to_follow = law.as_of(at), law.still_to_follow(at)
    yield "# Case law"
    yield f"As of {at.astimezone(zone()):%Y-%m-%d %H:%M %Z}: {formats.count(len(rulings), 'ruling')}."
    if law.fault:
        yield f"**Case law fails verification.** {law.fault} It and all later ones are only in the JSON export."
    for section in RulingStatus:
        if found := [ruling for ruling, status in rulings if status == section]:
            yield f"## {section.label.capitalize()}"
            for ruling in found:
                yield f"### {ruling}"
                yield _fenced(ruling.text)
                yield "\n".join(f"- {fact}" for fact in _facts(law, ruling, to_follow.get(ruling.number)))


def _facts(law: Book, ruling: Ruling, to_follow: Ruling | None) -> Iterator[str]:
    yield f"Recorded on {ruling.recorded_on} by {_code(ruling.author)}."
    if law.takes_effect(ruling):
        yield f"Takes effect on {ruling.effective}." + (f" Its last day is {ruling.until}." if ruling.until else "")
    else:
        yield f"Was due on {ruling.effective}, and never takes effect."
    if ruling.replaces:
        yield f"{'Repeals' if ruling.repeals else 'Supersedes'} ruling {ruling.replaces}."
    for old in law.also_ended_by(ruling):
        yield f"Also supersedes ruling {old.number}."
    if later := law.successor(ruling):
        yield f"{'Repealed' if later.repeals else 'Superseded'} by ruling {later.number}, from {later.effective}."
    if to_follow:
        yield f"{to_follow} still takes its place on {to_follow.effective}."
    if not ruling.repeals:
        yield f"Covers {', '.join(map(_code, ruling.loops)) or 'every loop'}."
        rule = ruling.enforced_rule
        yield f"Enforced: {_code(rule.sentence())}" if rule else "Advisory: nothing enforces it."
    yield f"Hash: `{ruling.hash}`"


def _ticks(text: str, least: int) -> str:
    """Return more backticks in a row than the text has, so that nothing in it can end its own quoting."""
    shown = "".join(each for each in text if each.isprintable())  # Runs join up where a terminal drops controls.
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", shown))])


def _fenced(text: str) -> str:
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _code(text: str) -> str:
    line = one_line(text)
    return f"{_ticks(line, 1)} {line} {_ticks(line, 1)}" if "`" in line else f"`{line}`"
