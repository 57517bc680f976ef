"""The kinds of place that a venue can be. Those that are job boards are in `job_boards`.

To add one, subclass `VenueSource` with a `name` and a `parse`, and add an instance to `VENUE_SOURCES` in `apps.py`.
`Feed` is the shortest example. The sweep does all the fetching and storing, and turns a failure into the venue's error.
The addresses that the Add a venue page suggests are listed by hand, in `templates/sales/venues/add.html`.
"""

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

VENUE_SOURCES: Registry["VenueSource"] = Registry("venue source", named_by="name")
"""Every source by its name. A pasted address goes to the first source that suggests a name for it."""

GOOGLE_REDIRECTS = ("https://www.google.com/url?", "http://www.google.com/url?")
HACKER_NEWS_API = URL("https://hn.algolia.com/api/v1/search_by_date")
HACKER_NEWS_UNTIL = "created_at_i<="
REDDIT_API = URL("https://oauth.reddit.com")
REDDIT_TOKEN_URL = "https://www.reddit.com/api/v1/access_token"
REDDIT_FOOTER = re.compile(r"\s*submitted by\s+(?:/u/)?(\S+)\s+(?:to \S+\s+)?\[link\]\s+\[[\w ]+\]\s*$")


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
    """The items in one reply, newest first, and the address of the next page if there is one."""

    items: list[FoundItem]
    next: URL | None = None


class VenueSource:
    """One kind of venue. It says what to ask for and what a reply means, and only `name` and `parse` are required."""

    name: ClassVar[str]
    """The word that follows `source:` in a venue's definition."""
    title: ClassVar[str] = ""
    """The name that pages show, if it is more than `name` with a capital."""
    is_board: ClassVar[bool] = False
    """Whether a venue lists all the open roles of one company, instead of a stream of news."""
    is_fetched: ClassVar[bool] = True
    max_bytes: ClassVar[int | None] = None
    """The size of the largest reply to accept, if the usual limit is too low."""

    def __str__(self) -> str:
        return self.title or self.name.capitalize()

    def suggest_name(self, url: URL) -> str | None:
        """Return words to name a new venue by if a pasted address is plainly one of this source's, or else None."""
        return None

    def first_page_url(self, url: URL) -> URL:
        """Return the address to fetch first, given the one in the venue's definition."""
        return url

    def auth_headers(self, url: URL, call: Call | None) -> dict[str, str]:
        """Return the headers to send with the request for every page."""
        return {}

    def parse(self, reply: Response, url: URL) -> ItemPage:
        """Return the items in the reply to `url`. A KeyError or the like is reported as a reply of the wrong shape."""
        raise NotImplementedError


def parse_json(reply: Response) -> Any:
    if reply.content.lstrip().startswith(b"<"):
        raise ToolError("The reply is an HTML page or XML, not JSON. Check the venue's address and source.")
    return reply.json()


def parse_time(value: object) -> datetime | None:
    """Return the time for ISO 8601 text or Unix seconds, or None: an item is worth keeping without its date."""
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC)
        when = datetime.fromisoformat(str(value))
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None


class Feed(VenueSource):
    name = "feed"
    title = "RSS or Atom feed"

    def parse(self, reply: Response, url: URL) -> ItemPage:
        content_type = reply.headers.get("content-type", "application/xml")
        feed = parse_feed(reply.content, url=str(reply.url), content_type=content_type)
        return ItemPage([self._item(entry) for entry in feed.items])

    def _item(self, entry: Any) -> FoundItem:
        link = entry.link
        if link.startswith(GOOGLE_REDIRECTS):  # Google Alerts wraps each link.
            link = URL(link).params.get("url", link)
        return FoundItem(entry.id, entry.title, entry.summary, link, published_at=parse_time(entry.published))


class Inbox(VenueSource):
    """A venue that fetches nothing, since its items are brought to it by upload or by webhook."""

    name = "inbox"
    is_fetched = False


