"""What a loop's runs have in common, importing more of them, and drafting a graph from a path."""

from itertools import groupby
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from console.runs.definitions import definition_or_404
from console.web.forms import refusals_on
from console.web.listing import tabs
from console.web.requests import Request, query_choice
from loops.engine import store
from loops.engine.loop_spec import LoopSpec
from loops.engine.models import Purpose
from loops.traces import drafting, importing
from loops.traces.insights import LATEST, REPEAT, Insights, Path, count_ended_runs, ended_runs, read_traces
from loops.traces.wiring import RUNS_NEEDED
from rulings.base import formats
from rulings.people.access import require
from rulings.people.models import Role

SHOWN = 10
SOURCES = {"all": "All", Purpose.REAL.value: "Real", Purpose.IMPORT.value: "Imported"}


class ImportForm(forms.Form):
    loop = forms.CharField(max_length=64, help_text="A loop of yours, or a new name for an agent that runs elsewhere.")
    file = forms.FileField(
        help_text=f"JSON or JSON Lines, in OpenAI or Anthropic message form. At most {importing.LARGEST // 10**6} MB."
    )


@require_safe
def show_insights(request: Request, name: str) -> HttpResponse:
    loop = definition_or_404("loop", name, or_removed=True)
    runs = ended_runs(loop)
    counts = count_ended_runs(loop)
    # An imported run was not made by the version that it is filed under.
    versions = sorted({number for purpose, number, _ in counts if purpose == Purpose.REAL}, reverse=True)
    version = next((number for number in versions if str(number) == request.GET.get("version")), None)
    source = query_choice(request, "source", SOURCES, "all")
    if version:
        runs = runs.filter(purpose=Purpose.REAL, version__number=version)
    if source != "all":
        runs = runs.filter(purpose=source)

    def count(key: str) -> int:
        within = [row for row in counts if not version or row[:2] == (Purpose.REAL, version)]
        return sum(number for purpose, _, number in within if key in ("all", purpose))

    found = Insights(read_traces(runs, LATEST))
    context = {
        "loop": loop,
        "figures": found,
        "has_runs": bool(counts),
        "matching": count(source),
        "tabs": tabs(request, [(key, label, count(key)) for key, label in SOURCES.items()], source, "source"),
        "source": source,
        "versions": versions,
        "version": version,
        "paths": [_path_row(each, found.runs) for each in found.paths[:SHOWN]],
        "repeats": found.repeats[:SHOWN],
        "no_tool_call": formats.rate(len(found.runs_with_no_tool_call), found.runs),
        "with_repeats": formats.rate(found.runs_with_repeats, found.runs),
        "repeat": REPEAT,
        "may_draft": request.user.is_owner and not (loop.current and store.read(LoopSpec, loop.current).runs_elsewhere),
        "runs_needed": RUNS_NEEDED,
    }
    return render(request, "runs/insights/insights.html", context)


def _path_row(path: Path, sample: int) -> dict[str, Any]:
    return {
        "tools": path.tools,
        "stretches": [(tool, len(list(calls))) for tool, calls in groupby(path.tools)],
        "runs": path.runs,
        "share": formats.rate(len(path.runs), sample),
    }


@require_POST
def draft(request: Request, name: str) -> HttpResponse:
    loop = definition_or_404("loop", name, or_removed=True)
    try:
        version = drafting.draft(request.user, loop, request.POST.getlist("tool"))
    except drafting.Incomplete as incomplete:
        return render(request, "runs/insights/incomplete.html", {"loop": loop, "draft": incomplete})
    messages.success(request, f"Drafted version {version.number} of {loop}. No real run uses it until you adopt it.")
    if loop.current:
        return redirect(reverse("trial-new", query={"loop": name, "candidate": version.number}))
    # A loop that was only imported has no version to try the draft against.
    return redirect(reverse("definition", args=["loop", name], query={"from": "", "to": version.number}))


def import_traces(request: Request) -> HttpResponse:
    require(request.user, Role.OPERATOR, "import transcripts")
    form = ImportForm(request.POST or None, request.FILES or None, initial={"loop": request.GET.get("loop")})
    if form.is_valid():
        with refusals_on(form):
            imported = importing.import_file(request.user, form.cleaned_data["loop"], form.cleaned_data["file"])
            if imported.damage:  # Too much to say in a passing message.
                context = {"form": form, "imported": imported, "damage": importing.describe_damage(imported.damage)}
                return render(request, "runs/insights/import.html", context)
            messages.success(request, str(imported))
            return redirect("insights", imported.loop.name)
    return render(request, "runs/insights/import.html", {"form": form})
