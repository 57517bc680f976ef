"""Evals: saving a run as a case, running an eval, and reading what came of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Max, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from console.runs.definitions import definition_or_404
from console.web.forms import refusals_on
from console.web.listing import paginate
from console.web.requests import Request, came_from
from loops.engine import store
from loops.engine.models import Definition, Run, Version
from loops.evals import cases, figures, running, scores
from loops.evals.figures import EvalFigures
from loops.evals.models import Evaluation, Outcome, Trial
from loops.evals.spec import MOST_REPEATS
from loops.traces import drafting
from rulings.base.documents import Invalid, parse_documents
from rulings.base.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role

MOST_VERSIONS_COMPARED = 4
MOST_TRIALS_LISTED = 20


@dataclass(frozen=True)
class EvaluationFigures:
    """An evaluation with its figures, which are worked out when a template first asks."""

    evaluation: Evaluation

    @cached_property
    def report(self) -> EvalFigures:
        return figures.EvalFigures(self.evaluation.results.defer("checks"))

    @property
    def is_stale(self) -> bool:
        """Whether the eval has been edited since, so that this may not have met today's cases and checks."""
        written = self.evaluation.eval_version
        return written.definition.current_id not in (None, written.pk)


class Comparison:
    """The table in `runs/evals/comparison.html`, with the cases of an eval's YAML down it and evaluations across."""

    def __init__(self, cases: Sequence[dict[str, Any]], evaluations: Iterable[Evaluation]) -> None:
        self.cases, self.columns = cases, [EvaluationFigures(evaluation) for evaluation in evaluations]

    def groups(self) -> Iterator[dict[str, Any]]:
        """Yield the rows and totals of the ordinary cases, and then of those that are held out."""
        found = [(each.evaluation, {case.name: case.figures for case in each.report.cases}) for each in self.columns]
        for held_out in (False, True):
            names = [case["name"] for case in self.cases if bool(case.get("held_out")) == held_out]
            if rows := [(name, [(evaluation, own.get(name)) for evaluation, own in found]) for name in names]:
                totals = [each.report.held_out if held_out else each.report.total for each in self.columns]
                yield {"held_out": held_out, "rows": rows, "totals": totals}

    @property
    def runs(self) -> int:
        return sum(column.report.overall.runs for column in self.columns)

    @property
    def pending(self) -> int:
        return sum(column.report.overall.pending for column in self.columns)


def _evaluations() -> QuerySet[Evaluation]:
    """Return the evaluations with what a page says of each, and without the YAML, which can be long."""
    related = Evaluation.objects.select_related("eval_version__definition", "loop_version__definition")
    return related.defer("eval_version__source", "eval_version__data", "loop_version__source", "loop_version__data")


@dataclass(frozen=True)
class EvalSummary:
    """An eval, as a list shows it."""

    name: str
    loop: str
    cases: int
    latest: EvaluationFigures | None


def summaries(loop: Definition | None = None) -> list[EvalSummary]:
    found = []
    for each in store.defined("eval"):
        assert each.current
        data = each.current.data
        if loop is None or data["loop"] == loop.name:
            latest = _evaluations().filter(eval_version__definition=each).first()
            found.append(
                EvalSummary(each.name, data["loop"], len(data["cases"]), EvaluationFigures(latest) if latest else None)
            )
    return found


def version_choices(loop: Definition) -> list[tuple[int, str]]:
    def label(version: Version) -> str:
        note = " (in use)" if version.pk == loop.current_id else " (candidate)" if version.candidate else ""
        return f"Version {version.number}{note}"

    return [(version.number, label(version)) for version in loop.versions.defer("source", "data")]


