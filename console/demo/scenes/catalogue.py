"""A model call for each item of a list, and a budget that is nearly spent."""

from decimal import Decimal

from console.demo.script import say
from console.demo.shop import PRICES
from console.demo.stage import Stage
from loops.engine.budget_status import budget_statuses
from loops.engine.definitions.applying import put
from loops.providers.messages import Reply, ToolResult
from rulings.formats import NANO

SYSTEM = "You write one line for the catalogue of Moon Mugs, a made-up shop."
DEFINITIONS = f"""
kind: loop
name: catalogue
description: Writes a line for each product.
limits: {{model_calls: 100}}
input:
  type: object
  properties:
    products: {{type: array, title: Products, items: {{type: string}}, default: [Crater mug]}}
steps:
  - id: lines
    for_each:
      items: input.products
      steps:
        - id: write
          generate:
            system: {SYSTEM}
            prompt: "{{{{ item }}}}"
---
kind: budget
name: catalogue
usd: 5
loops: [catalogue]
"""
GLAZES = ["grey", "silver", "black"]
BOASTS = ["Keeps tea hot through a two-week night.", "Weighs a sixth as much on arrival.", "Falls slowly."]
SHARE_SPENT = Decimal("0.82")


def _write(product: str, results: list[ToolResult]) -> Reply:
    return say(f"{product}. {BOASTS[len(product) % len(BOASTS)]} Thrown by hand, and packed for a hard landing.")


def plan(stage: Stage) -> None:
    stage.parts[SYSTEM] = _write

    def tighten() -> None:
        spent = next(standing.spent for standing in budget_statuses(stage.end) if standing.budget.name == "catalogue")
        put(stage.owner, "budget", "catalogue", {"usd": float(round(spent.usd / SHARE_SPENT / NANO, 3))})

    stage.apply(DEFINITIONS)
    stage.run(stage.ago(days=5), "catalogue", {"products": list(PRICES)[:3]})
    # Last of all, so that it is today's spending at whatever hour the demo is started.
    stage.run(stage.end, "catalogue", {"products": [f"{name} in {glaze}" for name in PRICES for glaze in GLAZES]})
    stage.at(stage.end, tighten)
