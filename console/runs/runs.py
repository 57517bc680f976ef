"""The list of runs."""

from datetime import datetime
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Max, Min, Q, Sum
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from console.runs import graph, timeline
from console.runs.budgets import owners, spent_budgets
from console.runs.filters import RunFilter
from console.runs.halts import offer_for
from console.web.display import readable
from console.web.listing import paginate, tabs
from console.web.requests import Request
from loops.budgets.caps import caps
from loops.engine import callbacks, halts, queue, runs
from loops.engine.models import Body, Definition, Entry, Pause, Purpose, Reason, Run, State, StopSwitch
from loops.engine.models.runs import GAVE_UP
from loops.engine.values import digest
from rulings.base.formats import to_nano
from rulings.base.text import storable
from rulings.law.models import Citation

LONGEST_FILTER = 200
NEEDS_YOU = Q(pk__in=Pause.objects.open().values("run")) | Q(pk__in=Run.objects.unacknowledged().values("pk"))

PURPOSES = {"": "Real runs", Purpose.REHEARSAL.value: "Rehearsals", Purpose.IMPORT.value: "Imports"}
VIEWS = {
    "all": ("All", Q()),
    "needs-you": ("Needs you", NEEDS_YOU),
    "running": ("Running", Q(state__in=[State.QUEUED, State.RUNNING])),
    **{state.value: (state.label, Q(state=state)) for state in (State.WAITING, *GAVE_UP, State.SUCCEEDED)},
}


def _listing(request: Request) -> dict[str, Any]:
    filters = {name: storable(request.GET.get(name, "")).strip()[:LONGEST_FILTER] for name in ("q", "loop", "reason")}
    filters["purpose"] = asked if (asked := request.GET.get("purpose", "")) in PURPOSES else ""
    view = request.GET.get("state", "")
    view = view if view in VIEWS else "all"
    matching = RunFilter(filters | {"purpose": filters["purpose"] or Purpose.REAL}, request=request).qs
    if filters["q"]:  # A search reads every run. Knowing where its matches lie spares doing that twice.
        tallies = {key: Count("pk", filter=which or None) for key, (_, which) in VIEWS.items()}
        counts = matching.aggregate(**tallies, first=Min("pk", default=0), last=Max("pk", default=0))
        matching = matching.filter(pk__range=(counts["first"], counts["last"]))
    else:  # Apart, each is a stretch of an index.
        counts = {key: matching.filter(which or Q(state__in=State.values)).count() for key, (_, which) in VIEWS.items()}
    shown = matching.filter(VIEWS[view][1]).select_related("loop").defer("output")
    return {
        **filters,
        "filtered": any(filters.values()),
        "view": view,
        "any_runs": counts["all"] > 0,
        "tabs": tabs(request, [(key, str(label), counts[key]) for key, (label, _) in VIEWS.items()], view),
        "page": paginate(request, shown, count=counts[view]),
    }


@require_safe
def list_runs(request: Request) -> HttpResponse:
    loops = Definition.objects.filter(kind="loop").values_list("name", flat=True)
    choices = {"loops": loops, "reasons": Reason.choices, "purposes": PURPOSES.items()}
    return render(request, "runs/list.html", _listing(request) | choices)


@require_safe
def list_live(request: Request) -> HttpResponse:
    return render(request, "runs/list_live.html", _listing(request))


# MERGED timeline: One run: where it stands, and all that it did.


ROWS_ON_A_PAGE = 100


def _find(pk: int) -> Run:
    return get_object_or_404(Run.objects.select_related("loop", "version", "parent__loop"), pk=pk)


def _with_offspring(run: Run) -> list[int]:
    return [run.pk, *(child.pk for child in run.offspring())]


