from datetime import datetime

import click

from console.cli.output import show, table
from console.cli.people import actor
from console.cli.root import loopcourt
from console.law import schemas
from rulings.errors import Refused
from rulings.proposals import answers, evidence
from rulings.proposals.models import Proposal, State

proposal_argument = click.argument("proposal_id", metavar="ID")
digest_option = click.option("--digest", help="The digest of the proposal that you saw, from `proposals list --json`.")


@loopcourt.group("proposals")
def proposals_group() -> None:
    """List and answer proposals. Accept one in the browser."""


@proposals_group.command("list")
@click.option(
    "--state",
    type=click.Choice([*State.values, "all"], case_sensitive=False),
    default="pending",
    help="Only those in this state.",
)
def list_proposals(state: str) -> None:
    """List proposals, newest first. By default, the pending ones."""
    found = Proposal.objects.all() if state == "all" else Proposal.objects.in_state(state)
    rows = [(each.pk, each.state, each.ruling or "-", len(each.evidence), each.filed_by, each.title) for each in found]
    empty = "There are no proposals." if state == "all" else f"There are no {state} proposals."
    show(
        [schemas.Proposal.of(each) for each in found],
        table(["ID", "STATE", "RULING", "EVIDENCE", "BY", "TITLE"], rows, empty),
    )


@proposals_group.command()
@proposal_argument
@click.option("--why", required=True, help="A loop that proposes it again is told this.")
@digest_option
def reject(proposal_id: str, why: str, digest: str | None) -> None:
    """Turn a proposal down. It returns only with new evidence."""
    proposal = _get(proposal_id)
    proposal = answers.reject(actor(), proposal, proposal.digest if digest is None else digest, why)
    show(schemas.Proposal.of(proposal), f"Rejected {proposal}.")


@proposals_group.command()
@proposal_argument
@click.option("--until", required=True, type=click.DateTime(["%Y-%m-%d"]), help="The day on which it returns.")
@digest_option
def defer(proposal_id: str, until: datetime, digest: str | None) -> None:
    """Put a proposal off until a day."""
    proposal = _get(proposal_id)
    proposal = answers.defer(actor(), proposal, proposal.digest if digest is None else digest, until.date())
    show(schemas.Proposal.of(proposal), f"Deferred {proposal} to {proposal.returns_on}.")


def _get(proposal_id: str) -> Proposal:
    if proposal := Proposal.objects.filter(pk__in=evidence.ids([proposal_id])).first():
        return proposal
    raise Refused(f"There is no proposal {proposal_id!r}.", "`loopcourt proposals list` shows the pending ones.")
