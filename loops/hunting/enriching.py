"""Reading the best leads' own sites for the facts that fit needs."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from pydantic import ValidationError

from loops.backlog.jobs import Job
from loops.brain import listing, ranking, writing
from loops.brain.contracts import Company, Contract, Document
from loops.brain.market import mentions
from loops.brain.models import Ranking
from loops.brain.reading import Brain, LeadView
from loops.engine.models import Body
from loops.engine.values import digest
from loops.hunting import site_facts
from loops.hunting.models import Item
from loops.tools import Call, ToolError
from loops.tools.markup import readable
from rulings.connections import take_turns
from rulings.errors import Refused

TOP = 50
STAYS_FRESH = timedelta(days=30)
LONGEST_PAGE = 200_000


def _lead_of(call: Body) -> list[str]:
    """A tool takes a lead's key or its name."""
    with suppress(Refused):
        return [Brain().lead(call.arguments["lead"]).key]
    return []


FETCHING = Job(
    "fetch-sites",
    noun="home page",
    verb="fetched",
    outlook="Each is tried again after a later sweep. If a domain is wrong, correct it on the lead's page.",
    taken_by="leads_to_enrich",
    taken=lambda call: call.result,
    finished_by="read_lead_site",
    finished=_lead_of,
    fails_the_run=False,
)
READING = Job(
    "read-sites",
    noun="home page",
    verb="read",
    outlook="Each is kept, and tried again after a later sweep.",
    taken_by="read_lead_site",
    taken=_lead_of,
    finished_by="record_lead_facts",
    finished=_lead_of,
)


class Site(NamedTuple):
    domain: str
    evidence: dict[str, str] | None = None
    """The link in which it was just found."""


def due(most: int, *, by_model: bool = False) -> list[str]:
    """The keys of top leads whose site is known and has not been read lately, then of those to try again."""
    ranking.refresh()
    brain = Brain()
    top = listing.ranked(brain).filter(shelf=Ranking.Shelf.OPEN).values_list("key", flat=True)[:TOP]
    leads = {lead.key: lead for lead in brain.leads(top)}
    unfetched = FETCHING.due()
    resting = set(FETCHING.leftovers.values_list("subject", flat=True)) - set(unfetched)
    again = [*unfetched, *(key for key in READING.due() if by_model and key not in resting)]
    keys = dict.fromkeys([*(key for key, lead in leads.items() if _is_stale(lead, brain.now)), *again])
    return list(islice((key for key in keys if key in leads and site_of(leads[key])), most))


def site_of(lead: LeadView) -> Site | None:
    if known := lead.fields.get("domain"):
        return Site(known.value) if known.value else None  # A person may have said that the one found is wrong.
    if not lead.signals:
        return None
    links = [signal["link"] for signal in lead.signals if signal.get("link")]
    titles = [signal["title"] for signal in lead.signals if signal.get("title")]
    its_own = Q(link__in=links[:100]) | Q(title__in=titles[:100]) | Q(company=lead.name)
    items = Item.objects.filter(its_own, venue__in=lead.venues)
    for link, text in [*((link, "") for link in links), *items.order_by("-id").values_list("link", "text")[:50]]:
        if found := site_facts.own_domain(lead.name, f"{link} {text}"):
            return Site(found[0], {"quote": found[1], "link": link if link in links else ""})
    return None


def home_page(domain: str) -> str:
    return f"https://{domain}/"


def read_site(lead: LeadView, call: Call) -> str:
    """Keep its home page and the facts that code can take from it, and give the page's text."""
    from loops.tools.web import fetch

    site = site_of(lead)
    if not site:
        raise ToolError(f"The site of {lead.name} is not known. Correct its domain on its page.")
    try:
        response = fetch(home_page(site.domain), call=call)
        title, text = readable(response.text)
        if site.evidence and not mentions(f"{title}\n{text}", lead.name):
            raise ToolError(f"{site.domain} does not mention {lead.name}. Correct its domain on its page.")
    except ToolError:
        if not call.abandoned.is_set():
            record(lead, [], "", call.run_id)  # So that the backlog, and not every sweep, says when to try again.
        raise
    text, blocks, link = text[:LONGEST_PAGE], site_facts.linked_data(response.text), str(response.url)
    whole = "\n".join([title, text, *blocks])[: 2 * LONGEST_PAGE]
    page = Document(key=page_key(lead.key), title=title[:300] or site.domain, text=whole, lead=lead.key, link=link)
    domain = {"domain": {"value": site.domain, **site.evidence}} if site.evidence else {}
    record(lead, site_facts.stated(lead.name, text, blocks), link, call.run_id, domain, page)
    return f"{title}\n{text}".strip()


def page_key(lead: str) -> str:
    return f"site:{digest(lead)[:32]}"


@transaction.atomic
def record(
    lead: LeadView,
    claims: Iterable[site_facts.Claim],
    link: str,
    run: int,
    more: dict[str, Any] | None = None,
    *documents: Contract,
) -> list[str]:
    """Write these facts over the machine's own, and leave its others. Gives the fields that were taken."""
    take_turns("brain")
    company, taken = writing.as_stored(Company, lead.key) or Company(key=lead.key, name=lead.name), []
    facts = {field: {"value": value, "quote": quote, "link": link} for field, value, quote in claims}
    for field, fact in (facts | (more or {})).items():
        try:
            company = Company.model_validate(company.model_dump() | {field: fact})
        except ValidationError:  # Such as a size of "lots".
            continue
        taken.append(field)
    writing.write([company.model_copy(update={"enriched_at": timezone.now()}), *documents], run=run)
    return taken


def _is_stale(lead: LeadView, now: datetime) -> bool:
    if not lead.get("enriched_at"):
        return True
    read_at, domain = datetime.fromisoformat(lead.get("enriched_at")), lead.fields.get("domain")
    corrected_since = domain is not None and domain.source == "person" and domain.evidence.at > read_at
    return corrected_since or now - read_at > STAYS_FRESH
