"""A graph: a model sorts each message, and code, a closed loop and another loop do the rest."""

import json

from console.demo.script import say
from console.demo.stage import Stage
from loops.providers.messages import Reply, ToolResult

SORT = "You sort the messages that Moon Mugs, a made-up shop, gets."
ENGRAVE = "You shorten a customer's words so that they fit on a mug."
UPDATE = "You tell a customer of Moon Mugs where their parcel is."
DEFINITIONS = f"""
kind: loop
name: parcel-update
description: Says where a parcel is. The front desk calls it.
input:
  type: object
  properties:
    order: {{type: integer, title: Order number, default: 1500}}
steps:
  - id: track
    tool: {{name: track_parcel, args: {{order: "{{{{ input.order }}}}"}}}}
  - id: write
    generate: {{system: {UPDATE}, prompt: "{{{{ steps.track.output }}}}"}}
---
kind: loop
name: front-desk
description: Sorts a customer's message, and deals with it.
input:
  type: object
  properties:
    order: {{type: integer, title: Order number, default: 1500}}
    message: {{type: string, title: Message, default: "Engrave: Good morning from the Sea of Tranquillity"}}
steps:
  - id: find
    tool: {{name: find_order, args: {{order: "{{{{ input.order }}}}"}}}}
  - id: sort
    decide:
      system: "{SORT}"
      prompt: "{{{{ input.message }}}}"
      branches:
        - id: parcel
          description: They ask where their order is.
          steps:
            - id: update
              call: {{loop: parcel-update, input: {{order: "{{{{ input.order }}}}"}}}}
            - id: value
              branch:
                - id: dear
                  when: steps.find.output.total > 50
                  steps:
                    - id: settle
                      wait: {{seconds: 30}}
                    - id: track-again
                      tool: {{name: track_parcel, args: {{order: "{{{{ input.order }}}}"}}}}
        - id: engraving
          description: They want words on a mug.
          steps:
            - id: fit
              repeat:
                steps:
                  - id: shorten
                    generate: {{system: {ENGRAVE}, prompt: "Try {{{{ attempt }}}}. {{{{ input.message }}}}"}}
                check:
                  expect: output | length <= 24
                  say: "That is {{{{ output | length }}}} letters, and a mug has room for 24."
  - id: record
    transform: {{order: "{{{{ input.order }}}}", about: "{{{{ steps.sort.branch }}}}"}}
"""
WHERE = "Where is my order?"
MESSAGES = [  # Hours ago, the order, and what its customer wrote.
    (262, 1502, "Engrave: One small sip"),
    (215, 1501, WHERE),
    (100, 1510, "Engrave: Gone to the Moon, back by teatime"),
    (30, 1503, WHERE),
    (6, 1515, "Engrave: Congratulations, extraterrestrial cartographers, on twenty years"),
]


def _sort(message: str, results: list[ToolResult]) -> Reply:
    return say(json.dumps({"branch": "engraving" if "Engrave" in message else "parcel"}))


def _shorten(prompt: str, results: list[ToolResult]) -> Reply:
    """It drops a word with each try."""
    attempt, _, words = prompt.partition("\n")[0].removeprefix("Try ").partition(". ")
    every = words.removeprefix("Engrave: ").split()
    return say(" ".join(every[: max(1, 6 - int(attempt))]).strip(","))


def _update(status: str, results: list[ToolResult]) -> Reply:
    return say(f"Here is the latest on your parcel. {status}")


def plan(stage: Stage) -> None:
    stage.parts[SORT] = _sort
    stage.parts[ENGRAVE] = _shorten
    stage.parts[UPDATE] = _update
    stage.apply(DEFINITIONS)
    for hours, order, message in MESSAGES:
        # A moment a few minutes on, at which a run that waits is taken up again.
        stage.run(stage.ago(hours=hours), "front-desk", {"order": order, "message": message}, then=lambda run: None)
