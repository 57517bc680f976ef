"""The triage page: what the repository loops make of each open item, for people to mark right or wrong."""

from datetime import timedelta

from django.db.models import Case, Count, Exists, OuterRef, Q, Subquery, When
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console.web.listing import paginate, tabs
from console.web.requests import Request, came_from, query_choice
from loops.code.repos import items
from loops.code.repos.models import Item, Report
from loops.code.upkeep.setup import TRIAGE_LOOP
from loops.engine import store
from loops.engine.models import Run
from rulings.base.errors import Refused

MOST_CLOSED = 20


@require_safe
def index(request: Request) -> HttpResponse:
    """Show one loop's latest report on each open item, with the last day's first, and what has just closed."""
    yesterday = timezone.now() - timedelta(days=1)
    repos = list(store.defined("repo").values_list("name", flat=True))
    repo = query_choice(request, "repo", repos)
    its_items = Item.objects.filter(repo=repo) if repo else Item.objects.all()

    same = Report.objects.filter(item=OuterRef("item"), loop=OuterRef("loop"))
    superseded = Exists(same.filter(pk__gt=OuterRef("pk")))
    latest = Report.objects.filter(~superseded, item__in=its_items.filter(closed_at=None))
    counts = {TRIAGE_LOOP: 0} | dict(latest.order_by("loop").values_list("loop").annotate(Count("pk")))
    loop = query_choice(request, "loop", counts, TRIAGE_LOOP)

    earlier_priority = same.filter(pk__lt=OuterRef("pk")).order_by("-pk").values("priority")[:1]
    rank = Case(*(When(priority=priority, then=place) for place, priority in enumerate(Report.Priority)))
    reports = (
        latest.filter(loop=loop)
        .annotate(is_news=Q(at__gt=yesterday), was=Subquery(earlier_priority))
        .select_related("item")
        .defer("item__text", "item__facts")
        .order_by("-is_news", rank, "item__repo", "item")
    )
    reported = Exists(Report.objects.filter(item=OuterRef("pk"), loop=loop))
    closed = its_items.filter(reported, closed_at__gt=yesterday).defer("text", "facts").order_by("-closed_at")
    context = {
        "repos": repos,
        "repo": repo,
        "loop": loop,
        "is_installed": store.defined("loop").filter(name=loop).exists(),
        "last_run": Run.objects.real().filter(loop__kind="loop", loop__name=loop).order_by("-pk").first(),
        "tabs": tabs(request, [(name, name, count) for name, count in counts.items()], loop, "loop"),
        "page": paginate(request, reports),
        "closed": closed[:MOST_CLOSED],
        "closed_count": closed.count(),
    }
    return render(request, "code/triage.html", context)


@require_POST
def mark(request: Request, pk: int) -> HttpResponse:
    report = get_object_or_404(Report.objects.select_related("item"), pk=pk)
    if (verdict := request.POST.get("mark")) not in ("right", "wrong"):
        raise Refused("A report is marked right or wrong.", "Press one of the two buttons.")
    items.mark_report(request.user, report, verdict == "right")
    if request.htmx:
        return render(request, "code/repos/marks.html", {"report": report})
    return redirect(came_from(request))
