"""Runs, pauses and budgets as the JSON that programs read."""

from typing import Any

from loops.budgets.ledger import Standing
from loops.engine.models import Pause, Run
from rulings.formats import exact_usd, to_nano


def pause_json(pause: Pause) -> dict[str, Any]:
    return {
        "id": str(pause.pk),
        "run": str(pause.run_id),
        "cooperative": pause.run.cooperative,
        "kind": pause.kind,
        "tool": pause.tool,
        "args": pause.final_args,
        "args_before_edit": None if pause.edited_args is None else pause.args,
        "digest": pause.digest,
        "why": pause.why,
        "outcome": pause.outcome or None,
    }


def run_json(run: Run) -> dict[str, Any]:
    return {
        "id": str(run.pk),
        "loop": run.loop.name,
        "version": run.version.number,
        "purpose": run.purpose,
        "cooperative": run.cooperative,
        "parent": run.parent_id and str(run.parent_id),
        "state": run.state,
        "reason": run.reason or None,
        "detail": run.detail or None,
        "stopping": run.is_stopping,
        "output": run.output,
        "cost_usd": exact_usd(run.cost),
        "cost_incomplete": run.cost_incomplete,
        "tokens": {"input": run.input_tokens, "cached": run.cached_tokens, "output": run.output_tokens},
        "model_calls": run.model_calls,
        "tool_calls": run.tool_calls,
        "tool_errors": run.tool_errors,
        "refusals": run.refusals,
        "handled": run.handled,
        "pauses": [pause_json(pause) for pause in run.pauses.all() if pause.is_open],
    }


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
