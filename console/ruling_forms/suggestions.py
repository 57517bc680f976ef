"""A first draft for the form, from the ruling, call or halt that the owner was looking at."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db.models import Count
from django.utils import timezone
from pydantic import ValidationError

from console.ruling_forms.conditions import Condition
from loops.budgets.spec import BudgetSpec
from loops.engine.definitions import store
from loops.engine.models import Entry, Pause, Reason, Run
from rulings import formats
from rulings.law.models import Ruling
from rulings.law.rules import RULE_KINDS
from rulings.law.spellings import NUMBER
from rulings.text import storable

Given = dict[str, Any]

QUANTITY = re.compile("amount|total|price|cost|usd|dollars|cents|quantity", re.IGNORECASE)
GOING_ROUND = {Reason.REPEATED_CALL, Reason.NO_PROGRESS, Reason.STEP_CAP, Reason.TIME_CAP}


def superseding(old: Ruling) -> Given:
    today = timezone.localdate()
    dates = {name: day for name, day in [("effective", old.effective), ("until", old.until)] if day and day >= today}
    if dates.get("effective") == today:
        del dates["effective"]
    return {"text": old.text, "rule": old.rule, "loops": old.loops, "supersedes": old.number, **dates}


def repealing(old: Ruling) -> Given:
    return {"text": f"{old} is repealed.", "repeals": old.number}


def from_pause(pause: Pause) -> Given:
    """An amount that was let through becomes the most allowed, and one that was denied becomes too much."""
    loop, tool, denied = pause.run.loop.name, pause.tool, pause.outcome == Pause.Outcome.DENIED
    if pause.kind == Pause.Kind.QUESTION:
        return {"text": pause.words, "loops": [loop]}
    quantities = ((name, NUMBER.read(str(value))) for name, value in pause.final_args.items() if QUANTITY.search(name))
    amounts = [(name, number) for name, number in quantities if number is not None]
    rule: Given = {"kind": "forbid_tool", "tool": tool}
    if amounts and pause.kind == Pause.Kind.APPROVAL:
        name, amount = amounts[0][0], f"{amounts[0][1].normalize():f}"
        rule["when"] = Condition(name, ">=" if denied else ">", amount).as_expression({})
        text = f"No {tool} whose {name} is {f'{amount} or more' if denied else f'above {amount}'}."
    elif denied and pause.kind == Pause.Kind.APPROVAL:
        text = f"{loop} may not call {tool}."
    else:
        text, rule["kind"] = f"A person approves every call of {tool}.", "require_approval"
    return {"text": text, "rule": rule, "loops": [loop]}


def from_halt(run: Run) -> Given:
    """Where no rule suits the reason, advice for that loop."""
    loop = run.loop.name
    given: Given = {"loops": [loop]}
    if run.reason == Reason.COST_CAP:
        text = f"No run of {loop} spends more than {formats.usd_in_full(formats.to_nano(run.limits.usd))}."
        return given | {"text": text, "rule": {"kind": "spend_cap", "usd": run.limits.usd, "period": "run"}}
    if run.reason == Reason.TOKEN_CAP:
        text = f"No run of {loop} uses more than {formats.count(run.limits.tokens, 'token')}."
        return given | {"text": text, "rule": {"kind": "spend_cap", "tokens": run.limits.tokens, "period": "run"}}
    if budget := next((each for each in store.all_of(BudgetSpec) if run.cause == each.cause), None):
        rule = {"kind": "spend_cap", "usd": budget.usd, "tokens": budget.tokens, "period": budget.period}
        return {"text": f"Only a ruling may raise the budget '{budget.name}'.", "rule": rule, "loops": budget.loops}
    made = run.entries.filter(kind=Entry.Kind.TOOL, started_at__isnull=False).values_list("name")
    if run.reason in GOING_ROUND and (most := made.annotate(calls=Count("pk")).order_by("-calls", "name").first()):
        tool, calls = most
        text = f"No run of {loop} calls {tool} more than {formats.count(calls, 'time')}."
        return given | {"text": text, "rule": {"kind": "rate_limit", "tool": tool, "calls": calls, "period": "run"}}
    return given


def of_kind(kind: str, query: Mapping[str, Any]) -> dict[str, Any]:
    """From a link, such as the one that freezes a weight. A rule that is whole comes with its words."""
    fields = RULE_KINDS[kind].model_fields
    rule = {name: storable(query[name]) for name in ("parameter", "mode", "repo") if name in query and name in fields}
    given: dict[str, Any] = {"rule": {"kind": kind, **rule}}
    if "loop" in query:
        given["loops"] = [storable(query["loop"])]
    if rule:
        with suppress(ValidationError):
            given["text"] = RULE_KINDS[kind].model_validate(rule).sentence()
    return given