class HackerNews(VenueSource):
    """A search of Hacker News, or the comments of one thread, by way of Algolia's API."""

    name = "hackernews"
    title = "Hacker News search"

    def suggest_name(self, url: URL) -> str | None:
        if url.host == HACKER_NEWS_API.host or url.path.endswith(HACKER_NEWS_API.path) or self._thread_id(url):
            return f"hn {self._thread_id(url) or self._query(url)}"
        return None

    def first_page_url(self, url: URL) -> URL:
        if thread := self._thread_id(url):
            url = HACKER_NEWS_API.copy_with(params={"tags": f"comment,story_{thread}"})
        elif url.host == HACKER_NEWS_API.host and url.path.startswith("/api/"):
            url = url.copy_with(path=HACKER_NEWS_API.path)
        elif url.host == HACKER_NEWS_API.host:  # The search page that people use.
            tags = {"all": "(story,comment)", "comment": "comment"}.get(url.params.get("type", ""), "story")
            url = HACKER_NEWS_API.copy_with(params={"query": self._query(url), "tags": tags})
        if url.path.endswith(HACKER_NEWS_API.path) and "hitsPerPage" not in url.params:
            return url.copy_set_param("hitsPerPage", 200)
        return url

    def parse(self, reply: Response, url: URL) -> ItemPage:
        answer = parse_json(reply)
        hits = answer["hits"]
        has_more = hits and (answer.get("nbHits", 0) > len(hits) or answer.get("nbPages", 1) > 1)
        return ItemPage([self._item(hit) for hit in hits], self._next_page(url, hits) if has_more else None)

    def _thread_id(self, url: URL) -> str:
        return url.params.get("id", "") if _is_on(url, "news.ycombinator.com") and url.path == "/item" else ""

    def _query(self, url: URL) -> str:
        return url.params.get("query") or url.params.get("q", "")

    def _next_page(self, url: URL, hits: list[dict[str, Any]]) -> URL:
        """Return a new query for older hits, since no query reaches past its 1,000th hit."""
        times = [hit["created_at_i"] for hit in hits]
        # Hits share seconds, so the last second is asked for again. Only a page number gets past a page full of one.
        if times != sorted(times, reverse=True) or times[0] == times[-1]:
            return url.copy_set_param("page", int(url.params.get("page", 0)) + 1)
        given = url.params.get("numericFilters", "").split(",")
        kept = [each for each in given if each and not each.startswith(HACKER_NEWS_UNTIL)]
        filters = ",".join([*kept, f"{HACKER_NEWS_UNTIL}{times[-1]}"])
        return url.copy_remove_param("page").copy_set_param("numericFilters", filters)

    def _item(self, hit: dict[str, Any]) -> FoundItem:
        return FoundItem(
            id=str(hit["objectID"]),
            title=hit.get("title") or "",
            text=readable(hit.get("comment_text") or hit.get("story_text") or "").text,
            link=hit.get("url") or f"https://news.ycombinator.com/item?id={hit['objectID']}",
            author=hit.get("author") or "",
            published_at=parse_time(hit.get("created_at_i") or hit.get("created_at")),
        )


class Reddit(VenueSource):
    """A community or a search, read as its public feed or, with an app's credentials, as a JSON listing."""

    name = "reddit"

    def suggest_name(self, url: URL) -> str | None:
        if not _is_on(url, "reddit.com"):
            return None
        return f"reddit {''.join(re.findall(r'^/r/([^/.]+)', url.path))} {url.params.get('q', '')}"

    def first_page_url(self, url: URL) -> URL:
        if not _is_on(url, "reddit.com"):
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
        form = {"grant_type": "client_credentials"}
        token = web.fetch(REDDIT_TOKEN_URL, headers=agent | basic, form=form, call=call).json()
        if "error" in token:  # It comes with status 200.
            raise ToolError(f"Reddit gave no token: {str(token['error'])[:60]!r}. Check the app's id and secret.")
        return agent | {"Authorization": f"Bearer {token['access_token']}"}

    def parse(self, reply: Response, url: URL) -> ItemPage:
        if not reply.content.lstrip().startswith(b"{"):
            return ItemPage([self._without_footer(post) for post in Feed().parse(reply, url).items])
        listing = reply.json()["data"]
        next_page = url.copy_set_param("after", listing["after"]) if listing.get("after") else None
        return ItemPage([self._item(child["data"]) for child in listing["children"]], next_page)

    def _without_footer(self, post: FoundItem) -> FoundItem:
        footer = REDDIT_FOOTER.search(post.text, max(0, len(post.text) - 200))
        return replace(post, text=post.text[: footer.start()], author=footer[1]) if footer else post

    def _item(self, post: dict[str, Any]) -> FoundItem:
        return FoundItem(
            id=post.get("name") or f"t3_{post['id']}",  # As in the feeds.
            title=html.unescape(post.get("title") or ""),
            text=html.unescape(post.get("selftext") or post.get("body") or ""),
            link=f"https://www.reddit.com{post['permalink']}" if post.get("permalink") else "",
            author=post.get("author") or "",
            published_at=parse_time(post.get("created_utc")),
        )


def _is_on(url: URL, domain: str) -> bool:
    return f".{url.host}".endswith(f".{domain}")
