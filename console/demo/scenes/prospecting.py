"""This week's battle cards. The scripted model invents a customer for one lead, and so that card dies."""

import json

from console.demo.script import say, system_of
from console.demo.stage import Stage
from loops.prospecting import cards
from loops.providers.messages import Reply, ToolResult

# By type of signal: why now, whom to ask for, and the hook.
LINES = {
    "funding": ("{} has new money to spend.", "the head of purchasing", "More tables will need more mugs."),
    "leadership": ("{} has a new leader.", "the new leader", "A new start is a good time to look at the mugs."),
    "pain": ("{} is unhappy with its cups.", "the kitchen manager", "We read about your cups. Our Crater mug lasts."),
}
TALL_TALES = {"Slow Orbit Coffee": "We have supplied the Tycho Grand since 2019."}


def plan(stage: Stage) -> None:
    stage.parts[system_of(cards.WRITER)] = _write_card
    stage.at(stage.ago(minutes=16), cards.install)
    stage.run(stage.ago(minutes=15), cards.LOOP)


def _write_card(prompt: str, results: list[ToolResult]) -> Reply:
    brief, _ = json.JSONDecoder().raw_decode(prompt)
    why_now, ask_for, hook = LINES.get(brief["signals"][0]["type"], LINES["funding"])
    hook = TALL_TALES.get(brief["company"], hook)
    offer = next((each["name"] for each in brief["offers"]), "")
    return say(
        json.dumps({"why_now": why_now.format(brief["company"]), "ask_for": ask_for, "hook": hook, "offer": offer})
    )
