"""Trials: fixing the rule, reading the verdict, and the owner's decision."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from console.runs.definitions import definition_or_404
from console.runs.evals import Comparison, summaries, version_choices
from console.web.forms import refusals_on, version_seen
from console.web.requests import Request
from loops.engine.models import Definition
from loops.evals import running, trials
from loops.evals.models import Trial
from loops.evals.spec import MOST_REPEATS
from loops.evals.trials import MEASURES, Rule
from loops.traces.insights import ended_runs
from rulings.base.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role

REPEATS = 3  # A model's runs differ, and one of each says little about a median.
RUNS_OFFERED = 8


class TrialForm(forms.Form):
    eval_name = forms.ChoiceField(label="Eval")
    baseline = forms.TypedChoiceField(coerce=int)
    candidate = forms.TypedChoiceField(coerce=int)
    repeats = forms.IntegerField(label="Runs of each case", min_value=1, max_value=MOST_REPEATS, initial=REPEATS)

    no_more_pauses = forms.BooleanField(label="It asks people no more often", required=False)
    saving = forms.IntegerField(
        label="Its median is lower by at least this percentage",
        min_value=0,
        max_value=100,
        required=False,
        help_text="Leave it empty if the candidate need not save anything.",
    )
    measures = forms.MultipleChoiceField(
        label="On any one of",
        choices=[(measure, name.capitalize()) for measure, (name, _) in MEASURES.items()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="Fresh tokens are uncached input plus output.",
    )

    def __init__(self, *args: Any, choices: dict[str, Any], **options: Any) -> None:
        super().__init__(*args, **options)
        for name, offered in choices.items():
            self.fields[name].choices = offered  # type: ignore[attr-defined]

    def clean(self) -> None:
        if self.cleaned_data.get("saving") is not None and self.cleaned_data.get("measures") == []:
            self.add_error("measures", "A saving needs something to be measured on. Choose at least one.")

    @property
    def terms(self) -> dict[str, Any]:
        given = dict(self.cleaned_data)
        rule = {name: given.pop(name) for name in Rule.model_fields}
        return given | {"rule": rule | {"measures": rule["measures"] or Rule().measures}}


def new(request: Request) -> HttpResponse:
    require(request.user, Role.OPERATOR, "start a trial")
    if not (name := request.GET.get("loop")):
        return redirect("evals")
    loop = definition_or_404("loop", name)
    evals, versions = summaries(loop), version_choices(loop)
    choices = {"eval_name": [(each.name, each.name) for each in evals], "baseline": versions, "candidate": versions}
    form = TrialForm(request.POST or None, choices=choices, initial=_initial(request, loop))
    if form.is_valid():
        with refusals_on(form):
            return redirect(trials.start(request.user, **form.terms))
    ended = ended_runs(loop).defer("output")
    context = {"loop": loop, "form": form, "evals": evals, "versions": versions, "runs": ended[:RUNS_OFFERED]}
    return render(request, "runs/trials/new.html", context)


def _initial(request: Request, loop: Definition) -> dict[str, Any]:
    assert loop.current
    newest_other = loop.versions.exclude(pk=loop.current.pk).values_list("number", flat=True).first()
    return Rule().model_dump() | {
        "eval_name": request.GET.get("eval"),
        "baseline": request.GET.get("baseline", loop.current.number),
        "candidate": request.GET.get("candidate", newest_other),
    }


@require_safe
def show_trial(request: Request, pk: int, template: str) -> HttpResponse:
    found = get_object_or_404(Trial, pk=pk)
    context = {
        "trial": found,
        "loop": found.loop,
        "old": found.baseline.loop_version,
        "new": found.candidate.loop_version,
        "comparison": Comparison(found.candidate.eval_version.data["cases"], [found.baseline, found.candidate]),
        "rule": trials.rule_of(found),
        "verdict": trials.verdict(found),
    }
    return render(request, template, context)


@require_POST
def decide(request: Request, pk: int) -> HttpResponse:
    found = get_object_or_404(Trial, pk=pk)
    match request.POST.get("do"):
        case "adopt" if seen := version_seen(request):
            trials.adopt(request.user, found, seen)
            messages.success(request, f"New runs use {found.candidate.loop_version}.")
        case "decline":
            trials.decline(request.user, found)
        case "roll-back":
            messages.success(request, f"New runs use {trials.roll_back(request.user, found).replaced} again.")
        case "stop":
            running.stop(request.user, found.baseline)
            running.stop(request.user, found.candidate)
        case _:
            raise Refused("That is not something to do with a trial.", "Reload the page, and use its buttons.")
    return redirect(found)
