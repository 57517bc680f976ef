"""The map of the console: a few sections, each of a few pages."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from loops.engine.models import Definition
from loops.goals.models import Node
from loops.staff.models import Conversation
from rulings.notices import Notice
from rulings.people.models import Role
from rulings.probes import Probe

EVERY_TOPIC = ("*",)
REVIEWED_BY = {"note": Role.TEAMMATE, "venue": Role.OPERATOR, "calibration": Role.OPERATOR, "proposal": Role.OWNER}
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


def defines(*kinds: str) -> Probe:
    def probe(now: datetime) -> QuerySet[Definition]:
        return Definition.objects.filter(kind__in=kinds, current__isnull=False)

    return probe


HUNTS = defines("market", "venue")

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
        in_use=defines("repo"),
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
        in_use=HUNTS,
    ),
    Section(
        "Hunting",
        "Market",
        "market",
        [
            Page("Market", "market", topics=("welcome",), also_under=("/welcome/",)),
            Page("Team", "team"),
        ],
        in_use=HUNTS,
    ),
    Section("Hunting", "Venues", "venues", [Page("Venues", "venues", topics=("venue",))], in_use=HUNTS),
    Section(
        "Hunting",
        "Sunday review",
        "sunday",
        [
            Page("Sunday note", "sunday"),
            Page("Calibrations", "calibrations", topics=("calibration",)),
            Page("Reader", "reader"),
        ],
        in_use=HUNTS,
        gathers=REVIEWED_BY,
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
