"""The owner's rulings: advice, a limit that is later raised, a forced approval, a repeal, and one to come."""

from datetime import timedelta
from typing import Any

from console.demo.stage import Stage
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


def plan(stage: Stage) -> None:
    numbers: dict[str, int] = {}  # By text. Other scenes rule too, so a number is known only once it is given.

    def rule(days_ago: float, text: str, **fields: Any) -> str:
        def give() -> None:
            ends = {name: numbers[fields[name]] for name in ("supersedes", "repeals") if name in fields}
            numbers[text] = record(stage.owner, [Draft(text=text, **fields | ends)])[0].number

        stage.at(stage.ago(days=days_ago), give)
        return text

    def refunds_above(dollars: int) -> dict[str, str]:
        return {"kind": "forbid_tool", "tool": "refund", "when": f"args.amount > {dollars}"}

    stage.apply(LOOP)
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
        effective=(stage.end + timedelta(days=7)).date(),
    )
    for days, order, amount in [
        (10, 1501, 136),
        (5.5, 1503, 136),
        (2.5, 1505, 320),
    ]:
        stage.run(stage.ago(days=days), "bulk-refund", {"order": order, "amount": amount})
    stage.run(stage.ago(days=3.5), "bulk-refund", {"order": 1504, "amount": 136}, stage.approve)
    stage.run(stage.ago(days=6), "ship-order", {"order": 1510}, stage.approve)
    stage.run(stage.ago(hours=3), "ship-order", {"order": 1511})
