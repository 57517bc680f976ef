from dataclasses import asdict

import click

from console.cli.output import show, table
from console.cli.root import loopcourt
from loops.brain import compliance


@loopcourt.group("brain")
def brain_group() -> None:
    """Look after what is known of the market."""


@brain_group.command("check")
def check_brain() -> None:
    """Validate every stored record against its contract. Exits with 1 if any breaks it."""
    findings = compliance.check()
    rows = [(one.kind, one.state, one.records, one.broken, ", ".join(one.unused_fields)) for one in findings]
    summary = table(["Kind", "State", "Records", "Broken", "Fields in no record"], rows, "")
    examples = [f"{one.kind} {example}" for one in findings for example in one.examples]
    show([{**asdict(one), "state": one.state} for one in findings], "\n".join([summary, *examples]))
    if any(one.broken for one in findings):
        click.get_current_context().exit(1)
