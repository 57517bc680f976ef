"""Adding the loops that look after repositories. They cover every repository, and start at L1."""

from django.db import transaction

from loops.engine.definitions import store
from loops.engine.models import Definition
from loops.packs import installing
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

TRIAGE = "daily-triage"
LOOPS = [TRIAGE, "pr-babysitter", "ci-sweeper", "until-green"]
CALLED = ["repair", "sweep-failure"]


def missing() -> list[str]:
    present = set(store.defined("loop").filter(name__in=[*CALLED, *LOOPS]).values_list("name", flat=True))
    return [name for name in [*CALLED, *LOOPS] if name not in present]


@transaction.atomic
def install(by: User, repo_name: str) -> list[Definition]:
    """A loop that is there already is left as it is."""
    require(by, Role.OWNER, "add loops")
    take_turns("definitions")
    store.get("repo", repo_name)
    if not installing.has_a_model():
        raise Refused("These loops need a model called 'default'.", "Add one in Settings.")
    installing.install(by, missing())
    return [store.get("loop", name) for name in LOOPS]
