"""Repositories, and the items in them."""

from django.contrib import messages
from django.db.models import Count, F, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from console.forms import refusals_on
from console.listing import paged, tabs
from console.repo_forms import ConnectForm
from console.requests import Request, chosen
from loops.commands import sandbox
from loops.engine import runs
from loops.engine.definitions import store
from loops.repos import autonomy, connecting, items
from loops.repos.models import Item, Report
from loops.repos.spec import RepoSpec
from loops.upkeep import installing
from rulings.people.access import require
from rulings.people.models import Role

STATES = {
    "escalated": ("Needs you", Q(closed_at=None, escalated_at__isnull=False)),
    "open": ("Open", Q(closed_at=None)),
    "closed": ("Closed", Q(closed_at__isnull=False)),
}
COUNTS = {state: Count("pk", filter=which) for state, (_, which) in STATES.items()}
MOST_SHOWN = 20


@require_safe
def index(request: Request) -> HttpResponse:
    counts = {row["repo"]: row for row in Item.objects.order_by().values("repo").annotate(**COUNTS)}
    repos = [(repo, counts.get(repo.name)) for repo in store.all_of(RepoSpec)]
    return render(request, "repos/list.html", {"repos": repos, "has_sandbox": not repos or sandbox.is_available()})


def connect(request: Request) -> HttpResponse:
    require(request.user, Role.OWNER, "connect a repository")
    form = ConnectForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            branch = connecting.connect(request.user, form.repo, form.definition)
            messages.success(request, f"Connected. Changes will land on {branch}.")
            return redirect("repo", form.repo.name)
    return render(request, "repos/connect.html", {"form": form})


@require_safe
def repo(request: Request, name: str) -> HttpResponse:
    spec = store.read(RepoSpec, get_object_or_404(store.defined("repo"), name=name).current)
    its_items = Item.objects.filter(repo=name)
    counts = its_items.aggregate(**COUNTS)
    state = chosen(request, "state", STATES, "open")
    shown = its_items.filter(STATES[state][1]).order_by(F("escalated_at").asc(nulls_last=True), "-updated_at", "-pk")
    reporting = Report.objects.filter(item__repo=name).order_by().values("loop")
    loops = store.defined("loop").filter(Q(name__in=[*installing.LOOPS, *installing.CALLED]) | Q(name__in=reporting))
    context = {
        "repo": spec,
        "state": state,
        "tabs": tabs(request, [(key, label, counts[key]) for key, (label, _) in STATES.items()], state),
        "page": paged(request, shown.defer("text", "facts")),
        "loops": [(loop, autonomy.level((loop.name,), name)) for loop in loops],
        "missing": installing.missing(),
        "has_sandbox": sandbox.is_available(),
        "most_attempts": items.MOST_ATTEMPTS,
    }
    return render(request, "repos/repo.html", context)


@require_POST
def add_loops(request: Request, name: str) -> HttpResponse:
    installing.install(request.user, name)
    messages.success(request, "Added the loops. At L1 they only report.")
    return redirect("repo", name)


@require_safe
def item(request: Request, name: str, pk: int) -> HttpResponse:
    found = get_object_or_404(Item, repo=name, pk=pk)
    context = {
        "item": found,
        "link": found.link if found.link.startswith(("https://", "http://")) else "",
        "reports": found.reports.order_by("-pk")[:MOST_SHOWN],
        "candidates": found.candidates.defer("patch").order_by("-pk")[:MOST_SHOWN],
        "most_attempts": items.MOST_ATTEMPTS,
        "is_connected": store.defined("repo").filter(name=name).exists(),
        "can_repair": store.defined("loop").filter(name="repair").exists(),
    }
    return render(request, "repos/item.html", context)


@require_POST
def allow_more(request: Request, name: str, pk: int) -> HttpResponse:
    items.allow_more(request.user, found := get_object_or_404(Item, repo=name, pk=pk))
    messages.success(request, f"The loops may make {items.MOST_ATTEMPTS} more attempts.")
    return redirect(found)


@require_POST
def repair(request: Request, name: str, pk: int) -> HttpResponse:
    found = get_object_or_404(Item, repo=name, pk=pk)
    return redirect(runs.start(request.user, "repair", {"repo": name, "item": found.key}))


urlpatterns = [
    path("repos/", index, name="repos"),
    path("repos/-/connect/", connect, name="repo-connect"),
    path("repos/<slug:name>/", repo, name="repo"),
    path("repos/<slug:name>/loops/", add_loops, name="repo-add-loops"),
    path("repos/<slug:name>/items/<int:pk>/", item, name="repo-item"),
    path("repos/<slug:name>/items/<int:pk>/allow-more/", allow_more, name="repo-item-allow-more"),
    path("repos/<slug:name>/items/<int:pk>/repair/", repair, name="repo-item-repair"),
]
