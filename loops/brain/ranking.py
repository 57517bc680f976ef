"""Keeping the index of leads in step with the records, what people said, the market and the law."""

import time
from collections.abc import Collection
from typing import Any

from django.db import connection, transaction

from loops.brain.models import RankedUnder, Ranking, Record
from loops.brain.reading import FACTS, Brain, LeadView, in_batches
from loops.engine.models import Definition
from rulings import progress
from rulings.connections import take_turns

# Not `bulk_create`, which spent a quarter of a rescoring on preparing values.
UPSERT = f"""
    INSERT INTO {Ranking._meta.db_table} ("key", name, words, venues, shelf, heat, verdict, imported)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s)
    ON CONFLICT ("key") DO UPDATE SET name = excluded.name, words = excluded.words, venues = excluded.venues,
        shelf = excluded.shelf, heat = excluded.heat, verdict = excluded.verdict, imported = excluded.imported
"""
FEW = 1000
"""So many leads are ranked again before a change of the market or the law is answered. More wait for the scheduler."""
BREATH = 0.01  # Seconds.


def rank(keys: Collection[str]) -> None:
    done = 0
    for batch in in_batches(keys):
        _rank(batch)
        progress.tell("ranking leads", done := done + len(batch), len(keys))


def is_stale(brain: Brain) -> bool:
    return not RankedUnder.objects.filter(digest=brain.basis).exists()


def refresh() -> bool:
    """Rank every lead again if the market, a weight or a ruling has changed since they last were."""
    brain = Brain()
    if not is_stale(brain):
        return False
    basis = brain.basis
    RankedUnder.objects.all().delete()  # If this is cut short, no basis is the one that they are all ranked under.
    for number, batch in enumerate(in_batches(Record.objects.filter(kind="lead").values_list("key", flat=True))):
        if number and connection.vendor == "sqlite":
            time.sleep(BREATH)  # Its writers do not queue, so without a gap no note could be saved until the end.
        if _rank(batch).basis != basis:
            return refresh()
    RankedUnder.objects.update_or_create(pk=1, defaults={"digest": basis})
    return True


def refresh_if_few(**kwargs: Any) -> None:
    if not Ranking.objects.order_by()[FEW:].exists():
        refresh()


def refresh_for_a_new_market(definition: Definition, **kwargs: Any) -> None:
    if definition.kind == "market":
        transaction.on_commit(refresh_if_few, robust=True)


def rank_what_was_spoken_of(about: list[str], **kwargs: Any) -> None:
    subjects = (subject.partition(":") for subject in about)
    rank({key for kind, _, key in subjects if kind in ("lead", "company")})


@transaction.atomic
def _rank(keys: Collection[str]) -> Brain:
    take_turns("brain")  # Or a slow ranking could overwrite a newer one with what it read earlier.
    brain = Brain()
    leads = brain.leads(keys)
    Ranking.objects.filter(key__in=set(keys) - {lead.key for lead in leads}).delete()
    with connection.cursor() as cursor:
        cursor.executemany(UPSERT, [_row(brain, lead) for lead in leads])
    return brain


def _row(brain: Brain, lead: LeadView) -> tuple[Any, ...]:
    words = " ".join([lead.key, lead.name, *(str(lead.get(fact) or "") for fact in FACTS)]).casefold()
    venues, verdict = f" {' '.join(lead.venues)} ", lead.verdict.status if lead.verdict else ""
    heat = brain.scorer.heat(lead.score.value)
    return lead.key, lead.name, words, venues, int(lead.shelf), heat, verdict, bool(lead.get("imported"))
