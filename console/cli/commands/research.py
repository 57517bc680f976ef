from pathlib import Path

from console.cli.commands.imports import dates_option, file_argument, read_table, sheet_option, show_report
from console.cli.output import show
from console.cli.people import actor
from console.cli.root import loopcourt
from console.sales import schemas
from loops.research import engagement, engagement_files
from rulings.formats import count


@loopcourt.group("engagement")
def engagement_group() -> None:
    """See who engages with competitors."""


@engagement_group.command("upload")
@file_argument
@dates_option
@sheet_option
def upload_engagement(file: Path, dates: str | None, sheet: str) -> None:
    """Count the comments in a CSV or xlsx file.

    Its columns are author, competitor, comment, and optionally likes and replies.
    """
    show_report(engagement_files.take(actor(), read_table(file, engagement_files.COLUMNS, sheet), dates or ""))


@engagement_group.command("list")
def list_engagers() -> None:
    """List the engagers, most points first."""
    people = list(map(schemas.Engager.of, engagement.people()))
    lines = [f"{each.name}: {count(each.points, 'point')}" for each in people]
    show(people, "\n".join(lines) or "Nobody has engaged with a competitor yet.")