class RunForm(forms.Form):
    version = forms.TypedChoiceField(coerce=int)
    repeats = forms.IntegerField(label="Runs of each case", min_value=1, max_value=MOST_REPEATS)

    def __init__(self, *args: Any, loop: Definition, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["version"].choices = version_choices(loop)  # type: ignore[attr-defined]


class CaseForm(forms.Form):
    eval_name = forms.CharField(
        label="Eval",
        max_length=64,
        help_text="Pick one of this loop's, or type a new name.",
        widget=forms.TextInput({"list": "evals", "autocomplete": "off"}),
    )
    case_name = forms.CharField(label="Name of the case", max_length=200, help_text="Say what it tests.")
    held_out = forms.BooleanField(
        label="Hold it out", required=False, help_text="It is reported apart, as a case the loop was not tuned on."
    )
    checks = forms.CharField(
        widget=forms.Textarea({"class": "mono grows", "rows": 8, "spellcheck": "false"}),
        help_text="Proposed from what the run did, or from what it did wrong. The kinds are `contains`, `lacks`, "
        "`equals`, `fits`, `called`, `not_called`, `at_most`, `ends` and `expect`.",
        error_messages={"required": "A case needs a check that could fail it. Write at least one."},
    )

    def clean_checks(self) -> Any:
        try:
            found = parse_documents("Checks", self.cleaned_data["checks"])
        except Invalid as invalid:
            raise forms.ValidationError([f"Line {each.line}: {each.cause}" for each in invalid.problems]) from None
        if [list(each.data) for each in found] != [["checks"]] or found[0].data["checks"] is None:
            raise forms.ValidationError("Write one list, under `checks:`, and nothing else.")
        return found[0].data["checks"]


def _trials(only: Q) -> list[Trial]:
    related = ["baseline__loop_version", "candidate__loop_version__definition"]
    return list(Trial.objects.filter(only).select_related(*related).order_by("decision", "-pk")[:MOST_TRIALS_LISTED])


@require_safe
def list_evals(request: Request) -> HttpResponse:
    context = {
        "evals": summaries(),
        "trials": _trials(Q()),
        "failing": list(scores.failed_check_notices()),
        "has_runs": Run.objects.exclude(ended_at=None).exists(),
    }
    return render(request, "runs/evals/list.html", context)


def show_eval(request: Request, name: str, template: str) -> HttpResponse:
    found = definition_or_404("eval", name)
    assert found.current
    data = found.current.data
    loop = store.get("loop", data["loop"])
    assert loop.current
    initial = {"version": loop.current.number, "repeats": data.get("repeats", 1)}
    form = RunForm(request.POST or None, loop=loop, initial=initial)
    if request.method == "POST":
        require(request.user, Role.OPERATOR, "run an eval")
    if form.is_valid():
        with refusals_on(form):
            return redirect("evaluation", running.start(request.user, name, **form.cleaned_data).pk)

    past = _evaluations().filter(eval_version__definition=found)
    per_version = past.filter(loop_version__definition=loop).values("loop_version").annotate(latest=Max("pk"))
    latest = per_version.order_by("-latest").values_list("latest", flat=True)[:MOST_VERSIONS_COMPARED]
    compared = past.filter(pk__in=list(latest)).order_by("loop_version__number")
    page = paginate(request, past, 10)
    context = {
        "eval": found,
        "loop": loop,
        "form": form,
        "comparison": Comparison(data["cases"], compared),
        "page": page,
        "past": [EvaluationFigures(each) for each in page],
        "is_live": past.filter(results__outcome=Outcome.PENDING).exists(),
        "trials": _trials(Q(candidate__eval_version__definition=found)),
    }
    return render(request, template, context)


@require_safe
def show_evaluation(request: Request, pk: int, template: str) -> HttpResponse:
    found = get_object_or_404(_evaluations(), pk=pk)
    report = figures.EvalFigures(found.results.all())
    context = {
        "evaluation": found,
        "report": report,
        "parts": [(held, [case for case in report.cases if case.held_out == held]) for held in (False, True)],
        "trial": Trial.objects.filter(Q(baseline=found) | Q(candidate=found)).first(),
    }
    return render(request, template, context)


@require_POST
def stop(request: Request, pk: int) -> HttpResponse:
    running.stop(request.user, get_object_or_404(Evaluation, pk=pk))
    return redirect("evaluation", pk)


def save_case(request: Request, pk: int) -> HttpResponse:
    require(request.user, Role.OWNER, "save an eval case")
    run = get_object_or_404(Run.objects.select_related("loop", "version"), pk=pk)
    case, existing = cases.from_run(run), summaries(run.loop)
    initial = {
        "eval_name": existing[0].name if existing else run.loop.name,
        "case_name": f"Run {run.pk}",
        "checks": drafting.dump({"checks": case.pop("checks")}),
    }
    form = CaseForm(request.POST or None, initial=initial)
    if form.is_valid():
        with refusals_on(form):
            try:
                saved = cases.save(request.user, run, **form.cleaned_data)
            except Invalid as invalid:  # Its line numbers are those of the whole eval, which is not on this page.
                raise Refused("\n".join(problem.cause for problem in invalid.problems)) from None
            messages.success(request, f"Saved run {run.pk} as a case of the eval {saved.name}.")
            return redirect("eval", saved.name)
    context = {"run": run, "form": form, "evals": existing, "script": drafting.dump(case)}
    return render(request, "runs/evals/save_case.html", context)


@require_POST
def dismiss_scores(request: Request, name: str) -> HttpResponse:
    scores.dismiss(request.user, definition_or_404("loop", name))
    return redirect(came_from(request))
