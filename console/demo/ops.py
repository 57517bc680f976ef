"""A loop with no model, and a call whose answer was lost: did it happen?"""

from functools import partial

from console.demo.shop import DROPPED_LINE
from console.demo.stage import Stage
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


def plan_deliveries(stage: Stage) -> None:
    stage.apply(LOOP)
    for hours, order in [(250, 1401), (20, 14040), (4, DROPPED_LINE)]:
        stage.run(stage.ago(hours=hours), "ship-order", {"order": order})


# MERGED mail: A loop that mails a teammate. The demo has no mail server, so the mail is in the outbox.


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


def plan_mail(stage: Stage) -> None:
    seller = stage.teammates[0]
    stage.give_address(seller)
    stage.apply(REMINDER_LOOP % seller.email)
    stage.run(stage.ago(hours=30), "remind-seller")


# MERGED elsewhere: An agent that runs elsewhere asks before a model call and before a credit, which a person lowers.


COOPERATIVE_LOOP = """
kind: loop
name: billing-graph
description: A sample agent that runs in another program, and asks here before each call.
cooperative:
  approval: [credit_account]
"""


def _visit(stage: Stage) -> None:
    by, ticket = stage.operator, {"ticket": "I was charged twice for postage."}
    run = lifetime.open_run(by, Opening(loop="billing-graph", input=ticket))
    calls.ask_for_model(by, run, "1", ModelRequest(input_tokens=900))
    calls.report(by, run, "1", CallReport(result="I will credit the postage.", usage=Used(input=410, output=38)))
    credit = ToolRequest(tool="credit_account", args={"account": "M-204", "amount": 12})
    pause = pauses.get(calls.ask_for_tool(by, run, "2", credit).pause or "")
    pauses.approve(stage.owner, pause, pause.digest, {"account": "M-204", "amount": 6})
    amount = calls.ask_for_tool(by, run, "2", credit).edits["amount"]
    calls.report(by, run, "2", CallReport(result=f"Credited {amount} USD."))
    lifetime.close(by, run, Closing(output=f"The second postage, {amount} USD, is back in your account."))


def plan_elsewhere(stage: Stage) -> None:
    stage.at(stage.ago(days=3), partial(stage.apply, COOPERATIVE_LOOP))
    stage.at(stage.ago(hours=5), partial(_visit, stage))


# MERGED health: The scheduler's watches make a round, so that the Health page has what the history gives it to say.


def plan_health(stage: Stage) -> None:
    stage.at(stage.ago(seconds=10), findings.refresh)
    stage.at(stage.ago(seconds=10), health.check_contracts)
