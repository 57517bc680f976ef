"""Daily Triage: which items need a new line, and what the model is shown of each."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, Subquery, When

from loops.backlog.jobs import Job
from loops.code.github import syncing
from loops.code.repos.models import Item, Report
from loops.code.repos.spec import RepoSpec
from loops.code.upkeep.models import Visit
from loops.engine.models import Run
from loops.engine.values import digest, shorten
from loops.tools import Call

OWN_BRANCHES = "loopcourt/"  # A candidate's pull request belongs to the run that made it.


def job_of(kind: str, run: Run, *, shared: bool = False) -> str:
    """Every loop makes its own reports, but what one has done, no other does again."""
    return kind if shared else f"{kind} by {run.loops[0]}"


def open_items(repo: str, *kinds: str) -> list[Item]:
    found = Item.objects.filter(repo=repo, kind__in=kinds, closed_at=None).order_by("-updated_at", "-pk")
    return [item for item in found if not item.facts.get("branch", "").startswith(OWN_BRANCHES)]


def last_visit(job: str, repo: str) -> dict[int, str]:
    """Digests, by item."""
    return dict(Visit.objects.filter(job=job, item__repo=repo, item__closed_at=None).values_list("item", "digest"))


def is_news(job: str, item: Item, digest: str) -> bool:
    return not Visit.objects.filter(job=job, item=item, digest=digest).exists()


def record(job: str, item: Item, digest: str) -> None:
    Visit.objects.update_or_create(item=item, job=job, defaults={"digest": digest})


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
    items = open_items(repo.name, Item.Kind.FAILURE, Item.Kind.PULL, Item.Kind.ISSUE)
    last = last_visit(job_of("triage", run), repo.name)
    changed = [item for item in items if last.get(item.pk) != digest(shown(item))]
    changed.sort(key=lambda item: item.kind != Item.Kind.FAILURE)
    return TRIAGE.in_turn(changed, lambda item: f"{repo.name}/{item.key}")


def take(item: Item, call: Call) -> dict[str, Any] | None:
    return {"digest": digest(shown(item)), "item": shown(item)} if syncing.confirm_open(item, call) else None


A_DAY = timedelta(days=1)


def standing(repo: str = "") -> QuerySet[Report]:
    later = Report.objects.filter(item=OuterRef("item"), loop=OuterRef("loop"), pk__gt=OuterRef("pk"))
    latest = Report.objects.filter(~Exists(later), item__closed_at=None)
    return latest.filter(item__repo=repo) if repo else latest


def counts(repo: str = "") -> dict[str, int]:
    return dict(standing(repo).order_by("loop").values_list("loop").annotate(Count("pk")))


def lines(loop: str, repo: str, now: datetime) -> QuerySet[Report]:
    """Each has `is_news`, and in `was` the priority that the loop gave the item before, if it has."""
    earlier = Report.objects.filter(item=OuterRef("item"), loop=loop, pk__lt=OuterRef("pk")).order_by("-pk")
    rank = Case(*(When(priority=priority, then=place) for place, priority in enumerate(Report.Priority)))
    return (
        standing(repo)
        .filter(loop=loop)
        .annotate(is_news=Q(at__gt=now - A_DAY), was=Subquery(earlier.values("priority")[:1]))
        .select_related("item")
        .defer("item__text", "item__facts")
        .order_by("-is_news", rank, "item__repo", "item")
    )


def pruned(loop: str, repo: str, now: datetime) -> QuerySet[Item]:
    reported = Exists(Report.objects.filter(item=OuterRef("pk"), loop=loop))
    closed = Item.objects.filter(reported, closed_at__gt=now - A_DAY).defer("text", "facts").order_by("-closed_at")
    return closed.filter(repo=repo) if repo else closed
