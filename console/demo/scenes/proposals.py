"""Three proposals: one earned by approvals, one by denials, and one that an agent writes."""

from functools import partial

from console.demo.script import call, say
from console.demo.shop import STUCK_PARCEL
from console.demo.stage import Stage
from loops.advocate.detectors import APPROVALS
from loops.providers.messages import Reply, ToolResult

SYSTEM = "You check how the carrier of Moon Mugs, a made-up shop, is doing. If a ruling would help, propose one."
LOOPS = f"""
kind: loop
name: express-order
description: Books an express order onto the next rocket.
input:
  type: object
  required: [order]
  properties:
    order: {{type: integer, title: Order number, default: 1500}}
steps:
  - id: book
    tool: {{name: book_rocket, args: {{order: "{{{{ input.order }}}}"}}}}
---
kind: loop
name: goodwill
description: Offers five dollars back on an order that landed late.
input:
  type: object
  required: [order]
  properties:
    order: {{type: integer, title: Order number, default: 1600}}
steps:
  - id: offer
    tool:
      name: refund
      args: {{order: "{{{{ input.order }}}}", amount: 5, reason: It landed late.}}
      on_denial: continue
---
kind: loop
name: carrier-check
description: Tries the carrier's tracking, and proposes a ruling if one would help.
steps:
  - id: check
    agent:
      system: {SYSTEM}
      prompt: Try the tracking of order {STUCK_PARCEL}.
      tools: [track_parcel, propose]
"""
RULING = {
    "text": "Express places are dear. Until I trust the loop, a person approves each booking.",
    "loops": ["express-order"],
    "rule": {"kind": "require_approval", "tool": "book_rocket"},
}
REASONS = ["It was one hour late.", "They did not ask for anything.", "We send a spoon for this, not money."]


def _check(prompt: str, results: list[ToolResult]) -> Reply:
    if len(results) < 2:
        return call("track_parcel", order=STUCK_PARCEL)
    if results[-1].call.name == "propose":
        return say("Asking twice did not help, so I proposed a limit.")
    return call(
        "propose",
        title="Track a parcel at most twice a ticket",
        argument='The carrier said "Try again" twice for one order. Asking again costs money and tells us nothing.',
        text="Ask the carrier at most twice for one ticket. After that, tell the customer that we do not know.",
        rule={"kind": "rate_limit", "tool": "track_parcel", "calls": 2, "period": "run"},
        loops=["support"],
        evidence=["run:this"],
    )


def plan(stage: Stage) -> None:
    stage.parts[SYSTEM] = _check

    stage.apply(LOOPS)
    stage.rule(stage.ago(hours=22), RULING)
    for nth in range(APPROVALS):
        stage.run(stage.ago(hours=21 - 2 * nth), "express-order", {"order": 1501 + 3 * nth}, stage.approve)
    for nth, why in enumerate(REASONS):
        stage.run(stage.ago(hours=190 - 55 * nth), "goodwill", {"order": 1601 + 7 * nth}, partial(stage.deny, why=why))
    stage.run(stage.ago(hours=52), "carrier-check")
