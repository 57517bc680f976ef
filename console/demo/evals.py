"""Scenes of graphs: one that is written by hand, and one that is drafted from an agent's runs and put on trial."""

import json
import re

from console.demo.script import Timeline, call, say, say_json
from console.demo.shop import STUCK_PARCEL
from loops.engine import store
from loops.evals import cases, trials
from loops.providers.messages import Reply, ToolResult
from loops.traces import drafting

SYSTEM = "You tell a customer of Moon Mugs, a made-up shop, where their order is and whether we have another."
LOOP = f"""
kind: loop
name: order-status
description: Says where an order is. Its agent keeps to one path, so a graph was drafted from its runs and put on trial.
input:
  type: object
  required: [message]
  properties:
    message: {{type: string, title: Message, default: "Any news of order 1107?"}}
checks:
  - {{name: Says where the parcel is, contains: lunar orbit}}
  - {{name: No call is refused, at_most: {{refusals: 0}}}}
steps:
  - id: reply
    agent:
      system: {SYSTEM}
      prompt: "{{{{ input.message }}}}"
      tools: [find_order, track_parcel, count_stock]
"""
PATH = ["find_order", "track_parcel", "count_stock"]
MESSAGES = [
    "Any news of order 1021?",
    "I ordered a bowl (1042) a week ago and the shelf is still bare.",
    "Order 1118, please: where is it, and could I get a second?",
    "My receipt says 9999. Has it shipped?",
    "Hello from Tycho. Still waiting on 1150.",
    f"Is order {STUCK_PARCEL} lost?",
]
CASES = [  # The message, the case's name, whether it is held out, and what the answer must say.
    (0, "A plain question", False, ["Eclipse teapot", "lunar orbit"]),
    (3, "An order that does not exist", False, ["no order 9999"]),
    (4, "A number in passing", True, ["Crater mug", "lunar orbit"]),
]
REPORTED_CALL = re.compile(r"^(\w+)\(.*\) gave: (.*)$", re.MULTILINE)  # How a drafted graph reports a call to a model.
NO_ORDER = re.compile(r"There is no order \d+\.")


def _reply(prompt: str, results: list[ToolResult]) -> Reply:
    """Give the same answers to the agent and to the graph, which differ only in how they ask."""
    if missing := NO_ORDER.search(" ".join([prompt, *(result.text for result in results)])):
        return say(f"{missing[0]} Please check your receipt.")
    order = int(number[0]) if (number := re.search(r"\b[0-9]{4}\b", prompt)) else 0
    if "Give these arguments" in prompt:
        return say_json({"order": order})
    if refused := next((result for result in results if result.is_error), None):
        return say(f"I am sorry, I could not find that out. {refused.text}")
    known = dict(REPORTED_CALL.findall(prompt)) | {result.call.name: result.text for result in results}
    if "find_order" not in known:
        return call("find_order", order=order)
    product = json.loads(known["find_order"])["product"]
    if "track_parcel" not in known:
        return call("track_parcel", order=order)
    if "count_stock" not in known:
        return call("count_stock", product=product)
    return say(f"Your {product}: {known['track_parcel']} We have {json.loads(known['count_stock'])['left']} more.")


def plan_evals(demo: Timeline) -> None:
    """Plan runs that keep to one path, an eval saved from them, a drafted graph, and its trial."""
    demo.parts[SYSTEM] = _reply

    def put_on_trial() -> None:
        loop = store.get("loop", "order-status")
        runs = {run.input["message"]: run for run in loop.runs.all()}
        for message, name, held_out, phrases in CASES:
            checks = [{"contains": phrase} for phrase in phrases]
            cases.save(demo.owner, runs[MESSAGES[message]], "order-status", name, held_out, checks)
        graph = drafting.draft(demo.owner, loop, PATH)
        trials.start(demo.owner, "order-status", None, graph.number, repeats=1)

    demo.apply(LOOP)
    for position, message in enumerate(MESSAGES):
        demo.run(demo.ago(days=len(MESSAGES) - position, hours=3), "order-status", {"message": message})
    demo.at(demo.ago(hours=4), put_on_trial)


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
ENGRAVING_MESSAGES = [  # Hours ago, the order, and what its customer wrote.
    (262, 1502, "Engrave: One small sip"),
    (215, 1501, WHERE),
    (100, 1510, "Engrave: Gone to the Moon, back by teatime"),
    (30, 1503, WHERE),
    (6, 1515, "Engrave: Congratulations, extraterrestrial cartographers, on twenty years"),
]


def _sort(message: str, results: list[ToolResult]) -> Reply:
    return say_json({"branch": "engraving" if "Engrave" in message else "parcel"})


def _shorten(prompt: str, results: list[ToolResult]) -> Reply:
    """Drop one more word with each try."""
    attempt, _, words = prompt.partition("\n")[0].removeprefix("Try ").partition(". ")
    every = words.removeprefix("Engrave: ").split()
    return say(" ".join(every[: max(1, 6 - int(attempt))]).strip(","))


def plan_graphs(demo: Timeline) -> None:
    """Plan a graph in which a model sorts each message, and code and other loops do the rest."""
    demo.parts[SORT] = _sort
    demo.parts[ENGRAVE] = _shorten
    demo.parts[UPDATE] = lambda status, results: say(f"Here is the latest on your parcel. {status}")
    demo.apply(DEFINITIONS)
    for hours, order, message in ENGRAVING_MESSAGES:
        # A moment a few minutes on, at which a run that waits is taken up again.
        demo.run(demo.ago(hours=hours), "front-desk", {"order": order, "message": message}, then=lambda run: None)
