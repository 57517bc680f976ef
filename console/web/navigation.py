"""The sidebar as one person sees it on one page, with the counts and worker health that it reads from notices."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db.models import QuerySet
from django.urls import reverse

from console.web.requests import Request
from loops.code.ledger.models import Node
from loops.engine.models import Definition
from loops.sales.team.models import Conversation
from rulings import notices
from rulings.base.database import Probe, probes_with_rows
from rulings.notices import Notice
from rulings.people.models import Role

# MERGED sections: The map of the console: a few sections, each of a few pages.


EVERY_TOPIC = ("*",)
SUNDAY_REVIEW_TOPICS = {
    "note": Role.TEAMMATE,
    "venue": Role.OPERATOR,
    "calibration": Role.OPERATOR,
    "proposal": Role.OWNER,
}
"""The topics of the notices that the Sunday review goes through, each with the least role that decides it."""


@dataclass(frozen=True)
class Page:
    label: str
    url_name: str
    role: Role = Role.VIEWER
    topics: tuple[str, ...] = ()
    """The notices that it counts."""
    also_under: tuple[str, ...] = ()
    """Addresses for which it is current, besides those under its own."""

    def count(self, current: list[Notice]) -> int:
        return sum(notice.count for notice in current if self.topics == EVERY_TOPIC or notice.topic in self.topics)


@dataclass(frozen=True)
class Section:
    """A line of the sidebar. It leads to the first of its pages that the reader may see; a strip links the rest."""

    group: str
    label: str
    icon: str
    pages: list[Page]
    in_use: Probe | None = None
    """While this finds no row, the section waits under "More"."""
    gathers: Mapping[str, Role] | None = None
    """If it leads through what waits on other pages: the topics that it counts in place of its pages', and for whom."""


def any_defined(*kinds: str) -> Probe:
    def probe(now: datetime) -> QuerySet[Definition]:
        return Definition.objects.filter(kind__in=kinds, current__isnull=False)

    return probe


SALES_IN_USE = any_defined("market", "venue")

SECTIONS = [
    Section("", "Today", "today", [Page("Today", "today", topics=EVERY_TOPIC)]),
    Section("", "Approvals", "approvals", [Page("Approvals", "approvals", topics=("pause",))]),
    Section("", "Halts", "halts", [Page("Halts", "halts", topics=("halt",))]),
    Section(
        "",
        "Ask",
        "ask",
        [Page("Chief of Staff", "ask", also_under=("/slack/",))],
        in_use=lambda now: Conversation.objects.all(),
    ),
    Section("Work", "Runs", "runs", [Page("Runs", "runs")]),
    Section(
        "Work",
        "Loops",
        "loops",
        [
            Page("Loops", "loops"),
            Page("Evals", "evals", topics=("trial", "score"), also_under=("/evaluations/", "/trials/")),
            Page("Definitions", "definitions"),
        ],
    ),
    Section("Work", "Ledger", "ledger", [Page("Ledger", "ledger", topics=("ledger",))], lambda now: Node.objects.all()),
    Section(
        "Work",
        "Repositories",
        "repo",
        [Page("Repositories", "repos", topics=("item",), also_under=("/candidates/",)), Page("Triage", "triage")],
        in_use=any_defined("repo"),
    ),
    Section(
        "Hunting",
        "Leads",
        "leads",
        [
            Page("Leads", "leads", topics=("note",)),
            Page("Cards", "cards"),
            Page("Briefings", "briefings", topics=("briefings",)),
            Page("Research", "research"),
        ],
        in_use=SALES_IN_USE,
    ),
    Section(
        "Hunting",
        "Market",
        "market",
        [
            Page("Market", "market", topics=("welcome",), also_under=("/welcome/",)),
            Page("Team", "team"),
        ],
        in_use=SALES_IN_USE,
    ),
    Section("Hunting", "Venues", "venues", [Page("Venues", "venues", topics=("venue",))], in_use=SALES_IN_USE),
    Section(
        "Hunting",
        "Sunday review",
        "sunday",
        [
            Page("Sunday note", "sunday"),
            Page("Calibrations", "calibrations", topics=("calibration",)),
            Page("Reader", "reader"),
        ],
        in_use=SALES_IN_USE,
        gathers=SUNDAY_REVIEW_TOPICS,
    ),
    Section(
        "Control",
        "Case law",
        "case-law",
        [Page("Rulings", "rulings", topics=("law",)), Page("Proposals", "proposals", topics=("proposal",))],
    ),
    Section("Control", "Budgets", "budgets", [Page("Budgets", "budgets", topics=("budget",))]),
    Section(
        "Control",
        "Health",
        "health",
        [
            Page("Health", "health", topics=("finding", "worker")),
            Page("Deliveries", "deliveries", topics=("mail",), also_under=("/go-live/",)),
            Page("Alerts", "alerts", Role.OPERATOR),
            Page("Activity", "activity"),
        ],
    ),
    Section(
        "Control",
        "Settings",
        "settings",
        [
            Page("Settings", "settings", Role.OWNER),
            Page("People", "people", Role.OWNER),
            Page("Your account", "account"),
            Page("API tokens", "tokens", also_under=("/api/",)),
        ],
    ),
]
PAGES = [page for section in SECTIONS for page in section.pages]


# MERGED navigation: The sidebar as one person sees it on one page, with the counts and worker health that it reads
# from notices.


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
        found = probes_with_rows(*dict.fromkeys(section.in_use for section in SECTIONS if section.in_use))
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
