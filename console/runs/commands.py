"""The commands for runs, pauses, budgets and definitions. A run or a pause is printed with what to do next."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from django.db.models import QuerySet
from django.utils import timezone

from console.cli.output import invocation, local_time, show, showing_progress, table, warn
from console.cli.people import actor, named_person
from console.cli.root import loopcourt
from console.processes.lifetime import draining_on_signals
from console.runs import schemas
from console.runs.filters import RunFilter, open_pauses, with_related
from loops.engine import applying, halts, pauses, queue, resuming, runs, store, values, worker
from loops.engine.budget_status import budget_statuses, status_named
from loops.engine.models import Definition, Pause, Reason, Run, State, WaitsFor
from loops.engine.values import as_text, shorten
from loops.sandbox import folders
from loops.schedules import slots
from rulings.base import formats
from rulings.base.documents import Document, Invalid, Problem, parse_documents, read_file
from rulings.base.errors import Refused
from rulings.base.text import is_row_id
from rulings.people.access import require
from rulings.people.models import Role
from rulings.workspace.models import zone

LONGEST_OUTPUT = 4000
EXIT_STATUS: dict[str, int] = {State.SUCCEEDED: 0, State.FAILED: 1, State.HALTED: 3}
NOT_ENDED = 4
LISTED_FOR_PEOPLE = 20
DIGEST_HELP = "The digest of the call that you saw, from `pauses list`."

input_option = click.option("--input", "given", metavar="JSON", default="{}", help="What the loop reads as `input`.")
pause_argument = click.argument("pause_id", metavar="ID")
calls_argument = click.argument("calls", metavar="ID:DIGEST...", nargs=-1, required=True)


def _parse_input(text: str) -> Any:
    try:
        return values.parse(text)
    except ValueError as error:
        raise Refused(f"--input cannot be read. {error}", 'Write it like this: \'{"ticket": "A1"}\'') from None


@loopcourt.command()
@click.argument("loop")
@input_option
def run(loop: str, given: str) -> int:
    """Start a run, and work it here until it ends or waits.

    Exits with 0 if it succeeds, 1 if it fails, 3 if it halts and 4 if it waits.
    """
    queue.sender = None  # This process is the worker.
    with draining_on_signals(), showing_progress(f"Running {loop}"):
        worked = runs.run_here(actor(), loop, _parse_input(given))
    _show_run(worked)
    # A person at a terminal has just read why it failed. A script that captures the output has not.
    if worked.state == State.FAILED and (invocation().as_json or not invocation().out.isatty()):
        warn(f"Run {worked.pk} failed. {worked.detail}")
    return EXIT_STATUS.get(worked.state, NOT_ENDED)


@loopcourt.command()
@click.argument("loop")
@input_option
def start(loop: str, given: str) -> None:
    """Queue a run for a worker."""
    _show_run(runs.start(actor(), loop, _parse_input(given)))


@loopcourt.command()
@click.option("--until-idle", is_flag=True, help="Exit once nothing is due. Required.")
def work(until_idle: bool) -> None:
    """Work what is due, then exit.

    It also fires schedules that are due, and takes over runs whose lease has expired.
    """
    if not until_idle:
        raise click.UsageError("Add --until-idle. To keep working, use `loopcourt serve` or `loopcourt worker`.")
    if person := named_person():
        require(person, Role.OPERATOR, "work runs")
    queue.sender = None
    with draining_on_signals(), showing_progress("Working"):
        folders.remove_abandoned()
        slots.fire_due(timezone.now())
        advanced = worker.work_until_idle()
    _show_runs(Run.objects.filter(pk__in=advanced).order_by("pk"), "Nothing was due.")


@loopcourt.group("runs")
def runs_group() -> None:
    """List, show, stop and resume runs."""


@runs_group.command("list")
@click.option("--loop", help="Only this loop's runs.")
@click.option("--state", type=click.Choice(State.values), help="Only those in this state.")
@click.option(
    "--limit", type=click.IntRange(0, 10**9), help=f"How many. Default: {LISTED_FOR_PEOPLE}, or all with --json."
)
def list_runs(loop: str | None, state: str | None, limit: int | None) -> None:
    """List runs, newest first."""
    # A removed loop still has its runs. A name that no loop ever had is refused, with a suggestion.
    if loop is not None and not Definition.objects.filter(kind="loop", name=values.safe_text(loop)).exists():
        store.get("loop", loop)
    if limit is None and not invocation().as_json:
        limit = LISTED_FOR_PEOPLE
    _show_runs(RunFilter({"loop": loop, "state": state}).qs[:limit], "No runs. Start one with `loopcourt run LOOP`.")


@runs_group.command("show")
@click.argument("run_id", metavar="ID")
def show_one(run_id: str) -> None:
    """Show where a run stands."""
    _show_run(runs.get(run_id))


@runs_group.command()
@click.argument("run_id", metavar="ID")
def stop(run_id: str) -> None:
    """Stop a run. It can be resumed."""
    _show_run(runs.stop(actor(), runs.get(run_id)))


@runs_group.command()
@click.argument("run_id", metavar="ID")
@click.option("--limit", "limits", metavar="NAME=VALUE", multiple=True, help="Replace a limit. May be repeated.")
def resume(run_id: str, limits: tuple[str, ...]) -> None:
    """Queue a halted or failed run where it left off."""
    raised = dict(map(_parse_limit, limits))
    _show_run(runs.resume(actor(), runs.get(run_id), raised))


def _parse_limit(text: str) -> tuple[str, Any]:
    name, equals, value = values.safe_text(text).partition("=")
    if not equals:
        raise click.BadParameter("Write NAME=VALUE, as in model_calls=50.", param_hint="--limit")
    try:
        return name.strip(), values.parse(value)
    except ValueError:
        return name.strip(), value


@loopcourt.command("stop-all")
@click.option("--why", default="", help="Shown on every page.")
def stop_all(why: str) -> None:
    """Stop every run, and let none start."""
    stopped = runs.stop_everything(actor(), why)
    text = f"Everything is stopped, {formats.count(stopped, 'run')} included. To go on: loopcourt resume-all"
    show(schemas.StopSwitchChange(stopped=True, runs=stopped), text)


@loopcourt.command("resume-all")
@click.option("--leave-stopped", is_flag=True, help="Do not resume the runs that stop-all halted.")
def resume_all(leave_stopped: bool) -> None:
    """Undo stop-all."""
    resumed = runs.resume_everything(actor(), leave_stopped=leave_stopped)
    text = f"Work can start again. Resumed {formats.count(resumed, 'run')}."
    show(schemas.StopSwitchChange(stopped=False, runs=resumed), text)


@loopcourt.group("pauses")
def pauses_group() -> None:
    """List and decide what waits for a person."""


@pauses_group.command("list")
def list_pauses() -> None:
    """List the open pauses, oldest first."""
    waiting = open_pauses()
    text = "\n\n".join(map(_describe_pause, waiting)) or "Nothing is waiting."
    show([schemas.Pause.of(pause) for pause in waiting], text)


@pauses_group.command()
@pause_argument
@click.option("--digest", required=True, help=DIGEST_HELP)
@click.option("--args", metavar="JSON", help="Arguments to use in place of the call's own.")
def approve(pause_id: str, digest: str, args: str | None) -> None:
    """Allow a call, or confirm that an uncertain one happened."""
    try:
        edited = None if args is None else values.parse(args)
        if args is not None and not isinstance(edited, dict):
            raise ValueError("It is not a JSON object.")
    except ValueError as error:
        raise Refused(f"--args cannot be read. {error}", 'Write it like this: \'{"order": "A1"}\'') from None
    _show_decided(pauses.approve(actor(), pauses.get(pause_id), digest, edited))


@pauses_group.command()
@pause_argument
@click.option("--why", default="", help="The model is told this.")
@click.option("--digest", help=DIGEST_HELP)
def deny(pause_id: str, why: str, digest: str | None) -> None:
    """Refuse a call, or decline a question."""
    _show_decided(pauses.deny(actor(), pauses.get(pause_id), why, digest))


@pauses_group.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@pause_argument
@click.argument("text")  # It may begin with a dash, as "-5 degrees" does.
@click.option("--digest", help=DIGEST_HELP)
def answer(pause_id: str, text: str, digest: str | None) -> None:
    """Answer a question."""
    _show_decided(pauses.answer(actor(), pauses.get(pause_id), text, digest))


@pauses_group.command()
@pause_argument
@click.option("--digest", required=True, help=DIGEST_HELP)
def retry(pause_id: str, digest: str) -> None:
    """Say that an uncertain call did not happen, and make it now."""
    _show_decided(pauses.retry(actor(), pauses.get(pause_id), digest))


@pauses_group.command("approve-many")
@calls_argument
def approve_many(calls: tuple[str, ...]) -> None:
    """Allow several calls, each named with its digest."""
    _show_result(pauses.approve_many(actor(), _parse_calls(calls)), "Approved")


@pauses_group.command("deny-many")
@calls_argument
@click.option("--why", default="", help="Each model is told this.")
def deny_many(calls: tuple[str, ...], why: str) -> None:
    """Refuse several calls, each named with its digest."""
    _show_result(pauses.deny_many(actor(), _parse_calls(calls), why), "Denied")


def _parse_calls(calls: tuple[str, ...]) -> dict[int, str]:
    pairs = [call.partition(":") for call in calls]
    if not all(is_row_id(pk) and digest for pk, _, digest in pairs):
        raise click.BadParameter("Write each as ID:DIGEST, from `pauses list`.")
    return {int(pk): digest for pk, _, digest in pairs}


def _show_result(result: pauses.BulkResult, did: str) -> None:
    done = f"{did}: {', '.join(map(str, result.done)) or 'none'}."
    show(schemas.DecidedPauses.of(result), done)
    if result.left:
        raise Refused("\n".join(result.left.values()))


def _show_decided(decided: Pause) -> None:
    _show_run(runs.get(decided.run_id))


@loopcourt.group("budgets")
def budgets_group() -> None:
    """See what has been spent."""


@budgets_group.command("list")
def list_budgets() -> None:
    """List the budgets and the daily caps of gateway loops, and where each stands."""
    found = budget_statuses(timezone.now())
    rows = [(one.budget.label, ", ".join(map(str, one.caps)), local_time(one.resets_at)) for one in found]
    show([schemas.Budget.of(one) for one in found], table(["Budget", "Spent", "Resets"], rows, "There are no budgets."))


@loopcourt.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
def apply(files: tuple[str, ...]) -> None:
    """Validate definitions, then store all or none."""
    batch: list[Document] = []
    problems: list[Problem] = []
    for file in dict.fromkeys(files):
        try:
            batch += parse_documents(file, read_file(Path(file)))
        except Invalid as invalid:
            problems += invalid.problems
    if problems:
        raise Invalid(problems)
    applied = applying.apply(actor(), batch)
    lines = [f"{one.kind} {one.name}: {one.change} (version {one.version})" for one in applied]
    show([asdict(one) for one in applied], "\n".join(lines))


@loopcourt.group("loops")
def loops_group() -> None:
    """List, enable and disable loops."""


@loops_group.command("list")
def list_loops() -> None:
    """List the loops, and when each next runs."""
    loops = [schemas.Loop.of(loop) for loop in store.defined("loop").select_related("schedule")]
    rows = [
        (
            loop.name,
            loop.version,
            "enabled" if loop.enabled else "disabled",
            loop.schedule or "-",
            local_time(loop.next_run) if loop.next_run else "-",
        )
        for loop in loops
    ]
    headings = ["Loop", "Version", "State", f"Schedule (in {zone()} unless it says)", "Next run"]
    show(loops, table(headings, rows, "No loops yet. Add one with `loopcourt apply FILE`."))


@loops_group.command()
@click.argument("name")
def enable(name: str) -> None:
    """Let a loop start runs again."""
    loop = store.get("loop", name)
    applying.set_enabled(actor(), loop, True)
    show(schemas.Loop.of(loop), f"{loop} is enabled.")


@loops_group.command()
@click.argument("name")
def disable(name: str) -> None:
    """Let a loop start no more runs."""
    loop = store.get("loop", name)
    applying.set_enabled(actor(), loop, False)
    show(schemas.Loop.of(loop), f"{loop} is disabled. Runs that it has already started go on.")


def _show_run(run: Run) -> None:
    show(schemas.Run.of(run), "\n".join(_lines(run)))


def _show_runs(runs: QuerySet[Run], empty: str) -> None:
    listed = list(with_related(runs))
    rows = [
        (run.pk, run.loop.name, _describe_state(run), run.cost_in_words, local_time(run.created_at)) for run in listed
    ]
    show([schemas.Run.of(run) for run in listed], table(["Run", "Loop", "State", "Cost", "Started"], rows, empty))


def _describe_pause(pause: Pause) -> str:
    approve = f"approve {pause.pk} --digest {pause.digest}"
    deny = f"deny {pause.pk} --why TEXT"
    choices: dict[str, dict[str, str]] = {
        Pause.Kind.APPROVAL: {"Allow it": approve, "Refuse it": deny},
        Pause.Kind.QUESTION: {"Answer it": f"answer {pause.pk} TEXT", "Decline": deny},
        Pause.Kind.UNCERTAIN: {
            "It happened": approve,
            "It did not, so try again": f"retry {pause.pk} --digest {pause.digest}",
            "It did not, and should not": deny,
        },
    }
    return "\n  ".join(
        [
            f"Pause {pause.pk} in run {pause.run_id}: {pause.why}",
            # ASCII, so that no character of what is approved can be invisible.
            f"{pause.tool} {json.dumps(pause.args, ensure_ascii=pause.kind != Pause.Kind.QUESTION)}",
            *(f"{meaning}: loopcourt pauses {command}" for meaning, command in choices[pause.kind].items()),
        ]
    )


def _describe_state(run: Run) -> str:
    sort = "gateway" if run.gateway else "cooperative" if run.cooperative else "" if run.is_real else run.purpose
    notes = [sort, "asked to stop" if run.is_stopping else run.reason]
    if run.state == State.SUCCEEDED:
        setbacks = {"refusal": run.notable_refusals, "handled failure": run.handled}
        notes += [formats.count(count, noun) for noun, count in setbacks.items() if count]
    return f"{run.state} ({', '.join(filter(None, notes))})" if any(notes) else run.state


def _room_in_budget(run: Run) -> str:
    status = status_named(run.cause, timezone.now()) if run.reason == Reason.BUDGET else None
    if not (status and (raised := resuming.caps_to_resume(status, [run]))):
        return ""
    return f" A cap of {' and '.join(cap.say(cap.limit) for cap in raised)} leaves room for this run."


def _lines(run: Run) -> Iterator[str]:
    yield f"Run {run.pk} of {run.loop.name}: {_describe_state(run)}. {run.detail}".rstrip()
    calls = f"{formats.count(run.model_calls, 'model call')}, {formats.count(run.tool_calls, 'tool call')}"
    cached = f" and {formats.tokens(run.cached_tokens)} from a cache" if run.cached_tokens else ""
    yield f"{run.cost_in_words}, {formats.tokens(run.spent.tokens)} tokens{cached}, {calls}"
    if run.output is not None:
        yield f"\n{shorten(as_text(run.output), LONGEST_OUTPUT)}"
    for pause in Pause.objects.open().filter(run__in=[run, *run.offspring()]):
        yield f"\n{_describe_pause(pause)}"
    if run.gave_up and run.is_real:
        limits = halts.suggested_limits([run]).get(run.pk, {})
        options = "".join(f" --limit {name}={value}" for name, value in limits.items())
        yield f"\n{halts.advice_for(run).next_step}{_room_in_budget(run)}\n  loopcourt runs resume {run.pk}{options}"
    elif full := queue.holding_back(run):
        yield f"\n{full} This one goes on as others end or wait."
    elif run.state == State.QUEUED or run.waits_for == WaitsFor.PROVIDER:
        yield "\nA running console will pick it up. Without one: loopcourt work --until-idle"
