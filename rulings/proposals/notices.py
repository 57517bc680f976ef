from collections.abc import Iterator

from rulings import formats, notices
from rulings.notices import Notice, Severity
from rulings.proposals.models import Proposal


@notices.only_if(lambda now: Proposal.objects.open())
def pending_proposals() -> Iterator[Notice]:
    for proposal in Proposal.objects.pending().defer("argument", "suggestion"):
        # A loop's own words must not read as the console's.
        sentence = f"{proposal.filed_by} proposes: “{proposal.title}”" if proposal.run else proposal.title
        detail = f"Proposal {proposal.pk} · {formats.count(len(proposal.evidence), 'record')} as evidence"
        link = proposal.get_absolute_url()
        yield Notice(proposal.subject, Severity.ATTENTION, sentence, link, proposal.waiting_since, detail)
