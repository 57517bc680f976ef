"""This week's two mails to the seller. The demo has no mail server, so they are in the outbox and their run failed."""

from functools import partial

from console.demo.stage import Stage
from loops.briefings import recipients


def plan(stage: Stage) -> None:
    seller = stage.teammates[0]
    stage.give_address(seller)
    stage.at(stage.ago(minutes=14), partial(recipients.choose, stage.owner, [seller.username]))
    stage.run(stage.ago(minutes=13), recipients.LOOP, then=stage.acknowledge)
