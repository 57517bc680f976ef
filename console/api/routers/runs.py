"""Runs, pauses, halts and the stop switch."""

from typing import Any

from django.db.models import Prefetch, QuerySet
from django.shortcuts import get_object_or_404
from ninja import Field

from console.api import answers
from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, fields, page
from console.api.root import Body, routes
from loops.engine import bulk, pauses, runs
from loops.engine.models import Body as EntryBody
from loops.engine.models import Entry, Pause, Purpose, Run, State, StopSwitch
from loops.engine.reports import pause_json, run_json
from rulings.formats import exact_usd
from rulings.people.models import Scope

work = routes("Runs", Scope.RUNS)
decide = routes("Runs", Scope.DECIDE)
waits = routes("Pauses", Scope.DECIDE)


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


class Answer(Seen):
    text: str


class Calls(Body):
    digests: dict[int, str] = Field(description="The digest that you saw, by the id of each pause.")


class Denials(Calls, Why):
    pass


def _page(request: TokenRequest, window: Paging, found: QuerySet[Run]) -> Json:
    lean = found.select_related("loop", "version").defer("input", "version__source", "version__data")
    return page(request, window, lean.prefetch_related(Prefetch("pauses", Pause.objects.open())), run_json)


def _entry_json(entry: Entry) -> Json:
    shape = fields("path", "kind", "name", "state", "set_aside", "remark", "started_at", "ended_at")
    return shape(entry) | {"cost_usd": None if entry.cost is None else exact_usd(entry.cost)}


@work.get("/runs", response=answers.Page[answers.Run])
def list_runs(
    request: TokenRequest, window: Paging, loop: str = "", state: State | None = None, purpose: Purpose | None = None
) -> Json:
    """Newest first."""
    wanted = {"loop__name": loop, "state": state, "purpose": purpose}
    return _page(request, window, Run.objects.filter(**{name: value for name, value in wanted.items() if value}))


@work.post("/runs", response=answers.Run)
def start_a_run(request: TokenRequest, body: Start) -> Json:
    """It is queued, and a worker takes it."""
    return run_json(runs.start(request.actor, body.loop, body.input))


@work.get("/runs/{int:id}", response=answers.Run)
def show_a_run(request: TokenRequest, id: int) -> Json:
    return run_json(get_object_or_404(Run, pk=id))


@work.get("/runs/{int:id}/entries", response=answers.Page[answers.Entry])
def list_the_journal(request: TokenRequest, id: int, window: Paging) -> Json:
    return page(request, window, get_object_or_404(Run, pk=id).entries.order_by("pk"), _entry_json)


@work.get("/entries/{int:id}", response=answers.WholeEntry)
def show_an_entry(request: TokenRequest, id: int) -> Json:
    """With its arguments and result."""
    entry = get_object_or_404(Entry, pk=id)
    kept = EntryBody.objects.filter(entry=entry).first()
    return _entry_json(entry) | {"arguments": kept and kept.arguments, "result": kept and kept.result}


@work.post("/runs/{int:id}/stop", response=answers.Run)
def stop_a_run(request: TokenRequest, id: int) -> Json:
    return run_json(runs.stop(request.actor, get_object_or_404(Run, pk=id)))


@decide.post("/runs/{int:id}/resume", response=answers.Run)
def resume_a_run(request: TokenRequest, id: int, body: Resume) -> Json:
    return run_json(runs.resume(request.actor, get_object_or_404(Run, pk=id), body.limits))


@decide.get("/halts", response=answers.Page[answers.Run])
def list_halts(request: TokenRequest, window: Paging) -> Json:
    """Halted and failed runs that nobody has acknowledged."""
    return _page(request, window, Run.objects.unacknowledged())


@decide.post("/halts/{int:id}/acknowledge")
def acknowledge_a_halt(request: TokenRequest, id: int) -> Json:
    return {"acknowledged": bool(runs.acknowledge(request.actor, [get_object_or_404(Run, pk=id).pk]))}


@work.get("/stop-all")
def show_the_stop_switch(request: TokenRequest) -> Json:
    switch = StopSwitch.objects.values("by", "why", "at").first()
    return {"stopped": switch is not None, **(switch or {})}


@work.post("/stop-all")
def stop_everything(request: TokenRequest, body: Why) -> Json:
    return {"stopped": True, "runs": runs.stop_everything(request.actor, body.why)}


@decide.post("/resume-all")
def resume_everything(request: TokenRequest, body: ResumeAll) -> Json:
    return {"stopped": False, "runs": runs.resume_everything(request.actor, leave_stopped=body.leave_stopped)}


@waits.get("/pauses", response=answers.Page[answers.Pause])
def list_open_pauses(request: TokenRequest, window: Paging) -> Json:
    return page(request, window, Pause.objects.open().select_related("run").order_by("pk"), pause_json)


@waits.post("/pauses/approve")
def approve_many(request: TokenRequest, body: Calls) -> Json:
    """Gives the ids that are `done`, and why each other one was `left`."""
    return bulk.approve(request.actor, body.digests).as_json()


@waits.post("/pauses/deny")
def deny_many(request: TokenRequest, body: Denials) -> Json:
    """Gives the ids that are `done`, and why each other one was `left`."""
    return bulk.deny(request.actor, body.digests, body.why).as_json()


@waits.get("/pauses/{int:id}", response=answers.Pause)
def show_a_pause(request: TokenRequest, id: int) -> Json:
    return pause_json(get_object_or_404(Pause, pk=id))


@waits.post("/pauses/{int:id}/approve", response=answers.Run)
def approve(request: TokenRequest, id: int, body: Approval) -> Json:
    """Allow a call, or confirm that an uncertain one happened."""
    return _decided(pauses.approve(request.actor, get_object_or_404(Pause, pk=id), body.digest, body.args))


@waits.post("/pauses/{int:id}/deny", response=answers.Run)
def deny(request: TokenRequest, id: int, body: Denial) -> Json:
    return _decided(pauses.deny(request.actor, get_object_or_404(Pause, pk=id), body.why, body.digest))


@waits.post("/pauses/{int:id}/answer", response=answers.Run)
def answer(request: TokenRequest, id: int, body: Answer) -> Json:
    return _decided(pauses.answer(request.actor, get_object_or_404(Pause, pk=id), body.text, body.digest))


@waits.post("/pauses/{int:id}/retry", response=answers.Run)
def retry(request: TokenRequest, id: int, body: Seen) -> Json:
    """Say that an uncertain call did not happen, and make it now."""
    return _decided(pauses.retry(request.actor, get_object_or_404(Pause, pk=id), body.digest))


def _decided(pause: Pause) -> Json:
    return run_json(runs.get(pause.run_id))
