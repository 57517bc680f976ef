"""What was spent on each of the last days."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.db.models import Case, Sum, When

from loops.budgets.caps import Amount, Unit
from loops.budgets.models import Spend


@dataclass(frozen=True)
class History:
    days: list[date]
    by_loop: dict[str, list[Amount]]
    """An amount for every day. What a loop spent through the loops that it called is its own."""

    def in_unit(self, unit: Unit) -> dict[str, list[int]]:
        return {loop: [amount.of(unit) for amount in amounts] for loop, amounts in self.by_loop.items()}

    def totals(self, unit: Unit) -> list[int]:
        return [sum(amounts[day].of(unit) for amounts in self.by_loop.values()) for day in range(len(self.days))]


def last_days(count: int, now: datetime, zone: ZoneInfo) -> History:
    today = now.astimezone(zone).date()
    days = [today - timedelta(days=ago) for ago in reversed(range(count))]
    midnights = [datetime.combine(day, time.min, zone) for day in days]
    # On SQLite, TruncDate would call Python for every row.
    place = Case(*(When(quarter__lt=end, then=day) for day, end in enumerate(midnights[1:])), default=count - 1)
    rows = (
        Spend.objects.filter(quarter__range=(midnights[0], now))
        .annotate(day=place)
        .values_list("day", "lineage")
        .annotate(Sum("usd"), Sum("tokens"), Sum("cached_tokens"))
    )
    by_loop: dict[str, list[Amount]] = {}
    for day, lineage, usd, tokens, cached in rows:
        by_loop.setdefault(lineage.partition("/")[0], [Amount()] * count)[day] += Amount.used(usd, tokens, cached)
    return History(days, by_loop)
