"""References to real records, written `kind:key`. Features add the kinds that they can look up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from rulings.errors import Refused, suggest
from rulings.extensions import Registry
from rulings.text import is_row_id


@dataclass(frozen=True)
class Exhibit:
    sentence: str
    link: str = ""
    at: datetime | None = None
    detail: str = ""


Resolver = Callable[[list[str]], Iterable[tuple[str, Exhibit]]]
"""Takes keys, and gives the exhibit of each that exists."""

EVIDENCE_KINDS: Registry[Resolver] = Registry("kind of evidence")
"""The function that looks up each kind of record that a proposal can cite."""


def ids(keys: Iterable[str]) -> list[int]:
    """For a kind whose keys are row ids: those that could be one."""
    return [int(key) for key in keys if is_row_id(key)]


def resolve(references: Sequence[str]) -> dict[str, Exhibit]:
    """Those that exist, with one look-up for each kind."""
    keys = defaultdict(list)
    for reference in references:
        name, _, key = reference.partition(":")
        keys[name].append(key)
    known = (name for name in keys if name in EVIDENCE_KINDS)
    return {f"{name}:{key}": found for name in known for key, found in EVIDENCE_KINDS[name](keys[name])}


def exhibits(references: Sequence[str]) -> list[Exhibit]:
    """In order. A record may have been removed since it was cited."""
    found = resolve(references)
    return [found.get(reference) or Exhibit(f"{reference} is no longer on record") for reference in references]


def require_real(references: Sequence[str]) -> None:
    if not references:
        raise Refused("A proposal needs evidence.", "Name at least one record, such as run:12.")
    found = resolve(references)
    for reference in references:
        name, colon, _ = reference.partition(":")
        if not colon or name not in EVIDENCE_KINDS:
            raise Refused(f"{reference!r} names no kind of evidence. Write kind:key.", suggest(name, EVIDENCE_KINDS))
        if reference not in found:
            raise Refused(f"There is no {reference!r} on record.", "Cite only records that you have seen.")
