"""Evals and trials. Workers run them, so ask again for the outcome."""

from django.shortcuts import get_object_or_404

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, fields, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.shapes import evaluation_json, trial_json
from loops.evals import figures, running, trials
from loops.evals.models import Evaluation, Trial
from rulings.people.models import Role, Scope

work = routes("evals", "Evals", Scope.RUNS)
admin = routes("evals", "Evals", Scope.ADMIN, Role.OWNER)


class Repeated(Body):
    eval: str
    repeats: int | None = None


class NewEvaluation(Repeated):
    version: int | None = None


class NewTrial(Repeated):
    candidate: int
    baseline: int | None = None


def _json(evaluation: Evaluation) -> Json:
    return evaluation_json(evaluation, figures.report(evaluation.results.all()))


@work.get("/evaluations")
def list_evaluations(request: TokenRequest, window: Paging) -> Page[Json]:
    found = Evaluation.objects.select_related("eval_version__definition").order_by("-pk")
    return page(request, window, found, fields("name", "repeats", "started_by", "created_at"))


@work.post("/evaluations")
def run_an_eval(request: TokenRequest, body: NewEvaluation) -> Json:
    return _json(running.start(request.actor, body.eval, body.version, body.repeats))


@work.get("/evaluations/{int:id}")
def show_an_evaluation(request: TokenRequest, id: int) -> Json:
    return _json(get_object_or_404(Evaluation, pk=id))


@work.post("/evaluations/{int:id}/stop")
def stop_an_evaluation(request: TokenRequest, id: int) -> Json:
    running.stop(request.actor, evaluation := get_object_or_404(Evaluation, pk=id))
    return _json(evaluation)


@work.get("/trials")
def list_trials(request: TokenRequest, window: Paging) -> Page[Json]:
    shape = fields("baseline_id", "candidate_id", "started_by", "created_at", "decision", "decided_by")
    return page(request, window, Trial.objects.order_by("-pk"), shape)


@work.post("/trials")
def start_a_trial(request: TokenRequest, body: NewTrial) -> Json:
    return trial_json(trials.start(request.actor, body.eval, body.baseline, body.candidate, repeats=body.repeats))


@work.get("/trials/{int:id}")
def show_a_trial(request: TokenRequest, id: int) -> Json:
    return trial_json(get_object_or_404(Trial, pk=id))


@admin.post("/trials/{int:id}/adopt")
def adopt_the_candidate(request: TokenRequest, id: int) -> Json:
    return trial_json(trials.adopt(request.actor, get_object_or_404(Trial, pk=id)))


@admin.post("/trials/{int:id}/decline")
def decline_the_candidate(request: TokenRequest, id: int) -> Json:
    return trial_json(trials.decline(request.actor, get_object_or_404(Trial, pk=id)))


@admin.post("/trials/{int:id}/roll-back")
def roll_the_candidate_back(request: TokenRequest, id: int) -> Json:
    return trial_json(trials.roll_back(request.actor, get_object_or_404(Trial, pk=id)))
