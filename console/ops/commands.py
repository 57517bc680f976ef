"""The commands that run the console's processes, check its health, and back up, restore, prune or erase its data."""

import asyncio
import io
from dataclasses import asdict
from pathlib import Path

import click

from console.cli.output import invocation, show, showing_progress, table
from console.cli.people import actor, person
from console.cli.root import loopcourt, port_option
from console.ops import backups, restoring
from console.processes import THREADS, serving
from loops.ops import erasing, findings, health, retention
from loops.ops.models import Finding
from rulings.base.errors import Refused

file_argument = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))

THREADS_HELP = "Runs to work at once. When all are busy, a quarter more may start for loops that have none working."
threads_option = click.option(
    "--threads", type=click.IntRange(1, 256), default=THREADS, show_default=True, help=THREADS_HELP
)


@loopcourt.command()
@port_option
@threads_option
def serve(port: int, threads: int) -> None:
    """Run pages, worker and scheduler in one process."""
    serving.serve(show, port, threads=threads)


@loopcourt.command()
@port_option
@click.option("--host", default=serving.LOOPBACK, show_default=True, help="The address to listen on.")
def web(port: int, host: str) -> None:
    """Serve only the pages."""
    serving.web(show, host, port)


@loopcourt.command()
@threads_option
def worker(threads: int) -> None:
    """Work queued runs."""
    serving.worker(show, threads)


@loopcourt.command()
def scheduler() -> None:
    """Fire schedules, wake runs and reclaim leases."""
    serving.scheduler(show)


@loopcourt.command()
def mcp() -> None:
    """Serve MCP on standard input and output."""
    from console.mcp_server.server import over_stdio

    if isinstance(out := invocation().out, io.TextIOWrapper):
        out.reconfigure(encoding="utf-8")  # The protocol's, whatever the locale.
    asyncio.run(over_stdio(actor(), out))


@loopcourt.command()
def doctor() -> None:
    """Check the console's health. Exits with 1 if a check fails."""
    health.check_contracts()
    findings.refresh()
    examined, found = health.examine(), Finding.objects.filter(dismissed_by="")
    failing = "\n".join(f"{each.title}: {each.sentence} {each.fix}" for each in examined if each.state == "failing")
    answer = {
        "ok": not failing,
        "checks": [asdict(each) for each in examined],
        "findings": [
            {"key": each.key, "severity": each.grade.name, "sentence": each.sentence, "fix": each.advice}
            for each in found
        ],
    }
    rows = [(each.title, each.state, f"{each.sentence} {each.fix}") for each in examined]
    findings_text = [f"{each.grade.name}  {each}.\n    {each.advice}" for each in found] or ["No findings."]
    show(
        answer | ({"error": failing} if failing else {}),
        "\n".join([table(["Check", "State", ""], rows, ""), "", *findings_text]),
    )
    if failing:
        raise Refused(failing)


@loopcourt.command()
@file_argument
def backup(file: Path) -> None:
    """Save the database and the tool files.

    The console may be running. The secret key is not saved.
    """
    with showing_progress("Backing up"):
        made = backups.back_up(actor(), file)
    rows = sum(made.rows.values())
    show(
        {"file": str(file), "made_at": made.made_at.isoformat(), "rows": rows, "tools": made.tools},
        f"Saved {file}. Rows: {rows:,}. Tool files: {len(made.tools)}.\n"
        "It does not hold the secret key, which pasted secrets need. Keep a copy of that somewhere else.",
    )


@loopcourt.command()
@file_argument
@click.option("--replace", is_flag=True, help="Restore over a console that has data, which is first backed up.")
@click.option("--accept-loss", is_flag=True, help="Give up rulings that the backup lacks.")
@click.option("--nothing-ran-since", is_flag=True, help="The console was stopped before the backup, so runs may go on.")
def restore(file: Path, replace: bool, accept_loss: bool, nothing_ran_since: bool) -> None:
    """Fill a new console from a backup, all or nothing."""
    with showing_progress("Restoring"):
        done = restoring.restore(
            actor(), file, replace=replace, accept_loss=accept_loss, nothing_ran_since=nothing_ran_since
        )
    rows = sum(done.manifest.rows.values())
    lines = [f"Restored {rows:,} rows. The chain verifies. Rulings: {done.rulings}."]
    if done.set_aside:
        lines.append(f"What was here before is in {done.set_aside}")
    if done.halted:
        lines.append(
            f"These runs were under way, and are now halted: {_listed(done.halted)}. The old console may have gone on "
            "with them, so check what they did since the backup before `loopcourt runs resume`."
        )
    if done.waiting:
        lines.append(f"These runs still wait for a person: {_listed(done.waiting)}.")
    if not nothing_ran_since:
        if done.waiting:
            lines.append("Deny any call that was approved after the backup: approving it here would make it again.")
        lines.append("Schedules count from now, and do not make up for slots since the backup.")
    if done.unreadable_secrets:
        lines.append(
            f"These secrets were sealed with another key: {_listed(done.unreadable_secrets)}. "
            "Set LOOPCOURT_SECRET_KEY to the old console's, or paste them again."
        )
    result = {
        "rows": rows,
        "rulings": done.rulings,
        "halted": [str(run) for run in done.halted],
        "waiting": [str(run) for run in done.waiting],
        "unreadable_secrets": done.unreadable_secrets,
        "set_aside": done.set_aside and str(done.set_aside),
    }
    show(result, "\n".join(lines))


@loopcourt.command()
@click.option("--days", type=int, help="In place of the number in Settings.")
@click.option("--dry-run", is_flag=True, help="Only count.")
def prune(days: int | None, dry_run: bool) -> None:
    """Remove the prompts, replies and results of old runs."""
    count = retention.prune(actor(), days, dry_run=dry_run)
    show({"bodies": count, "dry_run": dry_run}, f"Journal bodies {'to prune' if dry_run else 'pruned'}: {count:,}.")


@loopcourt.command()
@click.argument("names", nargs=-1)
@click.option("--account", metavar="USER", help="Their account in this console, if they have one.")
@click.option("--yes", is_flag=True, help="Erase. Without it, this is a preview.")
def erase(names: tuple[str, ...], account: str | None, yes: bool) -> None:
    """Erase one person, or preview that.

    NAMES are the names, handles and mail addresses that they are known by.
    """
    who = actor(), names, person(account) if account else None
    tombstone, plan = erasing.erase(*who) if yes else (None, erasing.preview(*who))
    lines = [table(["Where", "Rows"], plan.places, "Nothing here names them."), ""]
    if not yes:
        lines += [f"  …{' '.join(sample.split())}…" for sample in plan.samples]
    if plan.live_runs:
        lines.append(f"First stop these runs, or let them end: {_listed(plan.live_runs)}.")
    if plan.rulings:
        lines.append(f"Case law names them, and never changes: ruling {_listed(plan.rulings)}.")
    if plan.definitions:
        lines.append(f"Versions of these definitions name them, and never change: {_listed(plan.definitions)}.")
    lines.append("Out of reach: earlier backups, and whatever was already sent by mail, to a channel or to a model.")
    lines.append(f"Erased. They are now {tombstone}." if yes else "Nothing was changed. Add --yes to erase for good.")
    result = {
        "tombstone": tombstone and str(tombstone),
        "places": dict(plan.places),
        "live_runs": [str(run) for run in plan.live_runs],
        "rulings": plan.rulings,
        "definitions": plan.definitions,
    }
    show(result, "\n".join(lines))


def _listed(things: list[int] | list[str]) -> str:
    return ", ".join(map(str, things))
