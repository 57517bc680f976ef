"""The kinds of place that a venue can be."""

import html
import os
import re
from base64 import b64encode
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, ClassVar

from httpx2 import URL, Response

from loops.tools import Call, ToolError, web
from loops.tools.feeds import parse_feed, readable
from rulings.base.extensions import Registry
from rulings.workspace import secrets

# MERGED base:


VENUE_SOURCES: Registry["VenueSource"] = Registry("venue source", named_by="name")
"""The kinds of place that a venue can be. A pasted address goes to the first that claims it."""


@dataclass(frozen=True)
class FoundItem:
    """One item as its venue gave it, in plain text. With no `id`, it is known by its link, or else by its words."""

    id: str = ""
    title: str = ""
    text: str = ""
    link: str = ""
    author: str = ""
    company: str = ""
    published_at: datetime | None = None


@dataclass(frozen=True)
class ItemPage:
    found: list[FoundItem]
    next: URL | None = None


class VenueSource:
    """It says what to ask for and what a reply means. `listings` does the fetching."""

    name: ClassVar[str]
    is_board: ClassVar[bool] = False
    """One company's own list of all its open roles, and so not a stream of news."""
    is_fetched: ClassVar[bool] = True
    max_bytes: ClassVar[int | None] = None

    def suggest_name(self, url: URL) -> str | None:
        """A name for the venue, if a pasted address is plainly one of this source's."""
        return None

    def first_page_url(self, url: URL) -> URL:
        """Of the first page."""
        return url

    def auth_headers(self, url: URL, call: Call | None) -> dict[str, str]:
        return {}

    def parse(self, reply: Response, url: URL) -> ItemPage:
        """`url` is what was asked for. A reply of the wrong shape may raise whatever reading it runs into."""
        raise NotImplementedError


def parse_json(reply: Response) -> Any:
    if reply.content.lstrip().startswith(b"<"):
        raise ToolError("The reply is an HTML page or XML, not JSON. Check the venue's address and source.")
    return reply.json()


def is_on(url: URL, domain: str) -> bool:
    return f".{url.host}".endswith(f".{domain}")


def parse_time(value: object) -> datetime | None:
    """From ISO 8601 or Unix seconds. An item is worth keeping even if its date cannot be read."""
    try:
        when = (
            datetime.fromtimestamp(value, UTC) if isinstance(value, int | float) else datetime.fromisoformat(str(value))
        )
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None


# MERGED feed:


GOOGLES_REDIRECT = ("https://www.google.com/url?", "http://www.google.com/url?")


class Feed(VenueSource):
    name = "feed"

    def parse(self, reply: Response, url: URL) -> ItemPage:
        content_type = reply.headers.get("content-type", "application/xml")
        items = parse_feed(reply.content, url=str(reply.url), content_type=content_type).items
        return ItemPage(
            [
                FoundItem(i.id, i.title, i.summary, _unwrapped(i.link), published_at=parse_time(i.published))
                for i in items
            ]
        )


def _unwrapped(link: str) -> str:
    return URL(link).params.get("url", link) if link.startswith(GOOGLES_REDIRECT) else link


# MERGED inbox:


class Inbox(VenueSource):
    """Its items are brought to it, by upload or by webhook."""

    name = "inbox"
    is_fetched = False


# MERGED hackernews:


HACKER_NEWS_API = URL("https://hn.algolia.com/api/v1/search_by_date")
OLDER = "created_at_i<="


class HackerNews(VenueSource):
    """Algolia's search. No query reaches past its 1,000th hit, so each page is a new query, for older hits."""

    name = "hackernews"

    def suggest_name(self, url: URL) -> str | None:
        if url.host == HACKER_NEWS_API.host or url.path.endswith("/api/v1/search_by_date") or _thread(url):
            return f"hn {_thread(url) or url.params.get('query') or url.params.get('q', '')}"
        return None

    def first_page_url(self, url: URL) -> URL:
        if thread := _thread(url):
            url = HACKER_NEWS_API.copy_with(params={"tags": f"comment,story_{thread}"})
        elif url.host == HACKER_NEWS_API.host and url.path.startswith("/api/"):
            url = url.copy_with(path=HACKER_NEWS_API.path)
        elif url.host == HACKER_NEWS_API.host:  # The search page that people use.
            tags = {"all": "(story,comment)", "comment": "comment"}.get(url.params.get("type", ""), "story")
            url = HACKER_NEWS_API.copy_with(
                params={"query": url.params.get("query") or url.params.get("q", ""), "tags": tags}
            )
        if url.path.endswith(HACKER_NEWS_API.path) and "hitsPerPage" not in url.params:
            return url.copy_set_param("hitsPerPage", 200)
        return url

    def parse(self, reply: Response, url: URL) -> ItemPage:
        answer = parse_json(reply)
        hits = answer["hits"]
        more = hits and (answer.get("nbHits", 0) > len(hits) or answer.get("nbPages", 1) > 1)
        return ItemPage(
            [_found(hit) for hit in hits], _after(url, [hit["created_at_i"] for hit in hits]) if more else None
        )


