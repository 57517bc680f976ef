from dataclasses import asdict
from pathlib import Path

import click

from console.cli.output import show, table, warn
from console.cli.people import actor
from console.cli.progress import showing_progress
from console.cli.root import loopcourt
from loops.traces import figures as trace_figures
from loops.traces import importing, samples
from rulings.errors import Refused
from rulings.formats import count

PATHS_SHOWN = 10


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
    for line in importing.in_words(imported.damage):
        warn(line)
    damaged = [asdict(damage) for damage in imported.damage]
    show({"loop": loop, "imported": imported.added, "already": imported.already, "damaged": damaged}, str(imported))


@traces_group.command()
@click.argument("name")
def report(name: str) -> None:
    """Print the figures of a loop's real and imported runs."""
    found = trace_figures.figures(samples.traces(samples.ended_runs(samples.loop_named(name))))
    show(found.as_json(), _in_words(found))


def _in_words(found: trace_figures.Figures) -> str:
    if not (found.model_calls and found.tool_calls):
        return "No run of it has ended, and none has been imported."
    spreads = [("Model calls", *found.model_calls), ("Tool calls", *found.tool_calls)]
    paths = [(len(path.runs), " > ".join(path.tools)) for path in found.paths[:PATHS_SHOWN]]
    parts = [
        f"{count(found.runs, 'run')}: {found.runs_with_repeats:,} with a repeated call, "
        f"{len(found.runs_with_no_tool_call):,} with no tool call.",
        table(["In one run", "Median", "p90", "p99"], spreads, ""),
        table(["Runs", f"Commonest of {count(len(found.paths), 'path')}"], paths, ""),
    ]
    return "\n\n".join(filter(None, parts))
