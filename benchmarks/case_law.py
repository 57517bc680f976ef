"""What 1,000 rulings in force add to the admission of one tool call."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from benchmarks.scratch import scratch_console

RULINGS = 1000
CALLS = 5000


def spread_out(number: int) -> dict[str, Any] | None:
    """Return a ruling's rule: a tenth are advice, a fiftieth forbid hosts, and the rest are conditions on 50 tools."""
    if number % 10 == 0:
        return None
    if number % 50 == 1:
        return {"kind": "forbid_host", "host": f"host-{number}.example"}
    kind = "forbid_tool" if number % 2 else "require_approval"
    return {"kind": kind, "tool": f"tool_{number % 50}", "when": f"args.amount > {1000 + number}"}


def all_on_one_tool(number: int) -> dict[str, Any]:
    return {"kind": "forbid_tool", "tool": "tool_7", "when": f"args.amount > {1000 + number}"}


def measure(rule_for: Callable[[int], dict[str, Any] | None] | None) -> str:
    from django.db import transaction
    from django.utils import timezone

    from rulings.law import book
    from rulings.law.drafts import Draft
    from rulings.law.recording import record
    from rulings.law.rules import Attempt
    from rulings.people.models import User

    with transaction.atomic():
        owner = User.objects.create(username="owner", role="owner")
        numbers = range(RULINGS if rule_for else 0)
        record(
            owner, [Draft.model_validate({"text": f"Ruling {n}.", "rule": rule_for and rule_for(n)}) for n in numbers]
        )
        args, took = {"order": "A1", "amount": 40.0, "receipt": "https://shop.example/r/1"}, []
        for _ in range(CALLS + 1):
            began, now = time.perf_counter(), timezone.now()
            law = book.current().in_force(now)
            objections = law.objections(Attempt(now, ("refunds",), (1,), "tool_7", args))
            took.append((time.perf_counter() - began) * 1000)
            assert not objections
        first = took.pop(0)
        transaction.set_rollback(True)
    figures = statistics.mean(took), statistics.median(took), statistics.quantiles(took, n=100)[98], first
    counts = f"{len(law.rulings):,} | {len(law.applicable_rules(('refunds',), 'tool_7').rules):,}"
    return " | ".join([counts, *(f"{figure:.2f}" for figure in figures)])


if __name__ == "__main__":
    with scratch_console() as database:
        print("| Database | In force | Checked for this call | Mean, ms | Median | p99 | First call |")
        print("|---" * 7 + "|")
        for rule_for in (None, spread_out, all_on_one_tool):
            print(f"| {database} | {measure(rule_for)} |", flush=True)
