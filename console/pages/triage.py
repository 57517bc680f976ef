"""What the repository loops make of each open item, for people to mark right or wrong."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from console.listing import paged, tabs
from console.requests import Request, chosen
from loops.engine.definitions import store
from loops.engine.models import Run
from loops.upkeep import board
from loops.upkeep.installing import TRIAGE

MOST_PRUNED = 20


@require_safe
def index(request: Request) -> HttpResponse:
    now = timezone.now()
    repos = list(store.defined("repo").values_list("name", flat=True))
    repo = chosen(request, "repo", repos)
    counts = {TRIAGE: 0} | board.counts(repo)
    loop = chosen(request, "loop", counts, TRIAGE)
    pruned = board.pruned(loop, repo, now)
    context = {
        "repos": repos,
        "repo": repo,
        "loop": loop,
        "is_installed": store.defined("loop").filter(name=loop).exists(),
        "last_run": Run.objects.real().filter(loop__kind="loop", loop__name=loop).order_by("-pk").first(),
        "tabs": tabs(request, [(name, name, count) for name, count in counts.items()], loop, "loop"),
        "page": paged(request, board.lines(loop, repo, now)),
        "pruned": pruned[:MOST_PRUNED],
        "pruned_count": pruned.count(),
    }
    return render(request, "triage/list.html", context)


urlpatterns = [path("triage/", index, name="triage")]
