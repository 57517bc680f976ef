"""The `loopcourt ledger` commands."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import click

from console.cli.output import invocation, show, table
from console.cli.people import actor
from console.cli.root import loopcourt
from console.code import schemas
from loops.code.ledger import editing, graph, markdown, report, steps
from loops.code.ledger.board import STATES, Board, LedgerEntry
from loops.code.ledger.graph import Link
from rulings.base.errors import Refused
from rulings.base.formats import count


@loopcourt.group("ledger")
def ledger_group() -> None:
    """Keep goals, their evidence, and what blocks what."""


def _show(key: str) -> None:
    row = Board()[key]
    lines = [f"{key} ({row.state}): {row.node.title}", row.why, *map(str, row.links), row.node.notes]
    if row.way_back:
        lines.append(f"The way back: {', then '.join(each.node.key for each in row.way_back)}.")
    show(LedgerEntry.of(row), "\n".join(filter(None, lines)))


def _takes_an_edge(command: Callable[..., None]) -> Callable[..., None]:
    edge = click.argument("edge", type=click.Choice(graph.KINDS))
    return click.argument("source")(edge(click.argument("target")(command)))


@ledger_group.command("list")
@click.option("--state", type=click.Choice(STATES), help="Only those in this state.")
def list_entries(state: str | None) -> None:
    """List goals and checks."""
    found = Board().in_state(state)
    rows = [(row.node.key, row.node.kind, row.state, row.node.title) for row in found]
    show(list(map(LedgerEntry.of, found)), table(["ID", "KIND", "STATE", "TITLE"], rows, "There are no such entries."))


@ledger_group.command("show")
@click.argument("key", metavar="ID")
def show_entry(key: str) -> None:
    """Show one entry, with the way back from it."""
    _show(key)


@ledger_group.command()
@click.argument("key", metavar="ID")
@click.argument("title")
@click.option("--done-when", default="", help="Adds a check for a person to attest.")
@click.option("--blocks", multiple=True, help="A goal that must wait for this one.")
@click.option("--verifies", default="", help="Makes it a check of this goal.")
@click.option("--loop", default="", help="Works on the goal, or gathers the check's evidence.")
@click.option("--input", default="", help="For that loop, as JSON.")
@click.option("--expect", default="", help="What must be true of a check's run, such as output.exit_code == 0.")
def add(key: str, title: str, blocks: tuple[str, ...], **fields: str) -> None:
    """Add a goal, or a check."""
    editing.add(actor(), key, title, blocks=blocks, **fields)
    _show(key)


@ledger_group.command()
@_takes_an_edge
def link(source: str, edge: str, target: str) -> None:
    """Add an edge. A cycle is refused."""
    editing.link(actor(), Link(source, edge, target))
    _show(source)


@ledger_group.command()
@_takes_an_edge
def unlink(source: str, edge: str, target: str) -> None:
    """Remove an edge."""
    editing.unlink(actor(), Link(source, edge, target))
    _show(source)


@ledger_group.command()
@click.argument("key", metavar="ID")
def remove(key: str) -> None:
    """Remove an entry, with its edges and checks."""
    editing.remove(actor(), key)
    show(schemas.RemovedEntry(removed=key), f"Removed {key}.")


@ledger_group.command()
@click.argument("key", metavar="CHECK")
@click.argument("words")
def attest(key: str, words: str) -> None:
    """Pass a check by saying what you saw."""
    editing.attest(actor(), key, words)
    row = Board()[key]
    _show((row.goal or row).node.key)


@ledger_group.command()
@click.argument("key", metavar="CHECK")
def withdraw(key: str) -> None:
    """Withdraw a check's evidence, which opens its goal again."""
    editing.withdraw(actor(), key)
    _show(key)


@ledger_group.command()
@click.argument("key", metavar="CHECK")
def check(key: str) -> None:
    """Queue a run that confirms a check."""
    run = steps.start_check(actor(), key)
    show(schemas.QueuedRun(run=run.pk), f"Queued {run}.")


@ledger_group.command("next")
@click.option("--loop", default="", help="For goals that name no loop of their own.")
def take_next(loop: str) -> None:
    """Queue a run that takes the next ready goal."""
    run = steps.start_next_goal(actor(), loop)
    show(schemas.QueuedRun(run=run.pk), f"Queued {run}.")


@ledger_group.command()
@click.argument("key", metavar="ID")
def retry(key: str) -> None:
    """Let loops take a goal that waits for a person."""
    editing.retry(actor(), key)
    _show(key)


@ledger_group.command("import")
@click.argument("file", type=click.File("rb"))
def import_table(file: BinaryIO) -> None:
    """Read a Markdown table: all of it, or nothing."""
    result = markdown.import_table(actor(), file.read(markdown.LARGEST + 1))
    show(result, str(result))


@ledger_group.command("export")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
def export_table(file: Path | None) -> None:
    """Write the ledger as a Markdown table.

    Without FILE, it goes to standard output.
    """
    text = markdown.export_table()
    if file:
        try:
            with click.open_file(file, "wb", atomic=True) as out:
                out.write(text.encode())
        except OSError as error:
            raise Refused(f"Could not write {file}: {error.strerror}.", "Choose another place.") from None
        show({"file": str(file)}, f"Wrote {file}.")
    elif invocation().as_json or invocation().out.isatty():
        show(schemas.MarkdownTable(markdown=text), text.removesuffix("\n"))
    else:
        invocation().out.write(text)


@ledger_group.command("report")
def show_report() -> None:
    """Report on the ledger's health.

    It gives stale entries, restarts, interventions, repair cycles and upkeep.
    """
    figures = schemas.LedgerReport.of(found := report.summarize())
    counts = {"restart": figures.restarts, "intervention": figures.interventions, "repair cycle": figures.repairs}
    lines = [
        f"Stale: {', '.join(figures.stale) or 'nothing'}.",
        f"{count(figures.jobs, 'job')} in {report.REPORT_DAYS} days: "
        f"{', '.join(count(number, noun) for noun, number in counts.items())}.",
        f"Upkeep: {found.upkeep_in_words or 'no tokens spent'}.",
    ]
    show(figures, "\n".join([*lines, *figures.warnings]))
