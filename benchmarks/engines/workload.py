"""What every contender does in a turn: one model call, and one tool call that gives 1 KB. Both are instant."""

import base64
import random
from collections.abc import Callable
from typing import NamedTuple

_RANDOM = random.Random(1)
PAGES = [base64.b64encode(_RANDOM.randbytes(768)).decode() for _ in range(1000)]  # Random, so that none compresses.


class Contender(NamedTuple):
    name: str
    run: Callable[[int], None]
    """The function that starts a run of so many turns, and works it to its end in this thread."""
    schema: str
    """The PostgreSQL schema in which it keeps all that it stores."""


def model(turn: int) -> dict:
    return {"id": f"call-{turn}", "name": "look_up", "args": {"page": turn}}


def look_up(page: int) -> str:
    return PAGES[page]
