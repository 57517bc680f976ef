"""Finding runs by what a person remembers of them."""

import json
import re

from django.db.models import Q

from loops.engine import callbacks
from loops.engine.models import Definition
from rulings.people.models import User

MOST_WORDS = 10
RUN_ID = re.compile(r"(?:run\s*|#)?([0-9]{1,18})", re.IGNORECASE)


def number_in(words: str) -> int | None:
    """The run that "run 12", "#12" or "12" names."""
    return int(found[1]) if (found := RUN_ID.fullmatch(words)) else None


def mentioning(words: str, reader: User) -> Q:
    """Runs with each word in their loop's name, input, output or reason for ending, and the run that they name."""
    found = Q(*(_with(word, reader) for word in words.split()[:MOST_WORDS]))
    return found | Q(pk=number) if (number := number_in(words)) else found


def _with(word: str, reader: User) -> Q:
    as_stored = json.dumps(word, ensure_ascii=False)[1:-1]
    found = Q(loop__in=Definition.objects.filter(name__icontains=word))
    for column, text in [("detail", word), ("input", as_stored), ("output", as_stored)]:
        match = Q((f"{column}__icontains", text))
        if not callbacks.may_know(reader):  # Or they could guess a callback's token, one character at a time.
            match &= ~Q((f"{column}__regex", callbacks.TOKEN.pattern))
        found |= match
    return found
