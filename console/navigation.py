"""The sidebar as one person sees it on one page, with the counts and worker health that it reads from notices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import reverse

from console.requests import Request
from console.sections import SECTIONS, Page, Section
from rulings import notices
from rulings.notices import Notice
from rulings.probes import finding_rows


@dataclass(frozen=True)
class Link:
    """A page as one person sees it from another."""

    page: Page
    url: str
    count: int
    current: bool


@dataclass(frozen=True)
class Item:
    """A section, likewise."""

    section: Section
    links: list[Link]
    gathered: int
    """How many of the things that the section gathers wait for this person."""

    @property
    def name(self) -> str:
        return self.section.pages[0].url_name

    @property
    def count(self) -> int:
        return self.gathered if self.section.gathers else self.on_its_pages

    @property
    def on_its_pages(self) -> int:
        return sum(link.count for link in self.links)

    @property
    def counts(self) -> bool:
        return any(link.page.topics for link in self.links)

    @property
    def current(self) -> bool:
        return any(link.current for link in self.links)


class Shell:
    """What surrounds a page. Nothing is computed until a template asks, so fragments do not pay for it."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @cached_property
    def items(self) -> list[Item]:
        here = urlsplit(self.request.htmx.current_url_abs_path or self.request.get_full_path()).path

        def link(page: Page) -> Link:
            url = reverse(page.url_name)
            current = here == url or (url != "/" and here.startswith((url, *page.also_under)))
            return Link(page, url, page.count(notices_of(self.request)), current)

        def item(section: Section) -> Item:
            has_role = self.request.user.has_role
            topics = {topic for topic, role in (section.gathers or {}).items() if has_role(role)}
            gathered = sum(notice.count for notice in notices_of(self.request) if notice.topic in topics)
            return Item(section, [link(page) for page in section.pages if has_role(page.role)], gathered)

        return list(map(item, SECTIONS))

    @cached_property
    def unused(self) -> list[Item]:
        """A section counts as in use while the reader is in it, or something in it waits for a person."""
        found = finding_rows(*dict.fromkeys(section.in_use for section in SECTIONS if section.in_use))
        quiet = (item for item in self.items if not (item.current or item.on_its_pages))
        return [item for item in quiet if item.section.in_use and item.section.in_use not in found]

    @property
    def in_use(self) -> list[Item]:
        return [item for item in self.items if item not in self.unused]

    @property
    def siblings(self) -> list[Link]:
        """The pages of the current section, if it has several."""
        return next((item.links for item in self.items if item.current and len(item.links) > 1), [])

    @property
    def total(self) -> int:
        return sum(notice.count for notice in notices_of(self.request))

    @property
    def title_count(self) -> int:
        """The count beside this page's section in the sidebar. One that has none shows Today's."""
        return next((item.count for item in self.items if item.current and item.counts), self.total)

    @property
    def stop_notices(self) -> list[Notice]:
        return [notice for notice in notices_of(self.request) if notice.topic == "stop"]

    @property
    def law_notices(self) -> list[Notice]:
        return [notice for notice in notices_of(self.request) if notice.topic == "law"]

    @property
    def worker_notices(self) -> list[Notice]:
        return [notice for notice in notices_of(self.request) if notice.topic == "worker"]


def notices_of(request: Request) -> list[Notice]:
    """The current notices, found once per request."""
    if "notices" not in vars(request):
        vars(request)["notices"] = notices.current()
    return vars(request)["notices"]


def shell(request: Request) -> dict[str, Any]:
    return {"shell": Shell(request), "demo": settings.LOOPCOURT_DEMO}
