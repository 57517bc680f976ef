import click

from console.cli.output import show, table
from console.cli.people import actor
from console.cli.root import loopcourt
from console.sales import schemas
from console.sales.filters import notes_on
from loops.reader import answers, notes
from rulings.feedback import taxonomy


@loopcourt.group("notes")
def notes_group() -> None:
    """Say what became of a lead, in your own words."""


@notes_group.command("add")
@click.argument("lead")
@click.argument("text")
def add_note(lead: str, text: str) -> None:
    """Keep a note on a lead.

    The reader proposes what it means, and `notes confirm` makes that a verdict.
    """
    note = notes.add(actor(), lead, text, here=True)
    reading, statuses = note.readings.last(), taxonomy.current().statuses
    lines = [f"Kept {note}."]
    if reading and reading.correction:
        lines.append("It seems to say that the {field} is {value}.".format(**reading.correction))
        lines.append("Confirm that on the lead's page.")
    elif reading and not reading.statuses:
        lines.append(f"These words fit no status: {reading.unfit}" if reading.unfit else "There is nothing to rule on.")
    else:
        lines += [] if reading else ["No model has read it, so say which of these you meant."]
        offered = [each for name, each in statuses.items() if not reading or name in reading.statuses]
        lines += [f"  {each.question}  loopcourt notes confirm {note.pk} {each.name}" for each in offered]
    show(schemas.Note.of(note), "\n".join(lines))


@notes_group.command()
@click.argument("note_id", metavar="ID")
@click.argument("status")
def confirm(note_id: str, status: str) -> None:
    """Say what a note meant. A status that the reader did not offer is recorded as corrected."""
    note = notes.get(note_id)
    verdict = answers.confirm(actor(), note, status)
    show(schemas.Note.of(note), f"{notes.lead_key(note.about)} is {verdict.status} ({verdict.how}).")


@notes_group.command("list")
@click.argument("lead")
def list_notes(lead: str) -> None:
    """List a lead's notes, oldest first."""
    found = list(map(schemas.Note.of, notes_on(lead)))
    rows = [(each.id, each.by, each.verdict or "-", each.text) for each in found]
    show(found, table(["ID", "BY", "VERDICT", "TEXT"], rows, "That lead has no notes."))
