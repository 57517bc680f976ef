"""The commands of the sales area."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click
from django.utils import timezone

from console.cli.output import invocation, show, showing_progress, table
from console.cli.people import actor
from console.cli.root import loopcourt
from console.sales import schemas
from console.sales.filters import current_calibrations, notes_on
from loops.engine.models import Reason, State
from loops.sales.brain import contracts, corrections, ranking
from loops.sales.brain.reading import Brain, LeadSummary
from loops.sales.calibration import decisions, parameters, tools
from loops.sales.calibration.models import Calibration
from loops.sales.calibration.parameters import Policy
from loops.sales.notes import answers, notes
from loops.sales.research import engagement
from loops.sales.table_dates import ORDERS
from loops.sales.team import agents
from loops.sales.venues import health, importing, inbox, managing, sweeping
from rulings.base import tables
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.feedback import taxonomy

LEADS_SHOWN = 20

file_argument = click.argument("file", type=click.Path(path_type=Path))
dates_option = click.option("--dates", type=click.Choice(list(ORDERS)), help="How to read a date like 01/02/2025.")
sheet_option = click.option("--sheet", default="", help="Which sheet of a workbook to read.")

calibration_argument = click.argument("calibration_id", metavar="ID")
digest_option = click.option("--digest", help="The digest of the one that you saw, from `calibrations list --json`.")


@loopcourt.group("leads")
def leads_group() -> None:
    """See who is about to buy, and put the facts right."""


@leads_group.command("list")
@click.option("--limit", type=click.IntRange(1, 10**9), help=f"How many. Default: {LEADS_SHOWN}, or all with --json.")
def list_leads(limit: int | None) -> None:
    """List the leads, best first. Those ruled out, and then those excluded, come last."""
    ranking.refresh()
    brain = Brain()
    best = ranking.filter_leads(brain)[: limit or (None if invocation().as_json else LEADS_SHOWN)]
    found = list(map(LeadSummary.of, ranking.read_leads(brain, best)))
    rows = (
        [
            lead.key,
            lead.name,
            *(f"{figure:.2f}" for figure in (lead.fit, lead.intent, lead.score)),
            "excluded" if lead.excluded_by else lead.tier,
            lead.verdict or "",
        ]
        for lead in found
    )
    show(found, table(["Key", "Name", "Fit", "Intent", "Score", "Tier", "Verdict"], rows, "There are no leads."))


@leads_group.command()
@click.argument("lead")
@click.argument("field")
@click.argument("value")
def correct(lead: str, field: str, value: str) -> None:
    """Correct a lead's name, domain, industry, size or location. An empty VALUE says that it is unknown."""
    correction = corrections.correct(actor(), lead, field, value.strip() or None)
    now = Brain().lead(correction.about.partition(":")[2])
    said = f"The {field} of {now.name} is now {now.get(field) or 'unknown'}. Fit is {now.score.fit:.2f}."
    show(LeadSummary.of(now), said)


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


@loopcourt.group("venues")
def venues_group() -> None:
    """Sweep venues, and see how they are doing."""


@venues_group.command("list")
def list_venues() -> None:
    """List the venues, those in trouble first."""
    _show_venues()


@venues_group.command()
@click.argument("name", required=False)
def sweep(name: str | None) -> None:
    """Sweep now, and wait until that is done.

    Without NAME, it sweeps every venue that is not retired.
    """
    if name or sweeping.active_venues().exists():
        with showing_progress("Sweeping"):
            run = sweeping.sweep_here(actor(), [name] if name else None)
        if run.state != State.SUCCEEDED and run.reason != Reason.BUDGET:
            raise Refused(f"The sweep did not finish. {run.detail}", f"See `loopcourt runs show {run.pk}`.")
    _show_venues(name)


@venues_group.command()
@click.argument("name")
def retire(name: str) -> None:
    """Stop sweeping a venue. Its leads stay."""
    managing.retire(actor(), name)
    _show_venues(name)


@venues_group.command()
@click.argument("name")
def restore(name: str) -> None:
    """Sweep a retired venue again."""
    managing.restore(actor(), name)
    _show_venues(name)


