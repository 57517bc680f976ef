"""A loop that mails a teammate. The demo has no mail server, so the mail is in the outbox."""

from console.demo.stage import Stage

LOOP = """
kind: loop
name: remind-seller
description: Mails a reminder to the seller. It could not mail anyone outside the console.
steps:
  - id: mail
    tool:
      name: send_mail
      args: {to: "%s", subject: Leads are waiting for your notes, text: A line on each is enough.}
"""


def plan(stage: Stage) -> None:
    seller = stage.teammates[0]
    stage.give_address(seller)
    stage.apply(LOOP % seller.email)
    stage.run(stage.ago(hours=30), "remind-seller")
