"""Scenes that an operator looks into: a lost answer, a mail in the outbox, an outside agent, and health checks."""

from console.demo.script import Timeline
from console.demo.shop import DROPPED_LINE
from loops.cooperative import calls, lifetime
from loops.cooperative.messages import CallReport, Closing, ModelRequest, Opening, ToolRequest, Used
from loops.engine import pauses
from loops.ops import findings, health

LOOP = """
kind: loop
name: ship-order
description: Books an order onto the next rocket. A booking is never made twice.
input:
  type: object
  required: [order]
  properties:
    order: {type: integer, title: Order number, default: 1400}
steps:
  - id: find
    tool: {name: find_order, args: {order: "{{ input.order }}"}}
  - id: book
    tool: {name: book_rocket, args: {order: "{{ input.order }}"}}
"""


def plan_deliveries(demo: Timeline) -> None:
    """Plan a loop with no model, and a call whose answer is lost, so that a person must say if it happened."""
    demo.apply(LOOP)
    for hours, order in [(250, 1401), (20, 14040), (4, DROPPED_LINE)]:
        demo.run(demo.ago(hours=hours), "ship-order", {"order": order})


REMINDER_LOOP = """
kind: loop
name: remind-seller
description: Mails a reminder to the seller. It could not mail anyone outside the console.
steps:
  - id: mail
    tool:
      name: send_mail
      args: {to: "%s", subject: Leads are waiting for your notes, text: A line on each is enough.}
"""


def plan_mail(demo: Timeline) -> None:
    """Plan a mail to a teammate. The demo has no mail server, so it stays in the outbox."""
    seller = demo.teammates[0]
    demo.give_address(seller)
    demo.apply(REMINDER_LOOP % seller.email)
    demo.run(demo.ago(hours=30), "remind-seller")


COOPERATIVE_LOOP = """
kind: loop
name: billing-graph
description: A sample agent that runs in another program, and asks here before each call.
cooperative:
  approval: [credit_account]
"""


def _act_as_the_agent(demo: Timeline) -> None:
    by, ticket = demo.operator, {"ticket": "I was charged twice for postage."}
    run = lifetime.open_run(by, Opening(loop="billing-graph", input=ticket))
    calls.ask_for_model(by, run, "1", ModelRequest(input_tokens=900))
    calls.report(by, run, "1", CallReport(result="I will credit the postage.", usage=Used(input=410, output=38)))
    credit = ToolRequest(tool="credit_account", args={"account": "M-204", "amount": 12})
    pause = pauses.get(calls.ask_for_tool(by, run, "2", credit).pause or "")
    pauses.approve(demo.owner, pause, pause.digest, {"account": "M-204", "amount": 6})
    amount = calls.ask_for_tool(by, run, "2", credit).edits["amount"]
    calls.report(by, run, "2", CallReport(result=f"Credited {amount} USD."))
    lifetime.close(by, run, Closing(output=f"The second postage, {amount} USD, is back in your account."))


def plan_cooperative_run(demo: Timeline) -> None:
    """Plan an outside agent that asks before a model call, and before a credit that a person lowers."""
    demo.at(demo.ago(days=3), demo.apply, COOPERATIVE_LOOP)
    demo.at(demo.ago(hours=5), _act_as_the_agent, demo)


def plan_health(demo: Timeline) -> None:
    """Plan a round of the scheduler's checks, so that the Health page has something to say."""
    demo.at(demo.ago(seconds=10), findings.refresh)
    demo.at(demo.ago(seconds=10), health.check_contracts)