@venues_group.command()
@click.argument("name")
@click.option("--days", type=int, default=7, show_default=True, help="0 wakes it.")
def snooze(name: str, days: int) -> None:
    """Keep a venue's trouble off Today."""
    managing.snooze(actor(), name, days)
    _show_venues(name)


@venues_group.command()
@click.argument("name")
def secret(name: str) -> None:
    """Make a new secret for an inbox's webhook. It is shown only now."""
    made, url = inbox.new_secret(actor(), name), inbox.webhook_url(name)
    show(schemas.WebhookSecret(secret=made, url=url), f"Sign what you POST to {url} with {made}")


def _show_venues(name: str | None = None) -> None:
    found = [venue for venue in health.report(timezone.now()) if name in (None, venue.name)]
    rows = [
        (one.name, "retired" if one.retired else one.health, one.items, one.signals, one.cause or one.warning)
        for one in found
    ]
    empty = "There are no venues. Add one on the Venues page, or with 'kind: venue'."
    show(list(map(schemas.Venue.of, found)), table(["Venue", "Health", "Items", "Signals", "Why"], rows, empty))


@leads_group.command("import")
@file_argument
@dates_option
@sheet_option
def import_leads(file: Path, dates: str | None, sheet: str) -> None:
    """Bring in past leads from a CSV or xlsx file.

    Its columns are name, venue, and optionally key, date, verdict and note. Exits with 1 if no row can be taken.
    """
    with showing_progress("Importing"):
        report = importing.import_table(actor(), _read_table(file, importing.COLUMNS, sheet), dates or "")
    _show_report(report, report.new_venues)


@venues_group.command("upload")
@click.argument("name")
@file_argument
@dates_option
@sheet_option
def upload_posts(name: str, file: Path, dates: str | None, sheet: str) -> None:
    """Put a file's posts into an inbox venue, and sweep it.

    The file is CSV or xlsx.
    """
    by = actor()
    with showing_progress("Uploading"):
        report = inbox.import_table(by, name, _read_table(file, inbox.COLUMNS, sheet), dates or "")
        if report.taken:
            sweeping.sweep_here(by, [name])
    _show_report(report)


def _read_table(path: Path, wanted: tables.Names, sheet: str) -> tables.Table:
    try:
        with path.open("rb") as file:
            return tables.read(file, wanted, sheet)
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def _show_report(report: tables.ImportReport, new_venues: Sequence[str] = ()) -> None:
    lines = [f"Line {row.line} was not taken. {row.cause}" for row in report.not_taken]
    lists = {
        "New venues": new_venues,
        "Sheets not read": report.sheets_not_read,
        "Columns not read": report.columns_not_read,
    }
    lines += [f"{label}: {', '.join(names)}." for label, names in lists.items() if names]
    rest = f"{report.already_taken} already here, {len(report.not_taken)} not taken"
    show(report, "\n".join([*lines, f"{count(report.rows, 'row')}: {report.taken} taken, {rest}."]))
    if not report.rows:
        raise Refused("The file has no rows under its headings.", "Add some.")
    if not report.taken + report.already_taken:
        first = report.not_taken[0]
        raise Refused("No row could be taken.", f"Line {first.line}: {first.cause}")


@loopcourt.command()
def calibrate() -> None:
    """Calibrate the weights now, without waiting for Sunday.

    The damper first reviews earlier changes, and the driver then proposes new ones.
    """
    with showing_progress("Calibrating"):
        result = schemas.CalibrationRound.of(tools.calibrate_now(actor()))
    lines = [f"{each.id} ({each.state}): {each.sentence}" for each in [*result.kept, *result.changes]]
    begun = [(each.parameter, each.verdicts, each.peers, each.needed) for each in result.waiting if each.verdicts]
    near = table(["WAITING", "VERDICTS", "PEERS", "NEEDED"], begun, "")
    show(result, "\n".join([*(lines or ["No new change."]), near]).strip())


@loopcourt.group("calibrations")
def calibrations_group() -> None:
    """List and decide changes of weights."""


@calibrations_group.command("list")
@click.option(
    "--state", type=click.Choice(Calibration.State.values, case_sensitive=False), help="Only those in this state."
)
def list_calibrations(state: str | None) -> None:
    """List calibrations, oldest first."""
    found = list(map(schemas.Calibration.of, current_calibrations(state)))
    rows = [(each.id, each.state, each.sentence) for each in found]
    show(found, table(["ID", "STATE", "CHANGE"], rows, "There are no calibrations."))


