"""Counting who engages with competitors. A comment counts once, however often and by whichever way it arrives."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, QuerySet, Sum
from django.utils import timezone

from loops.brain import market
from loops.brain.reading import in_batches
from loops.brain.writing import lead_key
from loops.engine.values import digest, safe_text
from loops.hunting.companies import rivals
from loops.hunting.sources.base import Found
from loops.research.models import Comment
from rulings.connections import take_turns
from rulings.keeping.tombstones import erased
from rulings.text import one_line

LONGEST_QUOTE = 600
NOBODY = {"", "deleted", "removed", "automoderator"}
FORUMS = {"hn": re.compile(r"https?://news\.ycombinator\.com/"), "reddit": re.compile(r"https?://(\w+\.)?reddit\.com/")}
TRACKING = re.compile(r"[?&](utm_\w+|trk|rcm)=[^&#]*")


def comment(found: Found, competitor: str, venue: str, **more: Any) -> Comment:
    """Unsaved. One handle on two forums is two people."""
    name = re.sub(r"^(/?u/|@)", "", one_line(safe_text(found.author)))[:300]
    forum = [forum for forum, address in FORUMS.items() if address.match(found.link)]
    person = ".".join([lead_key(name)[:140], *forum])
    said = one_line(safe_text(found.text or found.title))[:5000]
    place = TRACKING.sub("", found.link).partition("://")[2].removeprefix("www.").rstrip("/")
    return Comment(
        key=digest(person, "".join(said.casefold().split()), place),
        person=person,
        name=name,
        company=one_line(safe_text(found.company))[:300],
        competitor=competitor,
        quote=said if len(said) <= LONGEST_QUOTE else said[:LONGEST_QUOTE].rsplit(" ", 1)[0] + "…",
        link=safe_text(found.link),
        venue=venue,
        at=found.published_at,
        **more,
    )


def is_an_outsider(said: Comment, competitors: set[str]) -> bool:
    """A competitor does not engage with itself."""
    name = lead_key(said.name)
    return name not in NOBODY and competitors.isdisjoint({name, lead_key(said.company)})


@transaction.atomic
def count(comments: Iterable[Comment]) -> int:
    """Gives how many are new or have grown. Likes and replies are totals, so the highest seen stands."""
    take_turns("engagement")
    competitors, now = rivals(market.current()), timezone.now()
    gone = erased()
    arrived = [each for each in comments if is_an_outsider(each, competitors) and each.name not in gone]
    for each in arrived:
        each.quote = gone.blank(each.quote)
    known: dict[str, Comment] = {}
    for keys in in_batches({each.key for each in arrived}):
        known |= Comment.objects.in_bulk(keys, field_name="key")
    changed, grown = set(), set()
    for each in arrived:
        kept = known.setdefault(each.key, each)
        if kept is each or each.likes > kept.likes or each.replies > kept.replies:
            kept.likes, kept.replies = max(kept.likes, each.likes), max(kept.replies, each.replies)
            kept.counted_at = now
            grown.add(each.key)
        if (each.role and not kept.role) or (each.company and not kept.company):
            kept.role, kept.company = kept.role or each.role, kept.company or each.company
            changed.add(each.key)
    written = [each for key, each in known.items() if key in grown or key in changed]
    stored = [each for each in written if each.pk]
    Comment.objects.bulk_create([each for each in written if not each.pk], batch_size=500)
    Comment.objects.bulk_update(stored, ["likes", "replies", "role", "company", "counted_at"], batch_size=200)
    return len(grown)


def people(active_since: datetime | None = None) -> QuerySet[Comment, dict[str, Any]]:
    """Most points first. With `active_since`, only those whose points have grown since."""
    tallies = Comment.objects.values("person").annotate(
        called=Max("name"),
        total=Sum("points"),
        comments=Count("id"),
        liked=Sum("likes"),
        answered=Sum("replies"),
        latest=Max("counted_at"),
    )
    return (tallies.filter(latest__gte=active_since) if active_since else tallies).order_by("-total", "person")
