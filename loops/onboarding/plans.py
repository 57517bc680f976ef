"""Beginning a plan, changing its draft, and giving it up."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.utils import timezone

from loops.brain import market as markets
from loops.brain.market import MarketSpec
from loops.engine import runs
from loops.engine.models import Run
from loops.engine.values import plain
from loops.hunting.spec import web_address
from loops.onboarding import searches
from loops.onboarding.models import Plan
from loops.packs import installing
from rulings import notices
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.law.drafts import Draft
from rulings.notices import Notice, Severity
from rulings.people.access import log, require
from rulings.people.models import Role, User

LOOP = "onboarding"
TRYING = "try-searches"
TUNING = {"tiers", "budgeted_counts", "half_life_days"}


def current() -> Plan | None:
    return Plan.objects.filter(closed_at=None).select_related("interview", "trying").last()


def locked(by: User) -> Plan | None:
    require(by, Role.OWNER, "set up the market")
    take_turns("onboarding")
    return current()


def with_a_draft(by: User) -> Plan:
    if (plan := locked(by)) and plan.revision:
        return plan
    raise Refused("That draft has been adopted or discarded.", "Look at the market, or begin again.")


@transaction.atomic
def begin(by: User, website: str) -> Plan:
    """Start the interview. The website may be empty."""
    if locked(by):
        raise Refused("A set-up is already under way.", "Go on with it, or start over.")
    if not installing.has_a_model():
        raise Refused("The interview needs a model called 'default'.", "Add one in Settings, or use the form.")
    given = {"website": _address(website)}
    installing.ensure(LOOP)
    return Plan.objects.create(interview=runs.start(by, LOOP, given))


@transaction.atomic
def fill_in(by: User, market: MarketSpec, rulings: Sequence[Draft]) -> Plan:
    """The draft of the form, in place of an interview's."""
    plan = locked(by) or Plan.objects.create()
    if plan.revision:
        raise Refused("There is a draft already.", "Review that one, or start over.")
    _end(by, plan.interview)
    keep_first_draft(plan, market, rulings)
    log(by, "drafted a market")
    return plan


def keep_first_draft(plan: Plan, market: MarketSpec, rulings: Sequence[Draft]) -> None:
    tuned = markets.current().model_dump(mode="json", include=TUNING)  # Nobody was asked about these.
    plan.rulings = plain([draft.as_data() for draft in rulings])
    _keep(plan, market.model_dump(mode="json") | tuned)


@transaction.atomic
def edit(by: User, changes: dict[str, Any], seen: int) -> None:
    """None puts a field back to its default. Searches that the change makes are tried."""
    plan = with_a_draft(by)
    if plan.revision != seen:
        raise Refused("The draft was changed meanwhile.", "Save again to replace that version.")
    _keep(plan, {name: value for name, value in (plan.market | changes).items() if value is not None})
    log(by, "edited the draft market")


@transaction.atomic
def try_again(by: User) -> None:
    plan = with_a_draft(by)
    if not plan.is_being_tried:
        plan.attempts.exclude(error="").delete()
        _try_searches(plan)


@transaction.atomic
def discard(by: User) -> None:
    if locked(by):
        close(by)
        log(by, "discarded the draft market")


def close(by: User) -> None:
    """Every one, since running the loop by hand opens a plan too."""
    for plan in Plan.objects.filter(closed_at=None):
        _end(by, plan.interview)
        _end(by, plan.trying)
        plan.closed_at = timezone.now()
        plan.save(update_fields=["closed_at"])


def market_of(plan: Plan) -> MarketSpec:
    return MarketSpec.model_validate(plan.market)


def untried(plan: Plan) -> dict[int, searches.Search]:
    tried = set(plan.attempts.values_list("url", flat=True))
    return {at: each for at, each in enumerate(searches.built_from(market_of(plan))) if each.url not in tried}


@notices.only_if(lambda now: Plan.objects.filter(closed_at=None, revision__gt=0))
def waiting_for_review() -> Iterator[Notice]:
    for since in Plan.objects.filter(closed_at=None, revision__gt=0).values_list("changed_at", flat=True)[:1]:
        yield Notice("welcome:draft", Severity.ATTENTION, "A draft market waits for the owner", "/welcome/", since)


def _keep(plan: Plan, market: dict[str, Any]) -> None:
    plan.market = MarketSpec.model_validate(plain(market)).model_dump(mode="json", exclude_defaults=True)
    plan.revision, plan.changed_at = plan.revision + 1, timezone.now()
    plan.save()
    with suppress(Refused):  # Everything is stopped, or the loop is disabled. The review offers another try.
        _try_searches(plan)


def _try_searches(plan: Plan) -> None:
    if untried(plan):
        plan.trying = runs.create(installing.ensure(TRYING), {"plan": plan.pk}, started_by=LOOP)
        plan.save(update_fields=["trying"])


def _end(by: User, run: Run | None) -> None:
    """The owner has moved on, so it need not stay on Today."""
    if run:
        with suppress(Refused):  # It has ended by itself.
            runs.stop(by, run)
        runs.acknowledge(by, [run.pk])


def _address(website: str) -> str:
    if not (website := website.strip()):
        return ""
    try:
        url = web_address(website if "://" in website else f"https://{website}")
    except ValueError as error:
        raise Refused(str(error)) from None
    if url.userinfo:
        raise Refused("That looks like a mail address or a sign-in.", "Give the address of a public page.")
    return str(url)
