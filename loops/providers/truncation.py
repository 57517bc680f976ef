"""Noticing that a server read only part of the prompt. Ollama cuts what does not fit, and answers as if all were well.

It drops the oldest messages, the task among them. What is still too long it cuts to its context window, or to half.
"""

import re

from loops.providers.messages import Request

# Tokenizers first split a text into pieces like these, and never join two, so there are at least this many tokens.
PIECE = re.compile(r"[^\w\n]?[\u2e80-\ud7af]{1,4}|[^\w\n]?_?[^\W\d_]{1,24}|\d{1,3}|[^\w\s]+")
MARGIN = 0.9  # For the few tokenizers that do join pieces.
WINDOWS = [2**power for power in range(10, 19)]


def fewest_tokens(request: Request) -> int:
    """Earlier replies and tools are left out, since some chat templates leave them out."""
    return int(MARGIN * sum(1 for _ in PIECE.finditer(request.given)))


def counted_too_few(request: Request, counted: int, *, is_ollama: bool) -> bool:
    """Other servers may merely miscount, so they are doubted only when the count is the size of a context window."""
    is_a_window = any(-1 <= counted - window <= 8 for window in WINDOWS)
    return (is_ollama or is_a_window) and 0 < counted < fewest_tokens(request)


def is_round(counted: int) -> bool:
    """Whether a count could be a context window that somebody chose, or half of one, give or take a few tokens."""
    return counted >= WINDOWS[0] - 1 and any((counted + 1) % step <= 9 for step in (500, 512))


def lengthened(request: Request) -> Request:
    """The request with a few more tokens. A server that counts no more for it is cutting."""
    *earlier, last = request.messages
    return request.model_copy(update={"messages": [*earlier, last.model_copy(update={"text": f"{last.text} a b c"})]})


def lacks_the_task(request: Request, rendered: str) -> bool:
    """Whether the first message is missing from the prompt that the server made of the conversation."""
    opening = request.messages[0].text.strip().partition("\n")[0][:200].strip()
    return opening not in rendered
