import sys

import click

from console.cli.output import show, table
from console.cli.people import actor
from console.cli.root import loopcourt
from loops.staff import roster, team
from rulings.errors import Refused


@loopcourt.group("team")
def group() -> None:
    """Install the go-to-market team, and see how it stands."""


@group.command()
@click.option("--key-stdin", "provider", type=click.Choice(list(team.MODELS)), help="Read this provider's API key.")
def install(provider: str | None) -> None:
    """Install the loops that are missing, with their budget. Nothing that you have edited is changed."""
    key = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").strip() if provider else ""
    if provider and not key:
        raise Refused("There was no key on the first line of standard input.", "Send one, or leave out --key-stdin.")
    team.install(actor(), provider or "", key)
    _show()


@group.command("list")
def list_team() -> None:
    """List the agents and their loops."""
    _show()


def _show() -> None:
    agents = roster.current()
    rows = [(agent.name, each.spec.name, each.standing, each.schedule) for agent, duties in agents for each in duties]
    as_json = [{"agent": agent.name, "loops": [each.as_json() for each in duties]} for agent, duties in agents]
    show(as_json, table(["Agent", "Loop", "State", "Schedule"], rows, ""))
