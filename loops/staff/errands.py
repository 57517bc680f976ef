"""Starting the other agents for the person who asked."""

from typing import Any, Literal, get_args

from django.db import transaction

from loops.engine import runs
from loops.engine.definitions import store
from loops.engine.definitions.loop import LoopSpec
from loops.engine.models import Definition, Run
from loops.engine.values import digest
from loops.staff.models import Errand
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User

Agent = Literal[
    "sweep",
    "influencer-sweep",
    "event-watcher",
    "profile-competitors",
    "compare",
    "dossier",
    "battle-cards",
    "briefings",
    "calibrate",
]
MOST_FOR_A_QUESTION = 3


def installed() -> list[Definition]:
    return list(store.defined("loop").filter(name__in=get_args(Agent)).select_related("current").order_by("name"))


@transaction.atomic
def start(by: User, agent: Agent, given: dict[str, Any], *, sent_by: int) -> Run:
    """One question starts an agent once with one input, however often the model asks or the call is repeated."""
    require(by, Role.OPERATOR, "start an agent")
    loop = next((each for each in installed() if each.name == agent), None)
    if loop is None:  # Installing brings a schedule with it, which is for an owner to decide.
        raise Refused(f"The agent '{agent}' is not installed.", "An owner installs the team at /team/.")
    given = store.read(LoopSpec, loop.current).accept(given)
    _refuse_unnamed_pages(given.get("pages", []), str(runs.get(sent_by).input.get("question")))
    key = f"errand-{sent_by}-{digest(given)}"
    take_turns(f"errands:{sent_by}")
    if earlier := loop.runs.filter(key=key).first():
        return earlier
    if Errand.objects.filter(sent_by=sent_by).count() >= MOST_FOR_A_QUESTION:
        raise Refused(f"One question starts at most {MOST_FOR_A_QUESTION} runs.", "The rest need another question.")
    run = runs.create(loop, given, started_by=by.username, key=key)
    Errand.objects.create(sent_by_id=sent_by, run=run)
    log(by, f"started {run} of {loop}, through the Chief of Staff", run.subject)
    return run


def _refuse_unnamed_pages(pages: list[str], question: str) -> None:
    """Or a quote from the web could have the model carry what it has read out in an address."""
    named = {_without_scheme(word).removesuffix("/") for word in question.split()}
    named |= {_without_scheme(word.strip("()<>\"'.,;!?/")) for word in question.split()}
    if any(_without_scheme(str(page)).removesuffix("/") not in named for page in pages):
        raise Refused("An agent is sent only to pages that the question names.", "Ask the person for the address.")


def _without_scheme(address: str) -> str:
    return address.removeprefix("https://").removeprefix("http://")
