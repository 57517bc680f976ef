"""An agent that answers customers: approvals, an edit, a denial, a question, and one that gets stuck."""

import json
import re
from functools import partial
from random import Random

from console.demo.script import call, say
from console.demo.shop import STUCK_PARCEL
from console.demo.stage import DAYS, Sequel, Stage
from loops.providers.messages import Reply, ToolResult

SYSTEM = "You answer the customers of Moon Mugs, a made-up shop. Look an order up before you act on it."
LOOP = f"""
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
      system: {SYSTEM}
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


def plan(stage: Stage) -> None:
    stage.parts[SYSTEM] = _handle

    deny = partial(stage.deny, why="Floating is what it is meant to do.")

    stage.apply(LOOP)
    chance = Random(1)
    for day in range(0, DAYS, 6):
        ticket = chance.choice(WHERE).format(chance.randint(1000, 1199))
        stage.run(stage.ago(days=day + chance.uniform(0.02, 0.9)), "support", {"ticket": ticket})
    tickets: list[tuple[float, str, Sequel | None]] = [
        (270, "Order 1210 arrived in two pieces.", stage.approve),
        (200, f"When does order {STUCK_PARCEL} get here?", stage.acknowledge),
        (170, "The saucer in order 1224 keeps floating away.", deny),
        (50, "The teapot in order 1241 has a small chip on the lid.", partial(stage.approve, amount=20)),
        (9, f"Where is order {STUCK_PARCEL}?", None),
        (26, "The teapot in order 1256 lost its spout on landing.", None),
        (0.8, "My mug came without a handle.", None),
        (0.3, "Order 1260 is full of moon dust.", None),
    ]
    for hours, ticket, then in tickets:
        stage.run(stage.ago(hours=hours), "support", {"ticket": ticket}, then)
