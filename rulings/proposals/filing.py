"""Filing a proposal. It changes no law, so the machine may do it, within limits that spare the owner a flood."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256

from django.db import transaction
from django.utils import timezone

from rulings import notices
from rulings.base import formats
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused, suggest
from rulings.base.extensions import Registry
from rulings.base.text import is_row_id, one_line, storable
from rulings.law import book
from rulings.law.drafts import Draft
from rulings.notices import Notice, Severity
from rulings.proposals.models import Proposal, has_ended
from rulings.workspace.secrets import redact

LONGEST_TITLE = 200
LONGEST_ARGUMENT = 4000
LARGEST_SUGGESTION = 8000
MOST_EVIDENCE = 50
MOST_KEPT = 1000
MOST_PER_RUN = 3
MOST_PER_LOOP = 10
MOST_PENDING = 50
OWN_RUN_COUNTS_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class Exhibit:
    """A record that a proposal cites as `kind:key`, in the words that the owner reads."""

    sentence: str
    link: str = ""
    at: datetime | None = None
    detail: str = ""


Resolver = Callable[[list[str]], Iterable[tuple[str, Exhibit]]]
"""A function that takes keys, and gives the exhibit of each that exists."""

EVIDENCE_KINDS: Registry[Resolver] = Registry("kind of evidence")
"""The function that looks up each kind of record that a proposal can cite."""


def row_ids(keys: Iterable[str]) -> list[int]:
    """Return the keys that could be row ids, as numbers."""
    return [int(key) for key in keys if is_row_id(key)]


def resolve(references: Sequence[str]) -> dict[str, Exhibit]:
    """Return the exhibit of each reference that exists, with one look-up for each kind."""
    keys = defaultdict(list)
    for reference in references:
        name, _, key = reference.partition(":")
        keys[name].append(key)
    known = (name for name in keys if name in EVIDENCE_KINDS)
    return {f"{name}:{key}": found for name in known for key, found in EVIDENCE_KINDS[name](keys[name])}


def exhibits(references: Sequence[str]) -> list[Exhibit]:
    """Return an exhibit for each reference in order, also for a record that was removed since it was cited."""
    found = resolve(references)
    return [found.get(reference) or Exhibit(f"{reference} is no longer on record") for reference in references]


def _check_evidence_exists(references: Sequence[str]) -> None:
    if not references:
        raise Refused("A proposal needs evidence.", "Name at least one record, such as run:12.")
    found = resolve(references)
    for reference in references:
        name, colon, _ = reference.partition(":")
        if not colon or name not in EVIDENCE_KINDS:
            raise Refused(f"{reference!r} names no kind of evidence. Write kind:key.", suggest(name, EVIDENCE_KINDS))
        if reference not in found:
            raise Refused(f"There is no {reference!r} on record.", "Cite only records that you have seen.")


@dataclass(frozen=True)
class ProposalDraft:
    """A proposal that has not been filed yet."""

    title: str
    argument: str
    evidence: Sequence[str]
    suggestion: Draft | None
    ruling: int | None = None
    restates: bool = False
    """Whether it may repeat an older ruling, for a kind of rule of which the latest holds."""

    @property
    def gist(self) -> str:
        """A hash of what it asks for, whatever the wording: a rule, a repeal, or failing those its words."""
        draft = self.suggestion
        if draft and draft.rule:
            asks: object = draft.rule.as_data()
        elif draft and draft.repeals:
            asks = None
        else:
            asks = _words(draft.text if draft else self.title)
        loops = sorted(set(draft.loops)) if draft else []
        return sha256(json.dumps([self.ruling, asks, loops], sort_keys=True).encode()).hexdigest()


def file(case: ProposalDraft, by: str, run: int | None = None, *, new_evidence: int = 1) -> Proposal:
    """File a proposal and return it, or add its evidence to the unanswered one that asks the same.

    `new_evidence` is how many unseen records it takes to ask again what the owner has answered.
    """
    references = list(dict.fromkeys(case.evidence))
    _check_size(case, references)
    _check_evidence_exists(references)
    with transaction.atomic():
        advisory_lock("proposals")  # Or two filings could both find no twin, or both take the last free place.
        _check_against_the_law(case)
        alike = list(Proposal.objects.filter(gist=case.gist))
        if alike and not alike[0].answer:
            return _merge(alike[0], references)
        if alike:
            _check_it_is_news(alike, references, new_evidence, run)
        _check_there_is_room(by, run)
        return Proposal.objects.create(
            ruling=case.ruling,
            title=one_line(redact(storable(case.title)))[:LONGEST_TITLE],
            argument=redact(storable(case.argument)),
            suggestion=case.suggestion.as_data() if case.suggestion else {},
            evidence=references,
            gist=case.gist,
            filed_by=by,
            run=run,
        )


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[<>=$€£%]", text.casefold())


def _check_size(case: ProposalDraft, references: list[str]) -> None:
    for name, text, longest in [("title", case.title, LONGEST_TITLE), ("argument", case.argument, LONGEST_ARGUMENT)]:
        if not text.strip() or len(text) > longest:
            raise Refused(f"The {name} is empty or too long.", f"Write from 1 to {longest:,} characters.")
    if case.suggestion and len(json.dumps(case.suggestion.as_data(), ensure_ascii=False)) > LARGEST_SUGGESTION:
        raise Refused(f"The suggested ruling is longer than {LARGEST_SUGGESTION:,} characters.", "Shorten it.")
    if len(references) > MOST_EVIDENCE:
        raise Refused(f"That is more than {MOST_EVIDENCE} pieces of evidence.", "Keep the strongest.")


def _check_against_the_law(case: ProposalDraft) -> None:
    law, now, draft = book.current(), timezone.now(), case.suggestion
    if case.ruling is not None and law.get(case.ruling) is None:
        raise Refused(f"There is no ruling {case.ruling}.", "Name one that is in force, or none.")
    if has_ended(case.ruling, law):
        raise Refused(f"Ruling {case.ruling} is not in force.", "Name one that is, or none.")
    if draft is None:
        return
    if (draft.supersedes or draft.repeals) != case.ruling:
        raise Refused("The suggestion must supersede or repeal the ruling in question, and no other.")
    new = draft.as_next_in(law, "", now)
    for old in law.in_force(now).rulings:
        same = old.rule == new.rule if new.rule else old.is_advisory and _words(old.text) == _words(new.text)
        if same and not (new.repeals or case.restates) and (set(old.loops), old.until) == (set(new.loops), new.until):
            raise Refused(f"{old} already says that.", "Suggest something else, or nothing.")


def _merge(proposal: Proposal, references: list[str]) -> Proposal:
    if new := [reference for reference in references if reference not in proposal.evidence]:
        proposal.evidence = [*proposal.evidence, *new][-MOST_KEPT:]
        proposal.save(update_fields=["evidence"])
    return proposal


def _check_it_is_news(answered: list[Proposal], references: list[str], needed: int, run: int | None) -> None:
    last = answered[0]
    seen = {reference for proposal in answered for reference in proposal.evidence}
    if last.answered_at and timezone.now() - last.answered_at < OWN_RUN_COUNTS_AFTER:
        seen.add(f"run:{run}")  # Every run is a new record, so an hourly loop could otherwise ask again every hour.
    if len(set(references) - seen) < needed:
        reason = f': "{last.why}"' if last.why else "."
        raise Refused(f"The owner {last.answer} this as {last}{reason} It can return only with new evidence.")


def _check_there_is_room(by: str, run: int | None) -> None:
    pending = Proposal.objects.pending()
    if run and Proposal.objects.filter(run=run).count() >= MOST_PER_RUN:
        raise Refused(f"This run has filed its limit of {MOST_PER_RUN} proposals.", "Go on without filing more.")
    if run and pending.filter(filed_by=by).exclude(run=None).count() >= MOST_PER_LOOP:
        raise Refused(
            f"{MOST_PER_LOOP} proposals of this loop are waiting for the owner.", "Go on without filing more."
        )
    if pending.count() >= MOST_PENDING:
        raise Refused(f"{MOST_PENDING} proposals are waiting for the owner.", "Go on without filing more.")


@notices.only_if(lambda now: Proposal.objects.open())
def pending_proposals() -> Iterator[Notice]:
    for proposal in Proposal.objects.pending().defer("argument", "suggestion"):
        # A loop's own words must not read as the console's.
        sentence = f"{proposal.filed_by} proposes: “{proposal.title}”" if proposal.run else proposal.title
        detail = f"Proposal {proposal.pk} · {formats.count(len(proposal.evidence), 'record')} as evidence"
        link = proposal.get_absolute_url()
        yield Notice(proposal.subject, Severity.ATTENTION, sentence, link, proposal.waiting_since, detail)
