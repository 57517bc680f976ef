"""The scripted model's parts in the pack loops that read items and notes. They know a few keywords, and no more."""

import json
import re
from typing import Any

from console.demo.script import say, system_of
from console.demo.stage import Stage
from loops.brain.market import mentions
from loops.providers.messages import Reply, ToolResult

BANDS = {"looking for": "actively-seeking", "sick of": "frustrated", "": "venting"}
# The first that matches is taken, so "we lost them to Mars Mugs" has only one reading.
MEANINGS = [
    (["not now", "not buying", "not looking", "not interested", "no budget", "next year"], ["not-in-market"]),
    (["bad fit", "not a fit", "too small", "too big", "not our"], ["bad-fit"]),
    (["went with", "chose", "competitor", "Mars Mugs"], ["closed-lost"]),
    (["lost", "dead", "fell through", "said no"], ["closed-lost", "not-in-market"]),
    (["won", "signed", "bought", "ordered", "paid"], ["closed-won"]),
    (["call", "called", "meeting", "demo", "talking", "spoke", "replied"], ["in-conversation"]),
]
FACTS = {
    "size": r"\b(\d[\d,]*) (?:people|staff|employees)\b",
    "industry": r"\b(?:actually|really) an? ([\w -]{1,60})",
    "location": r"\b(?:based in|moved to) ([\w -]{1,60})",
}
UNFIT = ["went bust", "bankrupt", "acquired", "went quiet", "ghosted"]


def script(stage: Stage) -> None:
    """Have the scripted model answer in the two loops."""
    stage.parts[system_of("read-signals")] = _read_item
    stage.parts[system_of("read-note")] = _read_note


def _read_item(prompt: str, results: list[ToolResult]) -> Reply:
    title, text, *_ = prompt.removeprefix("Title: ").split("\n\n")
    band = next(band for words, band in BANDS.items() if words in text)
    return say(json.dumps({"band": band, "quote": text[:300], "company": title.rpartition(":")[0]}))


def _read_note(prompt: str, results: list[ToolResult]) -> Reply:
    given, _ = json.JSONDecoder().raw_decode(prompt)  # The schema to answer in follows it.
    return say(json.dumps({"statuses": []} | _meaning(given["note"])))


def _meaning(note: str) -> dict[str, Any]:
    for keywords, statuses in MEANINGS:
        if any(mentions(note.replace("won't", ""), words) for words in keywords):
            return {"statuses": statuses}
    for field, pattern in FACTS.items():
        if found := re.search(pattern, note, re.IGNORECASE):
            return {"field": field, "value": found[1]}
    return {"unfit": next((words for words in UNFIT if mentions(note, words)), "")}
