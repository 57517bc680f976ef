"""The checklist of what an owner who has begun on sales has still to set up. A step is done when its thing exists."""

from dataclasses import dataclass
from datetime import datetime

from django.conf import settings
from django.db.models import QuerySet

from console.web.navigation import SALES_IN_USE, any_defined
from loops.mail import servers
from loops.sales.brain.market import AllowValues, ForbidValues
from loops.sales.brain.models import Ranking
from loops.sales.briefings.models import Recipient
from loops.sales.onboarding.models import Plan
from loops.sales.team import agents
from rulings.base.database import probes_with_rows
from rulings.base.errors import Refused
from rulings.law import book
from rulings.people.access import log, require
from rulings.people.models import Activity, Role, User


@dataclass(frozen=True)
class SetupStep:
    key: str
    title: str
    why: str
    action: str
    link: str

    @property
    def subject(self) -> str:
        """Return the subject under which a skip of this step is kept in the activity log."""
        return f"set-up:{self.key}"


STEPS = [
    SetupStep(
        "market",
        "Your market",
        "Who you sell to, and the signs that they will buy.",
        "Describe your market",
        "/welcome/",
    ),
    SetupStep(
        "venues",
        "Places to look",
        "News feeds, job boards and forums, swept every day.",
        "Add a venue",
        "/venues/-/add/",
    ),
    SetupStep(
        "leads",
        "The first leads",
        "None yet. They come when a venue has news that matches the market.",
        "Add another venue",
        "/venues/-/add/",
    ),
    SetupStep(
        "ruling",
        "Who is never a lead",
        "Exclude a company, an industry or a place.",
        "Exclude some leads",
        f"/rulings/new/?kind={ForbidValues.kind}",
    ),
    SetupStep(
        "team",
        "Your teammates",
        "Their notes on leads teach the console which signs to trust.",
        "Invite a teammate",
        "/people/invite/",
    ),
    SetupStep(
        "briefing",
        "The Monday briefing",
        "See what it will say, and choose who gets it.",
        "See the briefing",
        "/briefings/",
    ),
    SetupStep(
        "agents",
        "The five agents",
        "They research, brief and calibrate each week, within a budget. A model key is optional.",
        "Meet the team",
        "/team/",
    ),
    SetupStep("mail", "Mail", "Until it is set up, briefings stay in the outbox.", "Set up mail", "/settings/mail/"),
]


@dataclass(frozen=True)
class Checklist:
    left: list[SetupStep]
    done: int
    """The number of steps that are done or skipped."""
    total: int = len(STEPS)


def _drafts(now: datetime) -> QuerySet[Plan]:
    return Plan.objects.all()


FOUND_BY = {
    "market": any_defined("market"),
    "venues": any_defined("venue"),
    "leads": lambda now: Ranking.objects.all(),
    "team": lambda now: User.objects.exclude(role=Role.OWNER),
    "briefing": lambda now: Recipient.objects.all(),
}


def for_user(user: User) -> Checklist | None:
    """Return the checklist, or None if it has nothing to ask of this person."""
    if settings.LOOPCOURT_DEMO or not user.is_owner:
        return None
    found = probes_with_rows(SALES_IN_USE, _drafts, *FOUND_BY.values())
    if not found & {SALES_IN_USE, _drafts}:
        return None
    done = {key for key, probe in FOUND_BY.items() if probe in found}
    if any(isinstance(ruling.enforced_rule, AllowValues | ForbidValues) for ruling in book.current().rulings):
        done.add("ruling")
    if agents.is_installed():
        done.add("agents")
    if servers.is_set_up():
        done.add("mail")
    left = {step.subject: step for step in STEPS if step.key not in done}
    skipped = set(Activity.objects.filter(subject__in=left).values_list("subject", flat=True))
    steps = [step for subject, step in left.items() if subject not in skipped]
    # With no venue, leads are nothing to work on yet.
    shown = [step for step in steps if step.key != "leads" or "venues" in done]
    return Checklist(shown, len(STEPS) - len(steps)) if shown else None


def skip(by: User, key: str) -> None:
    require(by, Role.OWNER, "skip a step of the set-up")
    if not (step := next((each for each in STEPS if each.key == key), None)):
        raise Refused("The set-up has no such step.", "Reload Today, and skip it from there.")
    log(by, f"skipped the set-up step “{step.title}”", step.subject)
