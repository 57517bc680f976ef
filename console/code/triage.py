"""What the repository loops make of each open item, for people to mark right or wrong."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console.web.listing import paginate, tabs
from console.web.requests import Request, came_from, query_choice
from loops.code.repos import items
from loops.code.repos.models import Report
from loops.code.upkeep import triage
from loops.code.upkeep.setup import TRIAGE_LOOP
from loops.engine.definitions import store
from loops.engine.models import Run
from rulings.base.errors import Refused

MOST_PRUNED = 20


@require_safe
def index(request: Request) -> HttpResponse:
    now = timezone.now()
    repos = list(store.defined("repo").values_list("name", flat=True))
    repo = query_choice(request, "repo", repos)
    counts = {TRIAGE_LOOP: 0} | triage.counts(repo)
    loop = query_choice(request, "loop", counts, TRIAGE_LOOP)
    pruned = triage.pruned(loop, repo, now)
    context = {
        "repos": repos,
        "repo": repo,
        "loop": loop,
        "is_installed": store.defined("loop").filter(name=loop).exists(),
        "last_run": Run.objects.real().filter(loop__kind="loop", loop__name=loop).order_by("-pk").first(),
        "tabs": tabs(request, [(name, name, count) for name, count in counts.items()], loop, "loop"),
        "page": paginate(request, triage.lines(loop, repo, now)),
        "pruned": pruned[:MOST_PRUNED],
        "pruned_count": pruned.count(),
    }
    return render(request, "code/triage.html", context)


# MERGED reports: Marking a loop's report right or wrong.


@require_POST
def mark(request: Request, pk: int) -> HttpResponse:
    report = get_object_or_404(Report.objects.select_related("item"), pk=pk)
    if (verdict := request.POST.get("mark")) not in ("right", "wrong"):
        raise Refused("A report is marked right or wrong.", "Press one of the two buttons.")
    items.mark_report(request.user, report, verdict == "right")
    return (
        render(request, "code/repos/marks.html", {"report": report}) if request.htmx else redirect(came_from(request))
    )
