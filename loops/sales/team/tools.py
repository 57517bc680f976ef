"""The Chief of Staff's tools. Each acts as the person who asked, and none decides anything."""

from datetime import timedelta
from typing import Annotated, Any, Literal, get_args

from django.db import transaction
from django.utils import timezone
from pydantic import Field

from loops.engine import runs, store
from loops.engine.callbacks import without_tokens
from loops.engine.loop_spec import LoopSpec
from loops.engine.models import Definition, Run, State
from loops.engine.values import as_text, digest, safe_text, shorten
from loops.sales.calibration import sunday_note
from loops.sales.calibration.models import Week
from loops.sales.team import questions
from loops.sales.team.models import Errand
from loops.tools import Call, ToolError, tool
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Activity, Role, User
from rulings.workspace.models import zone

StartableAgent = Literal[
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


@tool(effect="read")
def who_asked(call: Call) -> dict[str, str]:
    """The person for whom this run acts, their role, and the time where they are."""
    by = _require_asker(call)
    return {"name": by.username, "role": by.role, "now": f"{timezone.localtime(timezone=zone()):%A %d %B %Y, %H:%M %Z}"}


@tool(effect="read", echoes=True)
def what_needs_a_person(call: Call) -> str:
    """Everything that waits for a person, gravest first: approvals, halts, budgets, bounces and the like."""
    _require_asker(call)
    return questions.describe_notices(most=30)


@tool(effect="read")
def get_deliveries(call: Call, days: Annotated[int, Field(ge=1, le=90)] | None = None) -> str:
    """The mail ledger: for each recipient, whether a mail was handed off and, apart from that, whether it arrived.

    Args:
        days: Leave it out for this week's Monday briefings. Give it for mail of every kind, that many days back.
    """
    _require_asker(call)
    return (
        questions.describe_mail(timezone.now() - timedelta(days=days))
        if days
        else questions.describe_briefings(timezone.now())
    )


@tool(effect="read", echoes=True)
def list_runs(
    call: Call, loop: str = "", state: State | None = None, limit: Annotated[int, Field(ge=1, le=50)] = 10
) -> list[dict[str, Any]]:
    """The latest runs, newest first.

    Args:
        loop: Only those of the loop with this name.
    """
    _require_asker(call)
    found = Run.objects.real().select_related("loop").defer("input", "output")
    found = found.filter(loop__name=safe_text(loop)) if loop else found.filter(parent=None, exchange=None)
    return [_summary(run) for run in (found.filter(state=state) if state else found)[:limit]]


@tool(effect="read", echoes=True)
def get_run(run: int, call: Call) -> dict[str, Any]:
    """One run, with its output and what it is asking of a person."""
    _require_asker(call)
    try:
        found = runs.get(run)
    except Refused:
        raise ToolError(f"There is no run {run}. list_runs gives the latest.") from None
    asks = [{"kind": pause.kind, "tool": pause.tool, "why": pause.why} for pause in found.pauses.open()[:10]]
    return _summary(found) | {"output": shorten(without_tokens(as_text(found.output)), 4000), "asks": asks}


@tool(effect="read")
def latest_sunday_note(call: Call) -> str:
    """The latest weekly report: which weights moved, how the venues did, and the open proposals."""
    _require_asker(call)
    for week in Week.objects.all()[:2]:  # This week's may be reviewed and not yet written.
        if week.note:
            return f"{sunday_note.render(week.note)}\nIts page is /sunday/{week.sunday}/"
    return "There is no Sunday note yet."


@tool(effect="read")
def list_agents(call: Call) -> list[dict[str, Any]]:
    """The agents that start_agent can start, with what each does and the input that it takes."""
    _require_asker(call)
    specs = [(loop, store.read(LoopSpec, loop.current)) for loop in _startable_loops()]
    return [
        {"agent": loop.name, "does": spec.description, "input": spec.input, "disabled": bool(loop.disabled_at)}
        for loop, spec in specs
    ]


@tool(effect="idempotent")
def start_agent(agent: StartableAgent, call: Call, input: dict[str, Any] | None = None) -> dict[str, Any]:
    """Start one of the team's agents, if the person's role allows it. It goes on by itself after you answer.

    Args:
        input: As list_agents describes it. Most take none.
    """
    return _summary(start_errand(_require_asker(call), agent, input or {}, sent_by=call.run_id))


def _summary(run: Run) -> dict[str, Any]:
    return {
        "run": run.pk,
        "loop": run.loop.name,
        "state": run.state,
        "why": without_tokens(run.detail),
        "started": questions.local_time(run.created_at),
        "cost": run.cost_in_words,
        "page": run.get_absolute_url(),
    }


@transaction.atomic
def start_errand(by: User, agent: StartableAgent, given: dict[str, Any], *, sent_by: int) -> Run:
    """Start an agent for the asker, once for each question and input, however often the model calls for it."""
    require(by, Role.OPERATOR, "start an agent")
    loop = next((each for each in _startable_loops() if each.name == agent), None)
    if loop is None:  # Installing brings a schedule with it, which is for an owner to decide.
        raise Refused(f"The agent '{agent}' is not installed.", "An owner installs the team at /team/.")
    given = store.read(LoopSpec, loop.current).accept(given)
    _refuse_unnamed_pages(given.get("pages", []), str(runs.get(sent_by).input.get("question")))
    key = f"errand-{sent_by}-{digest(given)}"
    advisory_lock(f"errands:{sent_by}")
    if earlier := loop.runs.filter(key=key).first():
        return earlier
    if Errand.objects.filter(sent_by=sent_by).count() >= MOST_FOR_A_QUESTION:
        raise Refused(f"One question starts at most {MOST_FOR_A_QUESTION} runs.", "The rest need another question.")
    run = runs.create(loop, given, started_by=by.username, key=key)
    Errand.objects.create(sent_by_id=sent_by, run=run)
    log(by, f"started {run} of {loop}, through the Chief of Staff", run.subject)
    return run


def _startable_loops() -> list[Definition]:
    return list(
        store.defined("loop").filter(name__in=get_args(StartableAgent)).select_related("current").order_by("name")
    )


def _refuse_unnamed_pages(pages: list[str], question: str) -> None:
    """Allow only pages that the question names, or web text could have the model leak data in an address."""
    named = {_without_scheme(word).removesuffix("/") for word in question.split()}
    named |= {_without_scheme(word.strip("()<>\"'.,;!?/")) for word in question.split()}
    if any(_without_scheme(str(page)).removesuffix("/") not in named for page in pages):
        raise Refused("An agent is sent only to pages that the question names.", "Ask the person for the address.")


def _without_scheme(address: str) -> str:
    return address.removeprefix("https://").removeprefix("http://")


def _require_asker(call: Call) -> User:
    """Return the person who asked, as they are now, so that a changed role holds at once. The model has no say."""
    people = User.objects.filter(is_active=True)
    # `Run.started_by` would not do: a user may be called "schedule". Only a person's own start is logged.
    by_hand = Activity.objects.filter(subject=f"run:{call.run_id}", did__startswith=f"started run {call.run_id} ")
    found = people.filter(conversations__exchanges__run=call.run_id).first()
    if found := found or people.filter(username__in=by_hand.values("who")).first():
        return found
    raise ToolError("This tool acts for the person who asked, and no active person did. Ask at /ask/.")