@calibrations_group.command()
@calibration_argument
@digest_option
def apply(calibration_id: str, digest: str | None) -> None:
    """Move the weight."""
    calibration = decisions.get(calibration_id)
    calibration = decisions.apply(actor(), calibration, calibration.digest if digest is None else digest)
    show(schemas.Calibration.of(calibration), f"Moved {calibration.movement}.")


@calibrations_group.command()
@calibration_argument
@digest_option
@click.option("--why", default="", help="Your reason, which is kept with it.")
def dismiss(calibration_id: str, digest: str | None, why: str) -> None:
    """Leave the weight alone. The change returns only on 10 further verdicts."""
    calibration = decisions.get(calibration_id)
    calibration = decisions.dismiss(actor(), calibration, calibration.digest if digest is None else digest, why)
    show(schemas.Calibration.of(calibration), f"Dismissed {calibration}.")


@calibrations_group.command()
@calibration_argument
def revert(calibration_id: str) -> None:
    """Put a weight back where it was before an applied change."""
    reversal = decisions.revert(actor(), decisions.get(calibration_id))
    show(schemas.Calibration.of(reversal), f"Moved {reversal.movement}.")


@loopcourt.group("parameters")
def parameters_group() -> None:
    """See the weights that calibration may move."""


@parameters_group.command("list")
def list_parameters() -> None:
    """List every parameter with its weight."""
    found = list(map(schemas.Weight.of, parameters.weight_states(Policy(timezone.now()))))
    rows = [
        (
            each.name,
            f"{each.value:.2f}",
            f"{each.floor:g} to {each.ceiling:g}",
            "frozen" if each.frozen else "on probation" if each.on_probation else "",
        )
        for each in found
    ]
    show(found, table(["NAME", "WEIGHT", "BOUNDS", ""], rows, "There are no parameters. Add a venue or a market."))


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
    _show_report(engagement.import_table(actor(), _read_table(file, engagement.COLUMNS, sheet), dates or ""))


@engagement_group.command("list")
def list_engagers() -> None:
    """List the engagers, most points first."""
    people = list(map(schemas.Engager.of, engagement.engagers()))
    lines = [f"{each.name}: {count(each.points, 'point')}" for each in people]
    show(people, "\n".join(lines) or "Nobody has engaged with a competitor yet.")


@loopcourt.group("brain")
def brain_group() -> None:
    """Look after what is known of the market."""


@brain_group.command("check")
def check_brain() -> None:
    """Validate every stored record against its contract. Exits with 1 if any breaks it."""
    findings = contracts.check_records()
    rows = [(one.kind, one.state, one.records, one.broken, ", ".join(one.unused_fields)) for one in findings]
    summary = table(["Kind", "State", "Records", "Broken", "Fields in no record"], rows, "")
    examples = [f"{one.kind} {example}" for one in findings for example in one.examples]
    show([{**asdict(one), "state": one.state} for one in findings], "\n".join([summary, *examples]))
    if any(one.broken for one in findings):
        click.get_current_context().exit(1)


@loopcourt.group("team")
def team_group() -> None:
    """Install the go-to-market team, and see how it stands."""


@team_group.command()
@click.option("--key-stdin", "provider", type=click.Choice(list(agents.MODELS)), help="Read this provider's API key.")
def install(provider: str | None) -> None:
    """Install the loops that are missing, with their budget. Nothing that you have edited is changed."""
    key = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").strip() if provider else ""
    if provider and not key:
        raise Refused("There was no key on the first line of standard input.", "Send one, or leave out --key-stdin.")
    agents.install(actor(), provider or "", key)
    _show_team()


@team_group.command("list")
def list_team() -> None:
    """List the agents and their loops."""
    _show_team()


def _show_team() -> None:
    team = agents.roster()
    rows = [(agent.name, each.spec.name, each.status, each.schedule) for agent, loops in team for each in loops]
    found = [{"agent": agent.name, "loops": list(map(schemas.TeamLoop.of, loops))} for agent, loops in team]
    show(found, table(["Agent", "Loop", "State", "Schedule"], rows, ""))
