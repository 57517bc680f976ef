"""The markets that a new console offers to start from. Each is a YAML file here."""

from dataclasses import dataclass
from importlib.resources import files

from loops.engine import store
from loops.engine.applying import apply_text
from loops.engine.models import Definition
from rulings.base.documents import parse_documents
from rulings.base.errors import Refused, suggest
from rulings.people.access import require
from rulings.people.models import Role, User

TITLES = {
    "growing-companies": "Growing software companies",
    "support-teams": "Customer support teams",
    "engineering-teams": "Engineering and security teams",
}


@dataclass(frozen=True)
class StarterMarket:
    slug: str
    title: str
    sentence: str
    source: str


def all() -> list[StarterMarket]:
    return [get(slug) for slug in TITLES]


def get(slug: str) -> StarterMarket:
    if slug not in TITLES:
        raise Refused(f"There is no starter market {slug!r}.", suggest(slug, TITLES))
    source = (files(__name__) / f"{slug}.yaml").read_text(encoding="utf-8")
    return StarterMarket(slug, TITLES[slug], parse_documents(slug, source)[0].data["description"], source)


def install(by: User, slug: str) -> Definition:
    """Apply a starter market. A console has one market, so over an existing one this saves a new version of it."""
    require(by, Role.OWNER, "choose a market")
    name = store.defined("market").values_list("name", flat=True).first() or "ours"
    apply_text(by, get(slug).source.replace("\nname: ours\n", f'\nname: "{name}"\n'), slug)
    return store.get("market", name)
