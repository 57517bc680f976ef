import click

from console.cli.output import invocation, show, table
from console.cli.people import actor
from console.cli.root import loopcourt
from loops.brain import corrections, listing, ranking
from loops.brain.reading import Brain, LeadSummary

FIRST_FEW = 20


@loopcourt.group("leads")
def leads_group() -> None:
    """See who is about to buy, and put the facts right."""


@leads_group.command("list")
@click.option("--limit", type=click.IntRange(1, 10**9), help=f"How many. Default: {FIRST_FEW}, or all with --json.")
def list_leads(limit: int | None) -> None:
    """List the leads, best first. Those ruled out, and then those excluded, come last."""
    ranking.refresh()
    brain = Brain()
    best = listing.ranked(brain)[: limit or (None if invocation().as_json else FIRST_FEW)]
    found = list(map(LeadSummary.of, listing.each(brain, best)))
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
