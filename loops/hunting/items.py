"""Keeping what venues list. An item is stored once, as it first was."""

import re
from collections.abc import Iterable
from datetime import datetime

from loops.brain.reading import in_batches
from loops.engine.values import digest, safe_text
from loops.hunting.models import Item
from loops.hunting.sources.base import Found
from loops.hunting.spec import VenueSpec
from rulings.keeping.tombstones import ERASED, Erased, erased
from rulings.text import one_line

LONGEST_TEXT = 20_000
LINK = re.compile(r"https?://\S{1,3990}")


def unsaved(spec: VenueSpec, found: Found, now: datetime) -> Item:
    title, text, link = _line(found.title, 1000), safe_text(found.text).strip()[:LONGEST_TEXT], _line(found.link, 4001)
    return Item(
        venue=spec.name,
        key=digest(found.id or link or (title, text)),
        title=title,
        text=text,
        link=link if LINK.fullmatch(link) else "",
        author=_line(found.author, 300),
        company=_line(spec.company or found.company or (spec.name if spec.reader.is_board else ""), 300),
        is_role=spec.reader.is_board,
        published_at=found.published_at and min(found.published_at, now),
        first_seen_at=now,
        last_seen_at=now,
    )


def keep(venue: str, listed: Iterable[Item], now: datetime) -> int:
    """Gives how many are new. The caller's transaction holds the venue's row."""
    by_key = {item.key: item for item in listed}
    for keys in in_batches(by_key):
        seen = Item.objects.filter(venue=venue, key__in=keys)
        seen.update(last_seen_at=now)
        for key in seen.values_list("key", flat=True):
            del by_key[key]
    if by_key and (gone := erased()):
        for item in by_key.values():
            _leave_out(gone, item)
    return len(Item.objects.bulk_create(by_key.values(), batch_size=500))


def _leave_out(gone: Erased, item: Item) -> None:
    """An erased person's post is stored blank, so that the venue's counts hold and it is not new again."""
    if item.author in gone:
        item.title, item.text, item.link, item.author, item.unread = ERASED, "", "", "", False
    else:
        item.title, item.text = gone.blank(item.title), gone.blank(item.text)


def _line(text: str, longest: int) -> str:
    return one_line(safe_text(text))[:longest]