def _thread(url: URL) -> str:
    return url.params.get("id", "") if is_on(url, "news.ycombinator.com") and url.path == "/item" else ""


def _after(url: URL, times: list[int]) -> URL:
    # Hits share seconds, so the last second is asked for again. Only a page number gets past a page full of one.
    if times != sorted(times, reverse=True) or times[0] == times[-1]:
        return url.copy_set_param("page", int(url.params.get("page", 0)) + 1)
    kept = [each for each in url.params.get("numericFilters", "").split(",") if each and not each.startswith(OLDER)]
    return url.copy_remove_param("page").copy_set_param("numericFilters", ",".join([*kept, f"{OLDER}{times[-1]}"]))


def _found(hit: dict[str, Any]) -> FoundItem:
    return FoundItem(
        id=str(hit["objectID"]),
        title=hit.get("title") or "",
        text=readable(hit.get("comment_text") or hit.get("story_text") or "").text,
        link=hit.get("url") or f"https://news.ycombinator.com/item?id={hit['objectID']}",
        author=hit.get("author") or "",
        published_at=parse_time(hit.get("created_at_i") or hit.get("created_at")),
    )


# MERGED reddit:


REDDIT_API = URL("https://oauth.reddit.com")
REDDIT_TOKEN_URL = "https://www.reddit.com/api/v1/access_token"
REDDIT_FOOTER = re.compile(r"\s*submitted by\s+(?:/u/)?(\S+)\s+(?:to \S+\s+)?\[link\]\s+\[[\w ]+\]\s*$")


class Reddit(VenueSource):
    name = "reddit"

    def suggest_name(self, url: URL) -> str | None:
        if not is_on(url, "reddit.com"):
            return None
        return f"reddit {''.join(re.findall(r'^/r/([^/.]+)', url.path))} {url.params.get('q', '')}"

    def first_page_url(self, url: URL) -> URL:
        if not is_on(url, "reddit.com"):
            return url
        url, path = url.copy_set_param("limit", url.params.get("limit", 100)), url.path.rstrip("/")
        if path.endswith(".json") or url.host == REDDIT_API.host:
            return url.copy_with(scheme=REDDIT_API.scheme, host=REDDIT_API.host, port=None)
        if path.endswith(".rss"):
            return url
        # A community's own page is ordered by votes, and so would leave out most of what is new.
        return url.copy_with(path=f"{path}/new/.rss" if re.fullmatch("/r/[^/]+", path) else f"{path}/.rss")

    def auth_headers(self, url: URL, call: Call | None) -> dict[str, str]:
        if url.netloc != REDDIT_API.netloc:
            return {}
        client, secret = secrets.read("REDDIT_CLIENT_ID"), secrets.read("REDDIT_CLIENT_SECRET")
        username = os.environ.get("REDDIT_USERNAME", "").strip().rpartition("/")[2]
        if not (client and secret and username):
            raise ToolError(
                "Reddit's JSON listing needs your own app's OAuth credentials. "
                "Set REDDIT_CLIENT_ID, REDDIT_CLIENT_SECRET and REDDIT_USERNAME, or use the community's plain address."
            )
        agent = {"User-Agent": f"server:loopcourt:{version('loopcourt')} (by /u/{username})"}  # Reddit's own format.
        basic = {"Authorization": f"Basic {b64encode(f'{client}:{secret}'.encode()).decode()}"}
        token = web.fetch(
            REDDIT_TOKEN_URL, headers=agent | basic, form={"grant_type": "client_credentials"}, call=call
        ).json()
        if "error" in token:  # It comes with status 200.
            raise ToolError(f"Reddit gave no token: {str(token['error'])[:60]!r}. Check the app's id and secret.")
        return agent | {"Authorization": f"Bearer {token['access_token']}"}

    def parse(self, reply: Response, url: URL) -> ItemPage:
        if not reply.content.lstrip().startswith(b"{"):
            return ItemPage([_without_footer(post) for post in Feed().parse(reply, url).found])
        listing = reply.json()["data"]
        following = url.copy_set_param("after", listing["after"]) if listing.get("after") else None
        return ItemPage([_post(child["data"]) for child in listing["children"]], following)


def _without_footer(post: FoundItem) -> FoundItem:
    footer = REDDIT_FOOTER.search(post.text, max(0, len(post.text) - 200))
    return replace(post, text=post.text[: footer.start()], author=footer[1]) if footer else post


def _post(post: dict[str, Any]) -> FoundItem:
    return FoundItem(
        id=post.get("name") or f"t3_{post['id']}",  # As in the feeds.
        title=html.unescape(post.get("title") or ""),
        text=html.unescape(post.get("selftext") or post.get("body") or ""),
        link=f"https://www.reddit.com{post['permalink']}" if post.get("permalink") else "",
        author=post.get("author") or "",
        published_at=parse_time(post.get("created_utc")),
    )
