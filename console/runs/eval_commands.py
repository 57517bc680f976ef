"""The commands that run evals and trials, and that import and report on transcripts."""

import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

from console.cli.output import show, showing_progress, table, warn
from console.cli.people import actor
from console.cli.root import loopcourt
from console.processes.lifetime import draining_on_signals
from console.runs import eval_schemas
from loops.engine import queue
from loops.evals import figures, running, trials
from loops.evals.figures import Figures, Spread
from loops.evals.models import Evaluation, Outcome
from loops.evals.trials import Recommendation
from loops.traces import importing, insights
from rulings.base import formats, progress
from rulings.base.errors import Refused

PATHS_SHOWN = 10

repeats_option = click.option("--repeats", type=int, metavar="N", help="Runs of each case. Default: the eval's.")


@loopcourt.command("eval")
@click.argument("name")
@click.option("--version", "number", type=int, metavar="N", help="Of the loop. Default: its current one.")
@repeats_option
@click.option("--junit", "xml", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Write JUnit XML.")
def evaluate(name: str, number: int | None, repeats: int | None, xml: Path | None) -> int:
    """Run an eval here. Exits with 1 unless every run passes."""
    if xml and not os.access(xml.parent, os.W_OK):  # Before any money is spent.
        raise Refused(f"Cannot write in {xml.parent}.", "Create that folder, or give --junit another path.")
    queue.sender = None  # This process is the worker.
    evaluation = running.start(actor(), name, number, repeats)
    _work(evaluation)
    if xml:
        try:
            xml.write_bytes(figures.junit_xml(evaluation))
        except OSError as error:
            raise Refused(f"Cannot write {xml}: {error.strerror}.", "Give --junit another path.") from None
    show(described := eval_schemas.Evaluation.of(evaluation), _as_text(evaluation))
    return 0 if described.outcome == Outcome.PASSED else 1


@loopcourt.command()
@click.argument("name", metavar="EVAL")
@click.option("--candidate", type=int, metavar="N", required=True, help="The version to try.")
@click.option("--baseline", type=int, metavar="N", help="The version to beat. Default: the current one.")
@repeats_option
def trial(name: str, candidate: int, baseline: int | None, repeats: int | None) -> int:
    """Run an eval on two versions. Exits with 1 unless the verdict is to adopt."""
    queue.sender = None
    started = trials.start(actor(), name, baseline, candidate, repeats=repeats)
    sides = [started.baseline, started.candidate]
    _work(*sides)
    verdict = trials.verdict(started)
    lines = [f"Verdict: {verdict.finding.label.lower()}.", *(clause.sentence for clause in verdict.clauses)]
    lines.append(f"An owner decides at {started.get_absolute_url()} in the console.")
    show(eval_schemas.Trial.of(started), "\n\n".join([*map(_as_text, sides), "\n".join(lines)]))
    return 0 if verdict.finding == Recommendation.ADOPT else 1


def _work(*evaluations: Evaluation) -> None:
    versions = {evaluation.pk: evaluation.loop_version for evaluation in evaluations}
    total = sum(evaluation.results.count() for evaluation in evaluations)
    with draining_on_signals(), showing_progress(f"Rehearsing {evaluations[0].name}"):
        progress.report("runs", 0, total)
        for done, result in enumerate(running.work(actor(), evaluations), 1):
            progress.report("runs", done, total)
            if result.outcome != Outcome.PASSED:
                line = f"{result.outcome}: {result} (v{versions[result.evaluation_id].number}, run {result.run_id})"
                warn("\n    ".join([line, *result.reasons]))


def _as_text(evaluation: Evaluation) -> str:
    report, rows = figures.EvalFigures(evaluation.results.all()), []
    for held_out, label, total in [(False, "Total", report.total), (True, "Total held out", report.held_out)]:
        if total.runs:
            rows += [_row(case.name, case.figures) for case in report.cases if case.held_out == held_out]
            rows.append(_row(label, total))
    heading = f"Eval {evaluation.name} on {evaluation.loop_version}: {report.overall.outcome}."
    headings = ["Case", "Passed", "Errors", "Cost", "Time", "Fresh tokens"]
    return f"{heading} It cost {formats.usd(report.overall.spent)}.\n{table(headings, rows, '')}"


def _row(name: str, of: Figures) -> list[object]:
    return [
        name,
        of.rate,
        of.errors,
        _spread(of.cost, lambda nano: formats.usd(round(nano))),
        _spread(of.seconds, formats.duration),
        _spread(of.fresh_tokens, lambda count: formats.tokens(round(count))),
    ]


def _spread(spread: Spread | None, words: Callable[[float], str]) -> str:
    if not spread:
        return "-"
    least, most = words(spread.min), words(spread.max)
    return least if least == most else f"{words(spread.median)} ({least} to {most})"


@loopcourt.group("traces")
def traces_group() -> None:
    """Import transcripts, and report on a loop's runs."""


@traces_group.command("import")
@click.argument("file")
@click.option("--loop", metavar="NAME", required=True, help="It need not exist yet.")
def import_traces(file: str, loop: str) -> None:
    """Import transcripts in OpenAI or Anthropic message form."""
    try:
        with Path(file).open("rb") as opened, showing_progress("Importing"):
            imported = importing.import_file(actor(), loop, opened)
    except OSError as error:
        raise Refused(f"Cannot read {file}: {error.strerror}.", "Check the path.") from None
    for line in importing.describe_damage(imported.damage):
        warn(line)
    damaged = [asdict(damage) for damage in imported.damage]
    show({"loop": loop, "imported": imported.added, "already": imported.already, "damaged": damaged}, str(imported))


@traces_group.command()
@click.argument("name")
def report(name: str) -> None:
    """Print the figures of a loop's real and imported runs."""
    found = insights.Insights(insights.read_traces(insights.ended_runs(insights.loop_named(name))))
    show(found.as_json(), _in_words(found))


def _in_words(found: insights.Insights) -> str:
    if not (found.model_calls and found.tool_calls):
        return "No run of it has ended, and none has been imported."
    spreads = [("Model calls", *found.model_calls), ("Tool calls", *found.tool_calls)]
    paths = [(len(path.runs), " > ".join(path.tools)) for path in found.paths[:PATHS_SHOWN]]
    parts = [
        f"{formats.count(found.runs, 'run')}: {found.runs_with_repeats:,} with a repeated call, "
        f"{len(found.runs_with_no_tool_call):,} with no tool call.",
        table(["In one run", "Median", "p90", "p99"], spreads, ""),
        table(["Runs", f"Commonest of {formats.count(len(found.paths), 'path')}"], paths, ""),
    ]
    return "\n\n".join(filter(None, parts))
