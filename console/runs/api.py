"""The API operations on runs, pauses, halts, the stop switch, definitions, evals and cooperative runs."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field

from console.api.guard import TokenRequest
from console.api.root import Body, Paging, page, routes
from console.api.schemas import Page
from console.runs import eval_schemas, schemas
from console.runs.filters import RunFilter, definitions_in_use, open_pauses, with_related
from loops.cooperative import calls, lifetime
from loops.cooperative.messages import Answer, CallReport, Closing, ModelRequest, Opening, ToolRequest
from loops.engine import applying, pauses, runs, store
from loops.engine.budget_status import budget_statuses
from loops.engine.models import Definition, Entry, Pause, Purpose, Run, State, StopSwitch
from loops.evals import running, trials
from loops.evals.models import Evaluation, Trial
from rulings.people.models import Role, Scope

work_runs = routes("runs", "Runs", Scope.RUNS)
decide_runs = routes("runs", "Runs", Scope.DECIDE)
decide_pauses = routes("runs", "Pauses", Scope.DECIDE)
admin_definitions = routes("definitions", "Definitions", Scope.ADMIN, Role.OWNER)
decide_definitions = routes("definitions", "Definitions", Scope.DECIDE)
work_evals = routes("evals", "Evals", Scope.RUNS)
admin_evals = routes("evals", "Evals", Scope.ADMIN, Role.OWNER)
cooperative_runs = routes("outside", "Cooperative runs", Scope.OUTSIDE)


class Start(Body):
    loop: str
    input: Any = Field(default_factory=dict)


class Resume(Body):
    limits: dict[str, Any] = Field(default_factory=dict)


class Why(Body):
    why: str = Field("", max_length=2000)


class ResumeAll(Body):
    leave_stopped: bool = False


class Seen(Body):
    digest: str


class Approval(Seen):
    args: dict[str, Any] | None = None


class Denial(Seen, Why):
    pass


class AnswerToQuestion(Seen):
    text: str


class Calls(Body):
    digests: dict[int, str] = Field(description="The digest that you saw, by the id of each pause.")


class Denials(Calls, Why):
    pass


@work_runs.get("/runs")
def list_runs(
    request: TokenRequest, window: Paging, loop: str = "", state: State | None = None, purpose: Purpose | None = None
) -> Page[schemas.Run]:
    """List runs, newest first."""
    found = RunFilter({"loop": loop, "state": state, "purpose": purpose}).qs
    return page(request, window, with_related(found), schemas.Run.of)


@work_runs.post("/runs")
def start_a_run(request: TokenRequest, body: Start) -> schemas.Run:
    """Queue a run for a worker to take."""
    return schemas.Run.of(runs.start(request.actor, body.loop, body.input))


@work_runs.get("/runs/{int:id}")
def show_a_run(request: TokenRequest, id: int) -> schemas.Run:
    return schemas.Run.of(get_object_or_404(Run, pk=id))


@work_runs.get("/runs/{int:id}/entries")
def list_the_journal(request: TokenRequest, id: int, window: Paging) -> Page[schemas.Entry]:
    return page(request, window, get_object_or_404(Run, pk=id).entries.order_by("pk"), schemas.Entry.of)


@work_runs.get("/entries/{int:id}")
def show_an_entry(request: TokenRequest, id: int) -> schemas.WholeEntry:
    """Show an entry with its arguments and result."""
    return schemas.WholeEntry.of(get_object_or_404(Entry, pk=id))


@work_runs.post("/runs/{int:id}/stop")
def stop_a_run(request: TokenRequest, id: int) -> schemas.Run:
    return schemas.Run.of(runs.stop(request.actor, get_object_or_404(Run, pk=id)))


@decide_runs.post("/runs/{int:id}/resume")
def resume_a_run(request: TokenRequest, id: int, body: Resume) -> schemas.Run:
    return schemas.Run.of(runs.resume(request.actor, get_object_or_404(Run, pk=id), body.limits))


@decide_runs.get("/halts")
def list_halts(request: TokenRequest, window: Paging) -> Page[schemas.Run]:
    """List the halted and failed runs that nobody has acknowledged."""
    return page(request, window, with_related(Run.objects.unacknowledged()), schemas.Run.of)


@decide_runs.post("/halts/{int:id}/acknowledge")
def acknowledge_a_halt(request: TokenRequest, id: int) -> schemas.AcknowledgedHalt:
    changed = runs.acknowledge(request.actor, [get_object_or_404(Run, pk=id).pk])
    return schemas.AcknowledgedHalt(acknowledged=bool(changed))


@work_runs.get("/stop-all")
def show_the_stop_switch(request: TokenRequest) -> schemas.StopSwitchOn | schemas.StopSwitchOff:
    switch = StopSwitch.objects.first()
    return schemas.StopSwitchOn.from_row(switch, stopped=True) if switch else schemas.StopSwitchOff(stopped=False)


@work_runs.post("/stop-all")
def stop_everything(request: TokenRequest, body: Why) -> schemas.StopSwitchChange:
    return schemas.StopSwitchChange(stopped=True, runs=runs.stop_everything(request.actor, body.why))


@decide_runs.post("/resume-all")
def resume_everything(request: TokenRequest, body: ResumeAll) -> schemas.StopSwitchChange:
    resumed = runs.resume_everything(request.actor, leave_stopped=body.leave_stopped)
    return schemas.StopSwitchChange(stopped=False, runs=resumed)


@decide_pauses.get("/pauses")
def list_open_pauses(request: TokenRequest, window: Paging) -> Page[schemas.Pause]:
    return page(request, window, open_pauses(), schemas.Pause.of)


@decide_pauses.post("/pauses/approve")
def approve_many(request: TokenRequest, body: Calls) -> schemas.DecidedPauses:
    """Answer with the ids that are `done`, and why each other one was `left`."""
    return schemas.DecidedPauses.of(pauses.approve_many(request.actor, body.digests))


@decide_pauses.post("/pauses/deny")
def deny_many(request: TokenRequest, body: Denials) -> schemas.DecidedPauses:
    """Answer with the ids that are `done`, and why each other one was `left`."""
    return schemas.DecidedPauses.of(pauses.deny_many(request.actor, body.digests, body.why))


@decide_pauses.get("/pauses/{int:id}")
def show_a_pause(request: TokenRequest, id: int) -> schemas.Pause:
    return schemas.Pause.of(get_object_or_404(Pause, pk=id))


@decide_pauses.post("/pauses/{int:id}/approve")
def approve(request: TokenRequest, id: int, body: Approval) -> schemas.Run:
    """Allow a call, or confirm that an uncertain one happened."""
    return _run_of(pauses.approve(request.actor, get_object_or_404(Pause, pk=id), body.digest, body.args))


@decide_pauses.post("/pauses/{int:id}/deny")
def deny(request: TokenRequest, id: int, body: Denial) -> schemas.Run:
    return _run_of(pauses.deny(request.actor, get_object_or_404(Pause, pk=id), body.why, body.digest))


@decide_pauses.post("/pauses/{int:id}/answer")
def answer(request: TokenRequest, id: int, body: AnswerToQuestion) -> schemas.Run:
    return _run_of(pauses.answer(request.actor, get_object_or_404(Pause, pk=id), body.text, body.digest))


@decide_pauses.post("/pauses/{int:id}/retry")
def retry(request: TokenRequest, id: int, body: Seen) -> schemas.Run:
    """Say that an uncertain call did not happen, and make it now."""
    return _run_of(pauses.retry(request.actor, get_object_or_404(Pause, pk=id), body.digest))


def _run_of(pause: Pause) -> schemas.Run:
    return schemas.Run.of(runs.get(pause.run_id))


class Source(Body):
    yaml: str


class Adoption(Body):
    current: int = Field(description="The version that you saw in use.")


def _get(kind: str, name: str) -> Definition:
    return get_object_or_404(store.defined(kind), name=name)


@admin_definitions.get("/definitions")
def list_definitions(request: TokenRequest, window: Paging, kind: str = "") -> Page[schemas.Definition]:
    return page(request, window, definitions_in_use(kind), schemas.Definition.of)


@admin_definitions.post("/definitions")
def apply_definitions(request: TokenRequest, body: Source) -> list[applying.Applied]:
    """Store all or none. This is how loops, budgets, models, venues, repositories, evals and the market change."""
    return applying.apply_text(request.actor, body.yaml)


@admin_definitions.get("/definitions/{kind}/{name}")
def show_a_definition(request: TokenRequest, kind: str, name: str) -> schemas.WholeDefinition:
    definition = _get(kind, name)
    return schemas.WholeDefinition.of(definition, yaml=definition.current and definition.current.source)


@admin_definitions.delete("/definitions/{kind}/{name}")
def remove_a_definition(request: TokenRequest, kind: str, name: str) -> schemas.RemovedDefinition:
    applying.remove(request.actor, kind, _get(kind, name).name)
    return schemas.RemovedDefinition(removed=name)


@admin_definitions.get("/loops")
def list_loops(request: TokenRequest, window: Paging) -> Page[schemas.Loop]:
    return page(request, window, store.defined("loop").select_related("schedule"), schemas.Loop.of)


@admin_definitions.post("/loops/{name}/versions")
def write_a_candidate_version(request: TokenRequest, name: str, body: Source) -> schemas.CandidateVersion:
    candidate = applying.propose_version(request.actor, _get("loop", name), body.yaml)
    return schemas.CandidateVersion(name=name, version=candidate.number)


@admin_definitions.post("/loops/{name}/versions/{int:number}/adopt")
def adopt_a_version(request: TokenRequest, name: str, number: int, body: Adoption) -> schemas.Loop:
    applying.adopt_version(request.actor, applying.get_version(_get("loop", name), number), body.current)
    return schemas.Loop.of(_get("loop", name))


@decide_definitions.post("/loops/{name}/enable")
def enable_a_loop(request: TokenRequest, name: str) -> schemas.Loop:
    applying.set_enabled(request.actor, _get("loop", name), True)
    return schemas.Loop.of(_get("loop", name))


@decide_definitions.post("/loops/{name}/disable")
def disable_a_loop(request: TokenRequest, name: str) -> schemas.Loop:
    applying.set_enabled(request.actor, _get("loop", name), False)
    return schemas.Loop.of(_get("loop", name))


@admin_definitions.get("/budgets")
def list_budgets(request: TokenRequest, window: Paging) -> Page[schemas.Budget]:
    return page(request, window, budget_statuses(timezone.now()), schemas.Budget.of)


class Repeated(Body):
    eval: str
    repeats: int | None = None


class NewEvaluation(Repeated):
    version: int | None = None


class NewTrial(Repeated):
    candidate: int
    baseline: int | None = None


@work_evals.get("/evaluations")
def list_evaluations(request: TokenRequest, window: Paging) -> Page[eval_schemas.ListedEvaluation]:
    found = Evaluation.objects.select_related("eval_version__definition").order_by("-pk")
    return page(request, window, found, eval_schemas.ListedEvaluation.of)


@work_evals.post("/evaluations")
def run_an_eval(request: TokenRequest, body: NewEvaluation) -> eval_schemas.Evaluation:
    return eval_schemas.Evaluation.of(running.start(request.actor, body.eval, body.version, body.repeats))


@work_evals.get("/evaluations/{int:id}")
def show_an_evaluation(request: TokenRequest, id: int) -> eval_schemas.Evaluation:
    return eval_schemas.Evaluation.of(get_object_or_404(Evaluation, pk=id))


@work_evals.post("/evaluations/{int:id}/stop")
def stop_an_evaluation(request: TokenRequest, id: int) -> eval_schemas.Evaluation:
    running.stop(request.actor, evaluation := get_object_or_404(Evaluation, pk=id))
    return eval_schemas.Evaluation.of(evaluation)


@work_evals.get("/trials")
def list_trials(request: TokenRequest, window: Paging) -> Page[eval_schemas.ListedTrial]:
    return page(request, window, Trial.objects.order_by("-pk"), eval_schemas.ListedTrial.of)


@work_evals.post("/trials")
def start_a_trial(request: TokenRequest, body: NewTrial) -> eval_schemas.Trial:
    trial = trials.start(request.actor, body.eval, body.baseline, body.candidate, repeats=body.repeats)
    return eval_schemas.Trial.of(trial)


@work_evals.get("/trials/{int:id}")
def show_a_trial(request: TokenRequest, id: int) -> eval_schemas.Trial:
    return eval_schemas.Trial.of(get_object_or_404(Trial, pk=id))


@admin_evals.post("/trials/{int:id}/adopt")
def adopt_the_candidate(request: TokenRequest, id: int) -> eval_schemas.Trial:
    return eval_schemas.Trial.of(trials.adopt(request.actor, get_object_or_404(Trial, pk=id)))


@admin_evals.post("/trials/{int:id}/decline")
def decline_the_candidate(request: TokenRequest, id: int) -> eval_schemas.Trial:
    return eval_schemas.Trial.of(trials.decline(request.actor, get_object_or_404(Trial, pk=id)))


@admin_evals.post("/trials/{int:id}/roll-back")
def roll_the_candidate_back(request: TokenRequest, id: int) -> eval_schemas.Trial:
    return eval_schemas.Trial.of(trials.roll_back(request.actor, get_object_or_404(Trial, pk=id)))


@cooperative_runs.post("/outside/runs")
def open_run(request: TokenRequest, body: Opening) -> schemas.Run:
    """Open a run of a cooperative loop."""
    return schemas.Run.of(lifetime.open_run(request.actor, body))


@cooperative_runs.post("/outside/runs/{run_id}/calls/{call_id}/tool")
def ask_for_tool(request: TokenRequest, run_id: str, call_id: str, body: ToolRequest) -> Answer:
    """Ask before a tool call. On `wait`, send the same request again, with no Idempotency-Key."""
    return calls.ask_for_tool(request.actor, runs.get(run_id), call_id, body)


@cooperative_runs.post("/outside/runs/{run_id}/calls/{call_id}/model")
def ask_for_model(request: TokenRequest, run_id: str, call_id: str, body: ModelRequest) -> Answer:
    """Ask before a model call, and reserve its worst case."""
    return calls.ask_for_model(request.actor, runs.get(run_id), call_id, body)


@cooperative_runs.post("/outside/runs/{run_id}/calls/{call_id}/result")
def report(request: TokenRequest, run_id: str, call_id: str, body: CallReport) -> schemas.CallState:
    """Say how an allowed call ended."""
    return schemas.CallState.of(calls.report(request.actor, runs.get(run_id), call_id, body))


@cooperative_runs.post("/outside/runs/{run_id}/close")
def close(request: TokenRequest, run_id: str, body: Closing) -> schemas.Run:
    """End the run, with its output or an error."""
    return schemas.Run.of(lifetime.close(request.actor, runs.get(run_id), body))
