"""Scenes of the shop's daily work: answering customers, counting stock and writing the catalogue."""

import json
import re
from datetime import timedelta
from decimal import Decimal
from functools import partial
from random import Random

from console.demo.script import DAYS, FollowUp, Timeline, call, say
from console.demo.shop import PRICES, STUCK_PARCEL
from loops.engine import runs
from loops.engine.applying import put
from loops.engine.budget_status import budget_statuses
from loops.providers.messages import Reply, ToolResult
from loops.schedules.slots import fire_due
from rulings.base.formats import NANO

SUPPORT_SYSTEM = "You answer the customers of Moon Mugs, a made-up shop. Look an order up before you act on it."
SUPPORT_LOOP = f"""
kind: loop
name: support
description: Answers the customers of Moon Mugs, a made-up shop. Every refund waits for a person.
webhook: true
input:
  type: object
  required: [ticket]
  properties:
    ticket: {{type: string, title: Ticket, default: Order 1201 arrived cracked.}}
steps:
  - id: handle
    agent:
      system: {SUPPORT_SYSTEM}
      prompt: "{{{{ input.ticket }}}}"
      tools: [find_order, track_parcel, refund, ask_user]
"""
WHERE = ["Where is order {}?", "When will order {} land?", "Order {} has not come. Where has it got to?"]


def _handle(ticket: str, results: list[ToolResult]) -> Reply:
    last = results[-1] if results else None
    if last and last.is_error:
        return say(f"I am sorry, I could not do that. {last.text}")
    number = re.search(r"\b[0-9]{4}\b", " ".join([ticket, *(result.text for result in results)]))
    if number is None:
        question = f'A customer wrote "{ticket}" and gave no order number. Which order is it, from 1000 to 1999?'
        return say("Please send us your order number.") if last else call("ask_user", question=question)
    order = int(number[0])
    if last is None or last.call.name == "ask_user":
        return call("find_order", order=order)
    if last.call.name == "refund":
        return say(f"We are sorry about that. {last.text.splitlines()[-1]}")
    if last.call.name == "track_parcel":
        if "Try again" in last.text and len(results) < 5:
            return call("track_parcel", order=order)
        return say(f"The latest on order {order}: {last.text}")
    if re.search(r"\b(where|when)\b", ticket, re.IGNORECASE):
        return call("track_parcel", order=order)
    found = json.loads(last.text)
    why = f"The {found['product']} cost ${found['total']}, so I will refund that."
    return call("refund", why, order=order, amount=found["total"], reason=ticket[:200])


def plan_support(demo: Timeline) -> None:
    """Plan an agent that answers customers: approvals, an edit, a denial, a question, and one that is stuck."""
    demo.parts[SUPPORT_SYSTEM] = _handle
    deny = partial(demo.deny, why="Floating is what it is meant to do.")
    demo.apply(SUPPORT_LOOP)
    chance = Random(1)
    for day in range(0, DAYS, 6):
        ticket = chance.choice(WHERE).format(chance.randint(1000, 1199))
        demo.run(demo.ago(days=day + chance.uniform(0.02, 0.9)), "support", {"ticket": ticket})
    tickets: list[tuple[float, str, FollowUp | None]] = [
        (270, "Order 1210 arrived in two pieces.", demo.approve),
        (200, f"When does order {STUCK_PARCEL} get here?", demo.acknowledge),
        (170, "The saucer in order 1224 keeps floating away.", deny),
        (50, "The teapot in order 1241 has a small chip on the lid.", partial(demo.approve, amount=20)),
        (9, f"Where is order {STUCK_PARCEL}?", None),
        (26, "The teapot in order 1256 lost its spout on landing.", None),
        (0.8, "My mug came without a handle.", None),
        (0.3, "Order 1260 is full of moon dust.", None),
    ]
    for hours, ticket, then in tickets:
        demo.run(demo.ago(hours=hours), "support", {"ticket": ticket}, then)


REPORTER = "You write the morning stock report of Moon Mugs, a made-up shop."
BUYER = "You buy clay for Moon Mugs, a made-up shop."
STOCK_LOOPS = f"""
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


def plan_stock(demo: Timeline) -> None:
    """Plan a schedule that misses a morning, and an agent that meets its limits."""
    demo.parts[REPORTER] = _report
    demo.parts[BUYER] = _compare
    mornings = [demo.ago(days=day).replace(hour=6, minute=0, second=0) for day in MORNINGS]
    demo.at(mornings[0] - timedelta(hours=15), demo.apply, STOCK_LOOPS)
    for morning in mornings:
        if morning < demo.ago(minutes=1):
            demo.at(morning, fire_due, morning)
    resume = partial(runs.resume, demo.operator)
    demo.run(demo.ago(days=3), "clay-prices", then=partial(resume, limits={"model_calls": 10}))
    demo.run(demo.ago(hours=30), "clay-prices", then=partial(resume, limits={"model_calls": 10, "usd": "0.05"}))
    demo.run(demo.ago(hours=6), "clay-prices")


CATALOGUE_SYSTEM = "You write one line for the catalogue of Moon Mugs, a made-up shop."
CATALOGUE = f"""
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
            system: {CATALOGUE_SYSTEM}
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


def plan_catalogue(demo: Timeline) -> None:
    """Plan a model call for each item of a list, and a budget that is nearly spent."""
    demo.parts[CATALOGUE_SYSTEM] = _write

    def tighten() -> None:
        spent = next(status.spent for status in budget_statuses(demo.end) if status.budget.name == "catalogue")
        put(demo.owner, "budget", "catalogue", {"usd": float(round(spent.usd / SHARE_SPENT / NANO, 3))})

    demo.apply(CATALOGUE)
    demo.run(demo.ago(days=5), "catalogue", {"products": list(PRICES)[:3]})
    # Last of all, so that it is today's spending at whatever hour the demo is started.
    demo.run(demo.end, "catalogue", {"products": [f"{name} in {glaze}" for name in PRICES for glaze in GLAZES]})
    demo.at(demo.end, tighten)
