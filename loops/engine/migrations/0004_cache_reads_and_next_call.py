import re
from collections import Counter
from decimal import Decimal
from typing import Any

from django.db import migrations, models
from django.db.models import F
from django.db.models.functions import Least

DEFAULT_BUDGET = """\
kind: budget
name: default
period: day
usd: 20
tokens: {tokens}
"""
TOKENS = 5_000_000
NEXT_CALL = re.compile(r"the next call could take <?(\$?)([\d,.]*\d)([kM]?)")


def tell_cache_reads_apart(apps: Any, schema_editor: Any) -> None:
    """A model call was charged to the quarter of an hour in which it started, and a coding CLI when it ended."""
    database, cached = schema_editor.connection.alias, Counter[tuple[Any, str]]()
    entries = apps.get_model("engine", "Entry").objects.using(database).filter(cached_tokens__gt=0)
    columns = "kind", "started_at", "ended_at", "run__lineage", "cached_tokens"
    for kind, started, ended, lineage, count in entries.exclude(run__purpose="import").values_list(*columns).iterator():
        if at := started if kind == "model" else ended:
            cached[at.replace(minute=at.minute // 15 * 15, second=0, microsecond=0), lineage] += count
    spend = apps.get_model("budgets", "Spend").objects.using(database)
    for (quarter, lineage), count in cached.items():
        spend.filter(quarter=quarter, lineage=lineage).update(cached_tokens=Least(F("tokens"), count))


def renew_default_budget(apps: Any, schema_editor: Any) -> None:
    """Give a default budget that nobody has changed a cap in dollars, which bounds what cache reads can cost.

    An upgrade raises no cap, so only a console that is not yet in use gets more tokens.
    """
    database = schema_editor.connection.alias
    budgets = apps.get_model("engine", "Definition").objects.using(database).filter(kind="budget", name="default")
    budget = budgets.filter(current__number=1, current__author="Loopcourt").first()
    if budget is None or budget.versions.count() > 1:
        return
    in_use = any(apps.get_model(name).objects.using(database).exists() for name in ("engine.Run", "people.Activity"))
    number, tokens = (2, budget.current.data["tokens"]) if in_use else (1, TOKENS)
    data = {"name": "default", "period": "day", "usd": 20, "tokens": tokens}
    fields = {"source": DEFAULT_BUDGET.format(tokens=tokens), "data": data, "author": "Loopcourt"}
    budget.current, _ = budget.versions.update_or_create(number=number, defaults=fields)
    budget.save()


def read_next_calls(apps: Any, schema_editor: Any) -> None:
    """A halt's sentence is the only record of what its call needed. That was rounded, so its last digit is raised."""
    runs = apps.get_model("engine", "Run").objects.using(schema_editor.connection.alias)
    halted = runs.filter(state="halted", reason__in=["cost_cap", "token_cap", "budget"])
    for pk, detail in list(halted.values_list("pk", "detail")):
        if found := NEXT_CALL.search(detail):
            dollars, figure, unit = found.groups()
            places = max(len(figure.partition(".")[2]), 1 if unit else 0)
            most = Decimal(figure.replace(",", "")) + Decimal(1).scaleb(-places)
            scale = 10**9 if dollars else {"k": 1000, "M": 10**6, "": 1}[unit]
            runs.filter(pk=pk).update(**{"next_call_usd" if dollars else "next_call_tokens": int(most * scale)})


class Migration(migrations.Migration):
    dependencies = [("engine", "0003_queue_lines"), ("budgets", "0002_spend_cached_tokens"), ("people", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="run",
            name="next_call_usd",
            field=models.BigIntegerField(default=0, help_text="The worst case of the model call that it halted at."),
        ),
        migrations.AddField(model_name="run", name="next_call_tokens", field=models.BigIntegerField(default=0)),
        migrations.RunPython(tell_cache_reads_apart),
        migrations.RunPython(renew_default_budget),
        migrations.RunPython(read_next_calls),
    ]