def _fingerprint(run: Run) -> str:
    """Changes whenever the page would, and costs far less to make."""
    by_state = run.entries.values_list("state").order_by("state")
    journal = by_state.annotate(Count("pk"), Max("started_at"), Sum("outages"), Count("body__late"))
    family = _with_offspring(run)
    pauses = Pause.objects.filter(run__in=family).aggregate(Count("pk"), Count("decided_at"))
    states = Run.objects.filter(pk__in=family).values_list("state", "path", "refusals")
    standing = [run.state, run.detail, run.stop_asked_by, run.resumes, run.reclaims, run.cost, run.worked() // 5]
    return digest(str([standing, queue.holding_back(run), list(journal), pauses, list(states)]))[:16]


def _story(request: Request, run: Run) -> dict[str, Any]:
    inside = storable(request.GET.get("in", ""))[:1000]
    entries = timeline.entries_of(run, inside)
    troubles = [entry for entry in entries if timeline.needs_a_look(entry)]
    only_trouble = request.GET.get("show") == "trouble"
    sought = next((entry for entry in entries if str(entry.pk) == request.GET.get("at")), None)
    rows = timeline.unfolded(troubles) if only_trouble else timeline.rows_of(entries, inside, sought)
    rows = rows if inside else timeline.with_events(rows, run.events.all())
    # Of a run that has not succeeded, it is the end that people come to see.
    usual = 0 if run.state == State.SUCCEEDED else len(rows)
    place = next((n for n, row in enumerate(rows) if isinstance(row, timeline.Line) and row.entry is sought), usual)
    page = Paginator(rows, ROWS_ON_A_PAGE, orphans=20).get_page(request.GET.get("page") or place // ROWS_ON_A_PAGE + 1)
    on_page = {row.entry.pk for row in page if isinstance(row, timeline.Line)}
    return {
        "drawing": None if run.purpose == Purpose.IMPORT or run.cooperative else graph.of_run(run, on_page),
        "inside": inside and timeline.in_words(inside),
        "only_trouble": only_trouble,
        "troubles": len(troubles),
        "unconfirmed": sum(entry.cost for entry in entries if entry.unconfirmed),
        "page": page,
        "sections": timeline.sections(list(page)),
    }


def _awaited_webhooks(request: Request, run: Run) -> list[str]:
    """Whoever has one of these addresses can answer the wait, so they are not for viewers."""
    if not (request.user.is_operator and run.is_real and run.is_live):
        return []
    waits = Body.objects.filter(entry__run=run, entry__kind=Entry.Kind.NOTE, entry__name="wait", entry__set_aside=False)
    came = set(run.callbacks.values_list("name", flat=True))
    names = {
        plan["webhook"]
        for plan in waits.values_list("result", flat=True)
        if plan and plan["webhook"] and datetime.fromisoformat(plan["until"]) > timezone.now()
    }
    return [request.build_absolute_uri(f"{callbacks.address(run)}/{name}") for name in sorted(names - came)]


def _context(request: Request, run: Run, fingerprint: str) -> dict[str, Any]:
    return {
        "run": run,
        "fingerprint": fingerprint,
        "advice": halts.advice(run.reason) if run.gave_up else None,
        "offer": offer_for(run),
        "spent": spent_budgets([run]) if run.reason == Reason.BUDGET else [],
        "owners": owners(),
        "everything_stopped": StopSwitch.objects.exists(),
        "open_pauses": Pause.objects.open().filter(run__in=_with_offspring(run)).select_related("run__loop"),
        "webhooks": _awaited_webhooks(request, run),
        "held_by_limit": queue.holding_back(run),
        "held_up_by": run.children.filter(parent_path=run.path).select_related("loop").first() if run.path else None,
        # A caller that has gone on past this run, or is still at work, would never read its output.
        "caller_went_on": Run.objects.filter(pk__in=run.ancestors).exclude(state__in=GAVE_UP).first(),
        "cited": Citation.objects.filter(run=run.pk).order_by("ruling").values_list("ruling", flat=True).distinct(),
        "caps": {cap.unit: cap for cap in caps(to_nano(run.limits.usd), run.limits.tokens, run.spent, run.reserved)},
        "seconds_limit": run.limits.minutes * 60,
        **_story(request, run),
    }


@require_safe
def run(request: Request, pk: int) -> HttpResponse:
    found = _find(pk)
    return render(request, "runs/run.html", _context(request, found, _fingerprint(found)))


@require_safe
def run_live(request: Request, pk: int) -> HttpResponse:
    found = _find(pk)
    if (fingerprint := _fingerprint(found)) == request.headers.get("X-Seen"):
        return HttpResponse(status=204)
    return render(request, "runs/run_live.html", _context(request, found, fingerprint))


@require_POST
def stop(request: Request, pk: int) -> HttpResponse:
    stopped = runs.stop(request.user, _find(pk))
    if not stopped.is_stopping:
        messages.success(request, f"Run {pk} is stopped.")
    return redirect(stopped)


def _as_plain_text(value: Any) -> HttpResponse:
    return HttpResponse(readable(value), content_type="text/plain; charset=utf-8")


@require_safe
def whole_of_run(request: Request, pk: int, part: str) -> HttpResponse:
    if part not in ("input", "output"):
        raise Http404
    return _as_plain_text(getattr(_find(pk), part))


@require_safe
def whole_of_entry(request: Request, pk: int, entry: int, part: str) -> HttpResponse:
    """`part` is a field of the body, or a key of its result, such as a prompt's `system`."""
    body = get_object_or_404(Body, entry__run=pk, entry__pk=entry)
    parts = body.result if isinstance(body.result, dict) else {}
    parts = {**parts, "arguments": body.arguments, "result": body.result, "late": (body.late or {}).get("value")}
    if part not in parts:
        raise Http404
    return _as_plain_text(parts[part])
