"""What people have yet to say: answers to open questions, and news of conversations that have gone on for a month."""

from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import quote

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from loops.brain.models import Ranking
from loops.brain.reading import Brain
from loops.reader.notes import lead_key
from rulings import formats
from rulings.feedback import taxonomy
from rulings.feedback.models import Correction, Note, Question, Verdict
from rulings.notices import Notice, Severity

TALKING = "in-conversation"
ASK_AGAIN = timedelta(days=30)


def is_due(verdict: Verdict | None) -> bool:
    old = verdict is not None and verdict.status == TALKING and timezone.now() - verdict.at >= ASK_AGAIN
    return old and TALKING in taxonomy.current().statuses


def unanswered() -> QuerySet[Note]:
    return Note.objects.filter(question__state=Question.State.OPEN)


def conversations() -> QuerySet[Verdict]:
    """The verdicts that are due, less those of leads that already have a question open."""
    old = Verdict.objects.filter(status=TALKING, at__lte=timezone.now() - ASK_AGAIN)
    if not old.exists() or TALKING not in taxonomy.current().statuses:
        return old.none()
    later = Q(at__gt=OuterRef("at")) | Q(at=OuterRef("at"), pk__gt=OuterRef("pk"))
    due = old.filter(~Exists(Verdict.objects.filter(later, about=OuterRef("about"))))
    due = due.exclude(about__in=unanswered().values("about"))
    # Only the brain knows which verdict counts for a merged lead. There are few, so it is asked about just those.
    merges = Correction.objects.filter(field="merged_into", withdrawn_by="")
    merged = {subject for merge in merges for subject in (merge.about, f"lead:{merge.value}")}
    if merged and (doubtful := list(due.filter(about__in=merged).values_list("about", flat=True))):
        counting = [lead.verdict.pk for lead in Brain().leads(map(lead_key, doubtful)) if lead.verdict]
        return due.filter(~Q(about__in=doubtful) | Q(pk__in=counting))
    return due


def waiting_for_a_word() -> Iterator[Notice]:
    kinds = [
        ("unanswered", unanswered(), timedelta(), "note", "What did the note on {} mean?", "{} need an answer"),
        ("talking", conversations(), ASK_AGAIN, "lead", "Are we still talking with {}?", "Still talking with {}?"),
    ]
    for key, rows, after, noun, one, many in kinds:
        found = rows.aggregate(count=Count("about", distinct=True), since=Min("at"), subject=Min("about"))
        if found["count"] == 1:
            lead = lead_key(found["subject"])
            name = Ranking.objects.filter(key=lead).values_list("name", flat=True).first() or lead
            sentence, link = one.format(name), f"/leads/{quote(lead)}/#notes"
        elif found["count"]:
            sentence, link = many.format(formats.count(found["count"], noun)), "/reader/#waiting"
        else:
            continue
        yield Notice(f"note:{key}", Severity.ATTENTION, sentence, link, found["since"] + after, count=found["count"])
