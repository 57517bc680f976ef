"""Counting who engages with competitors. A comment counts once, however often and by whichever way it arrives."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet, Sum
from django.utils import timezone
from httpx2 import URL

from loops.engine.values import digest, safe_text
from loops.sales.brain import market
from loops.sales.brain.market import Competitor, MarketSpec, has_words
from loops.sales.brain.reading import in_batches
from loops.sales.brain.writing import lead_key
from loops.sales.research.models import Comment
from loops.sales.venues import managing, sweeping
from loops.sales.venues.matching import competitor_keys
from loops.sales.venues.models import Item
from loops.sales.venues.sources import FoundItem, parse_json, parse_time
from loops.tools import Call, ToolError
from loops.tools.feeds import readable
from rulings.base.database import advisory_lock
from rulings.base.text import one_line
from rulings.retention.models import erased_names

LONGEST_QUOTE = 600
NOBODY = {"", "deleted", "removed", "automoderator"}
FORUMS = {"hn": re.compile(r"https?://news\.ycombinator\.com/"), "reddit": re.compile(r"https?://(\w+\.)?reddit\.com/")}
TRACKING = re.compile(r"[?&](utm_\w+|trk|rcm)=[^&#]*")


def build_comment(found: FoundItem, competitor: str, venue: str, **more: Any) -> Comment:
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


def _is_an_outsider(said: Comment, competitors: set[str]) -> bool:
    """A competitor does not engage with itself."""
    name = lead_key(said.name)
    return name not in NOBODY and competitors.isdisjoint({name, lead_key(said.company)})


@transaction.atomic
def record(comments: Iterable[Comment]) -> int:
    """Gives how many are new or have grown. Likes and replies are totals, so the highest seen stands."""
    advisory_lock("engagement")
    competitors, now = competitor_keys(market.current()), timezone.now()
    gone = erased_names()
    arrived = [each for each in comments if _is_an_outsider(each, competitors) and each.name not in gone]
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


def engagers(active_since: datetime | None = None) -> QuerySet[Comment, dict[str, Any]]:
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


# MERGED threads: Finding comments on competitors: in what venues have listed, and in the Hacker News threads that
# name one.


LOOK_BACK = timedelta(days=30)
MOST_THREADS = 10
REDDIT_THREAD = re.compile(r"https?://(?:\w+\.)?reddit\.com/r/\w+/comments/\w+")


def _names(competitor: Competitor, *texts: str) -> bool:
    return any(has_words(text, words) for text in texts for words in (competitor.name, competitor.domain) if words)


def in_venues(market: MarketSpec) -> Iterator[Comment]:
    """Whatever has an author and a text, and names a competitor or shares its thread with a title that does."""
    recent = Item.objects.filter(first_seen_at__gt=timezone.now() - LOOK_BACK, is_role=False).order_by("id")
    about = {}
    for title, link in recent.exclude(Q(title="") | Q(link="")).values_list("title", "link").iterator():
        if rival := next((each for each in market.competitors if _names(each, title)), None):
            about[_thread(link)] = rival
    for item in recent.exclude(Q(author="") | Q(text="")).iterator():
        named = (each for each in market.competitors if _names(each, item.title, item.text))
        if rival := about.get(_thread(item.link)) or next(named, None):
            found = FoundItem("", item.title, item.text, item.link, item.author, item.company, item.published_at)
            yield build_comment(found, rival.name, item.venue)


def on_hacker_news(competitor: Competitor, call: Call) -> Iterator[Comment]:
    """Only if the console sweeps Hacker News. A venue lists single comments, and never the replies to them."""
    specs = (managing.get(venue.name) for venue in sweeping.active_venues())
    if not (venue := next((spec for spec in specs if spec.source == "hackernews"), None)):
        return
    api, since = venue.source_kind.first_page_url(URL(str(venue.url))), int((timezone.now() - LOOK_BACK).timestamp())
    search = {"query": competitor.name, "tags": "story", "numericFilters": f"created_at_i>{since},num_comments>0"}
    try:
        hits = _json(api.copy_with(params=search), call)["hits"]
        for story in [hit for hit in hits if _names(competitor, hit.get("title") or "")][:MOST_THREADS]:
            thread = _json(api.join(f"items/{int(story['objectID'])}"), call)
            yield from _under(thread, competitor.name, venue.name)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ToolError(
            f"{api.host} did not answer as Hacker News search does. Check the venue {venue.name}."
        ) from None


def _under(parent: dict[str, Any], competitor: str, venue: str) -> Iterator[Comment]:
    for each in parent["children"]:
        if each.get("author") and each.get("text"):  # A deleted comment has neither, and keeps its replies.
            link, at = f"https://news.ycombinator.com/item?id={int(each['id'])}", parse_time(each.get("created_at_i"))
            found = FoundItem(text=readable(each["text"]).text, link=link, author=each["author"], published_at=at)
            replies = sum(reply.get("author") not in (None, each["author"]) for reply in each["children"])
            yield build_comment(found, competitor, venue, replies=replies)
        yield from _under(each, competitor, venue)


def _json(url: URL, call: Call) -> Any:
    from loops.tools.web import fetch

    return parse_json(fetch(str(url), call=call))


def _thread(link: str) -> str:
    return found[0] if (found := REDDIT_THREAD.match(link)) else link.partition("#")[0]
