"""A schedule that misses a morning, and an agent that meets its limits."""

import json
from datetime import timedelta
from functools import partial

from console.demo.script import call, say
from console.demo.shop import PRICES
from console.demo.stage import Stage
from loops.engine import runs
from loops.providers.messages import Reply, ToolResult
from loops.schedules.slots import fire_due

REPORTER = "You write the morning stock report of Moon Mugs, a made-up shop."
BUYER = "You buy clay for Moon Mugs, a made-up shop."
LOOPS = f"""
kind: loop
name: stock-report
description: Counts every product each morning, and says what to make more of.
schedule: {{cron: "0 6 * * *"}}
steps:
  - id: count
    for_each:
      items: {json.dumps(list(PRICES))}
      steps:
        - id: shelf
          tool: {{name: count_stock, args: {{product: "{{{{ item }}}}"}}}}
  - id: report
    generate:
      system: {REPORTER}
      prompt: "{{{{ steps.count.output }}}}"
---
kind: loop
name: clay-prices
description: Reads the supplier's price list. Its limit is too low on purpose, so that there is a halt to resume.
limits: {{model_calls: 4}}
steps:
  - id: compare
    agent:
      system: {BUYER}
      prompt: Find the cheapest sack of clay.
      tools: [read_price_list]
"""
MORNINGS = [4, 1, 0]  # Days ago. Those between are missed.


def _report(counts: str, results: list[ToolResult]) -> Reply:
    low = [f"{shelf['product']} ({shelf['left']} left)" for shelf in json.loads(counts) if shelf["left"] < 8]
    return say(f"Make more of: {', '.join(low)}." if low else "Every shelf is full enough.")


def _compare(prompt: str, results: list[ToolResult]) -> Reply:
    pages = [json.loads(result.text) for result in results]
    if not pages or len(pages) < pages[0]["pages"]:
        return call("read_price_list", page=len(pages) + 1)
    best = min(pages, key=lambda page: page["dollars_a_sack"])
    return say(f"The cheapest sack is ${best['dollars_a_sack']}, on page {best['page']}.")


def plan(stage: Stage) -> None:
    stage.parts[REPORTER] = _report
    stage.parts[BUYER] = _compare
    mornings = [stage.ago(days=day).replace(hour=6, minute=0, second=0) for day in MORNINGS]
    stage.at(mornings[0] - timedelta(hours=15), partial(stage.apply, LOOPS))
    for morning in mornings:
        if morning < stage.ago(minutes=1):
            stage.at(morning, partial(fire_due, morning))
    resume = partial(runs.resume, stage.operator)
    stage.run(stage.ago(days=3), "clay-prices", then=partial(resume, limits={"model_calls": 10}))
    stage.run(stage.ago(hours=30), "clay-prices", then=partial(resume, limits={"model_calls": 10, "usd": "0.05"}))
    stage.run(stage.ago(hours=6), "clay-prices")
