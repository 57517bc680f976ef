"""Items that the loops have given up on."""

from collections.abc import Iterator
from itertools import groupby

from loops.engine.definitions import store
from loops.repos.models import Item
from rulings import notices
from rulings.notices import Notice, Severity, Stage

MOST_APART = 3  # More of one repository's are folded into one notice.


@notices.only_if(lambda now: Item.objects.filter(escalated_at__isnull=False, closed_at=None))
def escalated_items() -> Iterator[Notice]:
    waiting = Item.objects.filter(
        escalated_at__isnull=False, closed_at=None, repo__in=store.defined("repo").values("name")
    )
    for repo, group in groupby(waiting.defer("text", "facts").order_by("repo", "escalated_at"), lambda item: item.repo):
        items = [(item, item.escalated_at) for item in group if item.escalated_at]
        if len(items) <= MOST_APART:
            for item, since in items:
                sentence, link = f"{item} needs a person: {item.title}", item.get_absolute_url()
                yield Notice(f"item:{item.pk}", Severity.S2, sentence, link, since, item.escalation, alert=Stage())
        else:
            sentence, link = f"{len(items)} items of {repo} need a person", f"/repos/{repo}/?state=escalated"
            (_, since), (newest, _) = items[0], items[-1]
            news = Stage(str(newest.pk))
            yield Notice(f"item:of-{repo}", Severity.S2, sentence, link, since, newest.escalation, len(items), news)
