"""Where the money of some days went: to which loop, which model, and which holder of a gateway token."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from django.db.models import F, Q, QuerySet, Sum

from loops.budgets.caps import Amount
from loops.budgets.ledger import History
from loops.engine.models import Entry, Purpose, Run

NOT_RECORDED = "Model not recorded"
NO_TOKEN = "Not through a gateway loop"


class Split(NamedTuple):
    """Each of the three adds up to what the ledger holds for those days."""

    by_loop: dict[str, Amount]
    by_model: dict[str, Amount]
    by_holder: dict[str, Amount]


def split(past: History, since: datetime, now: datetime) -> Split:
    """Split the ledger's days. It knows only loops, so models and holders are read from the journal."""
    by_loop = {loop: sum(days, Amount()) for loop, days in past.by_loop.items()}
    whole = sum(by_loop.values(), Amount())
    active = Run.objects.filter(Q(ended_at__gte=since) | Q(ended_at=None)).exclude(purpose=Purpose.IMPORT)
    # The ledger counts a call at the time of its reservation.
    calls = Entry.objects.filter(kind=Entry.Kind.MODEL, started_at__gte=since, ended_at__lte=now).order_by()
    by_model = _sums(calls.filter(run__in=active), str, "name")
    relayed = calls.filter(run__in=active.filter(gateway=True))
    by_holder = _sums(relayed, holder_name, "run__started_by", "run__sessions__token__name")
    return Split(by_loop, _with_rest(by_model, whole, NOT_RECORDED), _with_rest(by_holder, whole, NO_TOKEN))


def holder_name(user: str, token: str | None) -> str:
    return f"{user} ({token or 'loopcourt exec'})"


def _sums(calls: QuerySet[Entry], name_of: Callable[..., str], *columns: str) -> dict[str, Amount]:
    totals = {"usd": Sum("cost"), "tokens": Sum(F("input_tokens") + F("output_tokens")), "cached": Sum("cached_tokens")}
    sums = defaultdict[str, Amount](Amount)
    for *key, usd, tokens, cached in calls.values_list(*columns).annotate(**totals):
        sums[name_of(*key)] += Amount.used(usd, tokens, cached)
    return sums


def _with_rest(sums: dict[str, Amount], whole: Amount, name: str) -> dict[str, Amount]:
    rest = whole + -sum(sums.values(), Amount())
    return sums if rest == Amount() else {**sums, name: rest}
