"""Daily Triage: which items need a new line, and what the model is shown of each."""

from typing import Any

from loops.backlog.jobs import Job
from loops.engine.models import Run
from loops.engine.values import digest, shorten
from loops.github import syncing
from loops.repos.models import Item
from loops.repos.spec import RepoSpec
from loops.tools import Call
from loops.upkeep import visits

LONGEST_TEXT = 6000
RESTLESS = {"checks", "attempt"}  # These change with every rerun, and `failing` has what matters in them.

TRIAGE = Job(
    "triage",
    noun="item",
    verb="triaged",
    outlook="A later round tries again.",
    taken_by="get_watchlist",
    taken=lambda call: [
        f"{call.arguments['repo']}/{key}" for key in call.result["items"] if call.arguments["job"] == "triage"
    ],
    finished_by="finish_item",
    finished=lambda call: [f"{call.arguments['repo']}/{call.arguments['item']}"],
)


def shown(item: Item) -> dict[str, Any]:
    facts = {name: fact for name, fact in item.facts.items() if name not in RESTLESS}
    return {"kind": item.kind, "title": item.title, "text": shorten(item.text, LONGEST_TEXT), "facts": facts}


def due(repo: RepoSpec, run: Run, call: Call) -> list[Item]:
    items = visits.open_items(repo.name, Item.Kind.FAILURE, Item.Kind.PULL, Item.Kind.ISSUE)
    last = visits.last(visits.job_of("triage", run), repo.name)
    changed = [item for item in items if last.get(item.pk) != digest(shown(item))]
    changed.sort(key=lambda item: item.kind != Item.Kind.FAILURE)
    return TRIAGE.in_turn(changed, lambda item: f"{repo.name}/{item.key}")


def take(item: Item, call: Call) -> dict[str, Any] | None:
    return {"digest": digest(shown(item)), "item": shown(item)} if syncing.confirm_open(item, call) else None
