"""The public job boards of Greenhouse, Lever and Ashby. Each lists every role that one company has open."""

import html
import re
from collections import Counter
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import quote, unquote

from httpx2 import URL, Response

from loops.sales.venues.sources import FoundItem, ItemPage, VenueSource, parse_json, parse_time
from loops.tools.feeds import readable

SLUG = r"([^/?#&]{1,100})"


class JobBoard(VenueSource):
    is_board = True
    max_bytes = 25_000_000  # A few hundred roles with their descriptions come in one reply.

    page: ClassVar[str]
    """A pattern for the public page or a role's link, which captures the board's name."""
    api_path: ClassVar[str]
    """The same for the API, on any host."""
    api: ClassVar[str]
    params: ClassVar[dict[str, str]] = {}

    def jobs(self, reply: Any) -> list[FoundItem]:
        raise NotImplementedError

    def suggest_name(self, url: URL) -> str | None:
        match = re.match(self.page, str(url)) or re.search(self.api_path, url.path)
        return unquote(match[1]) if match else None

    def first_page_url(self, url: URL) -> URL:
        if match := re.match(self.page, str(url)):
            url = URL(self.api.format(board=quote(unquote(match[1])), eu=".eu" if ".eu." in url.host else ""))
        if re.search(self.api_path, url.path):
            return url.copy_merge_params({name: value for name, value in self.params.items() if name not in url.params})
        return url

    def parse(self, reply: Response, url: URL) -> ItemPage:
        jobs = self.jobs(parse_json(reply))
        linked = (unquote(match[1]) for job in jobs if (match := re.match(self.page, job.link)))
        company = _as_they_write_it(self.suggest_name(url) or next(linked, ""), jobs)
        return ItemPage([replace(job, company=job.company or company) for job in jobs])


class Greenhouse(JobBoard):
    name = "greenhouse"
    page = rf"https?://(?:job-)?boards(?:\.eu)?\.greenhouse\.io/(?:embed/\w+\?(?:.*&)?for=)?{SLUG}"
    api_path = rf"/v1/boards/{SLUG}/(?:embed/)?jobs"
    api = "https://boards-api.greenhouse.io/v1/boards/{board}/jobs"
    params = {"content": "true"}

    def jobs(self, reply: Any) -> list[FoundItem]:
        return [
            FoundItem(
                id=str(job["id"]),
                title=job["title"],
                text=readable(html.unescape(job.get("content") or "")).text,
                link=job.get("absolute_url") or "",
                company=job.get("company_name") or "",
                published_at=parse_time(job.get("first_published") or job.get("updated_at")),
            )
            for job in reply["jobs"]
        ]


class Lever(JobBoard):
    name = "lever"
    page = rf"https?://jobs(?:\.eu)?\.lever\.co/{SLUG}"
    api_path = rf"/v0/postings/{SLUG}"
    api = "https://api{eu}.lever.co/v0/postings/{board}"
    params = {"mode": "json", "limit": "100"}

    def parse(self, reply: Response, url: URL) -> ItemPage:
        found = super().parse(reply, url).found
        if str(len(found)) != url.params.get("limit"):
            return ItemPage(found)
        return ItemPage(found, url.copy_set_param("skip", int(url.params.get("skip", 0)) + len(found)))

    def jobs(self, reply: Any) -> list[FoundItem]:
        if not isinstance(reply, list):
            raise TypeError("not a list")
        return [
            FoundItem(
                id=job["id"],
                title=job["text"],
                text=self._text(job),
                link=job.get("hostedUrl") or "",
                published_at=parse_time(job["createdAt"] / 1000) if job.get("createdAt") else None,
            )
            for job in reply
        ]

    def _text(self, job: dict[str, Any]) -> str:
        lists = (readable(f"<p>{part['text']}</p>{part['content']}").text for part in job.get("lists") or [])
        return "\n".join(filter(None, [job.get("descriptionPlain"), *lists, job.get("additionalPlain")]))


class Ashby(JobBoard):
    name = "ashby"
    page = rf"https?://jobs\.ashbyhq\.com/{SLUG}"
    api_path = rf"/posting-api/job-board/{SLUG}"
    api = "https://api.ashbyhq.com/posting-api/job-board/{board}"

    def jobs(self, reply: Any) -> list[FoundItem]:
        return [
            FoundItem(
                id=job.get("id") or job["jobUrl"],
                title=job["title"],
                text=job.get("descriptionPlain") or readable(job.get("descriptionHtml") or "").text,
                link=job.get("jobUrl") or "",
                published_at=parse_time(job.get("publishedAt")),
            )
            for job in reply["jobs"]
            if job.get("isListed", True)
        ]


def _as_they_write_it(board: str, jobs: list[FoundItem]) -> str:
    """An address has `15five`, where the roles' own text has `15Five`."""
    if not (letters := re.findall(r"[^\W_]", board)):
        return ""
    name = re.compile(rf"\b{'[ -]?'.join(letters)}\b", re.IGNORECASE)
    spellings = Counter(each for job in jobs[:20] for each in name.findall(job.text) if not each.islower())
    return max(
        spellings, key=lambda each: (not each.isupper(), spellings[each]), default=board.replace("-", " ").title()
    )
