import sys

import click

from console.cli.output import show, table
from console.cli.people import actor
from console.cli.root import loopcourt
from console.sales import schemas
from loops.staff import roster, team
from rulings.errors import Refused


@loopcourt.group("team")
def team_group() -> None:
    """Install the go-to-market team, and see how it stands."""


@team_group.command()
@click.option("--key-stdin", "provider", type=click.Choice(list(team.MODELS)), help="Read this provider's API key.")
def install(provider: str | None) -> None:
    """Install the loops that are missing, with their budget. Nothing that you have edited is changed."""
    key = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").strip() if provider else ""
    if provider and not key:
        raise Refused("There was no key on the first line of standard input.", "Send one, or leave out --key-stdin.")
    team.install(actor(), provider or "", key)
    _show_team()


@team_group.command("list")
def list_team() -> None:
    """List the agents and their loops."""
    _show_team()


def _show_team() -> None:
    agents = roster.current()
    rows = [(agent.name, each.spec.name, each.standing, each.schedule) for agent, duties in agents for each in duties]
    found = [{"agent": agent.name, "loops": list(map(schemas.TeamLoop.of, duties))} for agent, duties in agents]
    show(found, table(["Agent", "Loop", "State", "Schedule"], rows, ""))
