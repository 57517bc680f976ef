"""Text from outside, made safe to store."""

import hashlib
import re

# PostgreSQL refuses NUL, and no encoding can write half of a surrogate pair.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    """Return the text with each run of white space as one space, and none at its ends."""
    return " ".join(text.split())


def sha256_of(text: str) -> str:
    """Return the text's SHA-256 in hexadecimal, which is how a token is stored."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def is_row_id(text: str) -> bool:
    """Digits, and few enough for a database's integer."""
    return text.isdecimal() and len(text) < 19


def row_id(text: str) -> int | None:
    """Return the number that the text spells, or None if no row could have it."""
    return int(text) if is_row_id(text) else None
