"""Scenes of case law: the owner's rulings, and the machine's proposals."""

from datetime import timedelta
from functools import partial
from typing import Any

from console.demo.script import Timeline, call, say
from console.demo.shop import STUCK_PARCEL
from loops.proposals.detectors import APPROVALS
from loops.providers.messages import Reply, ToolResult
from rulings.law.drafts import Draft
from rulings.law.recording import record

LOOP = """
kind: loop
name: bulk-refund
description: Refunds a trade order that was lost in transit. Rulings keep it within bounds.
input:
  type: object
  required: [order, amount]
  properties:
    order: {type: integer, title: Order number, default: 1500}
    amount: {type: number, title: Dollars, default: 180}
steps:
  - id: pay
    on_error: continue
    tool:
      name: refund
      args: {order: "{{ input.order }}", amount: "{{ input.amount }}", reason: Lost in transit.}
"""


def plan_law(demo: Timeline) -> None:
    """Plan advice, a limit that is later raised, a forced approval, a repeal, and a ruling that is yet to start."""
    numbers: dict[str, int] = {}  # By text. Other scenes rule too, so a number is known only once it is given.

    def rule(days_ago: float, text: str, **fields: Any) -> str:
        def give() -> None:
            ends = {name: numbers[fields[name]] for name in ("supersedes", "repeals") if name in fields}
            numbers[text] = record(demo.owner, [Draft(text=text, **fields | ends)])[0].number

        demo.at(demo.ago(days=days_ago), give)
        return text

    def refunds_above(dollars: int) -> dict[str, str]:
        return {"kind": "forbid_tool", "tool": "refund", "when": f"args.amount > {dollars}"}

    demo.apply(LOOP)
    rule(13.5, "Apologise once, and never promise a day of landing. We do not control the Moon.", loops=["support"])
    first_limit = rule(
        13, "No refund above $100. Anything larger is a conversation, and I will have it.", rule=refunds_above(100)
    )
    rule(
        8,
        "Trade orders, from number 1500 on, fill a whole rocket. A person books those.",
        rule={"kind": "require_approval", "tool": "book_rocket", "when": "args.order >= 1500"},
        loops=["ship-order"],
    )
    sale = rule(7, "Mention the winter sale in every line of the catalogue.", loops=["catalogue"])
    rule(4.5, "The winter sale is over.", repeals=sale)
    rule(
        4,
        "No refund above $150.\nTwo teapots come to $136, and I was being asked about every pair.",
        rule=refunds_above(150),
        supersedes=first_limit,
    )
    rule(
        1,
        "The launch site is going over to day shifts. Book rockets only while somebody is there to load them.",
        rule={"kind": "active_hours", "tool": "book_rocket", "from": "07:00", "to": "19:00"},
        effective=(demo.end + timedelta(days=7)).date(),
    )
    for days, order, amount in [(10, 1501, 136), (5.5, 1503, 136), (2.5, 1505, 320)]:
        demo.run(demo.ago(days=days), "bulk-refund", {"order": order, "amount": amount})
    demo.run(demo.ago(days=3.5), "bulk-refund", {"order": 1504, "amount": 136}, demo.approve)
    demo.run(demo.ago(days=6), "ship-order", {"order": 1510}, demo.approve)
    demo.run(demo.ago(hours=3), "ship-order", {"order": 1511})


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


def plan_proposals(demo: Timeline) -> None:
    """Plan three proposals: one earned by approvals, one by denials, and one that an agent writes."""
    demo.parts[SYSTEM] = _check
    demo.apply(LOOPS)
    demo.rule(demo.ago(hours=22), RULING)
    for nth in range(APPROVALS):
        demo.run(demo.ago(hours=21 - 2 * nth), "express-order", {"order": 1501 + 3 * nth}, demo.approve)
    for nth, why in enumerate(REASONS):
        demo.run(demo.ago(hours=190 - 55 * nth), "goodwill", {"order": 1601 + 7 * nth}, partial(demo.deny, why=why))
    demo.run(demo.ago(hours=52), "carrier-check")
