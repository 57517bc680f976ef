"""Runs, pauses and budgets as the JSON that programs read."""

from typing import Any

from loops.budgets.ledger import Standing
from rulings.formats import exact_usd, to_nano


def budget_json(standing: Standing) -> dict[str, Any]:
    budget = standing.budget
    return {
        "name": budget.name,
        "period": budget.period,
        "loops": budget.loops,
        "usd": None if budget.usd is None else exact_usd(to_nano(budget.usd)),
        "tokens": budget.tokens,
        "spent_usd": exact_usd(standing.spent.usd),
        "spent_tokens": standing.spent.tokens,
        "cached_tokens": standing.spent.cached,
        "reserved_usd": exact_usd(standing.reserved.usd),
        "reserved_tokens": standing.reserved.tokens,
        "resets_at": standing.resets_at.isoformat(),
    }
